import type { Attachment } from "./task.js";

/** Returns a value as a model reads it: text as it is, and anything else as JSON. Bytes are left out. */
export function asModelText(value: unknown): string {
  if (typeof value === "string") return value;
  function shown(this: Record<string, unknown>, key: string, each: unknown): unknown {
    const original = this[key];
    if (original instanceof Uint8Array) return `[A file of ${original.length} bytes]`;
    if (each instanceof Map || each instanceof Set) return [...each];
    return typeof each === "bigint" ? String(each) : each;
  }
  return JSON.stringify(value, shown) ?? "";
}

/** Describes a file that has only a URL. Given the URL itself, a framework would fetch an address that the caller chose. */
export function linkedFileText({ mediaType, url }: Attachment): string {
  return `[A file of type ${mediaType} at ${url}]`;
}
