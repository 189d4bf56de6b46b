import { hash } from "node:crypto";
import { v4, v7, validate } from "uuid";

/** Ids are ordered by time, so that new rows land at the end of every index on them. */
export function newId(): string {
  return v7();
}

export function isId(text: string): boolean {
  return validate(text);
}

/** Returns a lower bound for ids: it sorts after every id made before `time`, and before every other id. */
export function firstIdAt(time: Date): string {
  const hex = Math.max(0, time.getTime()).toString(16).padStart(12, "0");
  return `${hex.slice(0, 8)}-${hex.slice(8)}`;
}

/** A short, fixed-length hash of `text`: 132 bits of its SHA-256. */
export function digest(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 22);
}

/** Returns the time at which an id was made, in milliseconds since 1970. */
export function timeOfId(id: string): number {
  return Number.parseInt(id.slice(0, 8) + id.slice(9, 13), 16);
}

/** A UUID that is always the same for `text`. It has the form of version 4, the only one that some agents take. */
export function idFrom(text: string): string {
  return v4({ random: hash("sha256", text, "buffer").subarray(0, 16) });
}
