/** Estimates what parsed JSON takes in memory. Two bytes of `{}` become an object, which is then copied into the input. */

const bytesPerContainer = 160;
const bytesPerMember = 24;

/** The bytes that `value` takes beyond its strings and buffers. */
export function structureBytesOf(value: unknown): number {
  let bytes = 0;
  for (const open = [value]; open.length > 0; ) {
    const next = open.pop();
    if (typeof next !== "object" || next === null || ArrayBuffer.isView(next)) continue;
    const members = Array.isArray(next) ? next : Object.values(next);
    bytes += bytesPerContainer + bytesPerMember * members.length;
    for (const member of members) if (typeof member === "object") open.push(member);
  }
  return bytes;
}

/** A request this short is not worth measuring. */
export const unmeasuredRequestBytes = 512;
