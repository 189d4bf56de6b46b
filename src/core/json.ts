import { invalidField } from "./errors.js";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

/** Protobuf parsers stop at 100 levels of nesting. Each JSON object uses three, and the enclosing task uses a few. */
export const maxDepth = 30;

/** An upper bound on the bytes that protobuf uses to frame one value. It also covers the bytes of a number. */
const valueOverhead = 12;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Sets a key as JSON.parse would: `__proto__` is a key like any other. */
export function setKey(object: JsonObject, key: string, value: Json): void {
  if (key !== "__proto__") object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Returns an upper bound on the size of `value` on the wire. Throws if the value could not be decoded again. */
export function measureJson(value: unknown, field: string, depth = 0): number {
  if (typeof value === "string") return valueOverhead + Buffer.byteLength(value);
  if (typeof value === "number" && !Number.isFinite(value)) throw invalidField(field, `${value} is not a JSON number`);
  if (typeof value !== "object" || value === null) return valueOverhead;
  if (depth >= maxDepth) throw invalidField(field, `is nested more than ${maxDepth} levels deep`);
  let bytes = valueOverhead;
  if (Array.isArray(value)) for (const item of value) bytes += measureJson(item, field, depth + 1);
  else
    for (const key of Object.keys(value))
      bytes += 8 + Buffer.byteLength(key) + measureJson((value as JsonObject)[key], field, depth + 1);
  return bytes;
}

/** Returns `value` as it would be after it has been stored as JSON and read back. */
export function asJson(value: unknown): Json | undefined {
  const text = JSON.stringify(value);
  return text === undefined ? undefined : (JSON.parse(text) as Json);
}

export function deepFreeze<T>(value: T): T {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || Object.isFrozen(value)) return value;
  for (const member of Object.values(Object.freeze(value))) deepFreeze(member);
  return value;
}

/** Removes nulls and empty strings, arrays and objects at any depth, as the official SDKs do before signing a card. */
export function withoutEmpties(json: Json): Json | undefined {
  if (json === null || json === "") return undefined;
  if (typeof json !== "object") return json;
  const kept = Object.entries(json)
    .map(([key, value]) => [key, withoutEmpties(value)] as const)
    .filter(([, value]) => value !== undefined) as [string, Json][];
  if (kept.length === 0) return undefined;
  return Array.isArray(json) ? kept.map(([, value]) => value) : Object.fromEntries(kept);
}

/** Returns the members of `object` that `keys` names, or undefined if it has none of them. */
export function pickKeys(object: JsonObject | undefined, keys: readonly string[]): JsonObject | undefined {
  const picked = Object.entries(object ?? {}).filter(([key]) => keys.includes(key));
  return picked.length > 0 ? Object.fromEntries(picked) : undefined;
}
