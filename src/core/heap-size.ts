/**
 * Estimates the memory that parsed JSON uses. It can far exceed the size on the wire: the two bytes `{}` become an
 * object, which is then copied into the skill's input.
 */

const bytesPerContainer = 160;
const bytesPerMember = 24;

/** Estimates the memory that the objects and arrays in `value` use, not counting strings and buffers. */
export function structureBytesOf(value: unknown): number {
  let bytes = 0;
  for (const pending = [value]; pending.length > 0; ) {
    const next = pending.pop();
    if (typeof next !== "object" || next === null || ArrayBuffer.isView(next)) continue;
    const members = Array.isArray(next) ? next : Object.values(next);
    bytes += bytesPerContainer + bytesPerMember * members.length;
    for (const member of members) if (typeof member === "object") pending.push(member);
  }
  return bytes;
}

/** A request this short is not worth measuring. */
export const unmeasuredRequestBytes = 512;
