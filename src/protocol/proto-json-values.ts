/// <reference lib="es2024.string" />
/** The ProtoJSON forms of scalars, enums and well-known types. */
import { type DescEnum, ScalarType } from "@bufbuild/protobuf";
import { invalidField } from "../core/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../core/json.js";
import { nextDepth } from "../core/struct.js";

/** Reads and writes the JSON form of one type. `path` names the field in an error. */
export interface Form {
  read(json: unknown, path: string): unknown;
  write(value: never): Json;
}

const same = (value: Json): Json => value;

export function readString(json: unknown, path: string): string {
  if (typeof json !== "string") throw invalidField(path, "must be a string");
  // Protobuf stores strings as UTF-8, which cannot hold a lone surrogate.
  if (!json.isWellFormed()) throw invalidField(path, "holds half of a surrogate pair");
  return json;
}

export function readObject(json: unknown, path: string): JsonObject {
  if (!isJsonObject(json)) throw invalidField(path, "must be an object");
  return json;
}

function readBoolean(json: unknown, path: string): boolean {
  if (typeof json !== "boolean") throw invalidField(path, "must be true or false");
  return json;
}

/** ProtoJSON lets a number be written as a string. */
function unquoted(json: unknown): unknown {
  return typeof json === "string" && /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(json) ? Number(json) : json;
}

function readDouble(json: unknown, path: string): number {
  const number = unquoted(json);
  if (typeof number !== "number" || !Number.isFinite(number)) throw invalidField(path, "must be a number");
  return number;
}

function readInt32(json: unknown, path: string): number {
  const number = unquoted(json);
  if (typeof number !== "number" || (number | 0) !== number) throw invalidField(path, "must be a 32-bit integer");
  return number | 0;
}

/** Accepts standard and URL-safe base64, padded or not. `Buffer.from` alone would silently skip invalid characters. */
function readBytes(json: unknown, path: string): Buffer {
  const text = readString(json, path);
  const padding = text.endsWith("==") ? 2 : Number(text.endsWith("="));
  const broken = padding > 0 ? text.length % 4 !== 0 : text.length % 4 === 1;
  if (broken || /[^\w+/-]/.test(text.slice(0, text.length - padding))) throw invalidField(path, "must be base64");
  return Buffer.from(text, "base64");
}

const writeBytes = ({ buffer, byteOffset, byteLength }: Uint8Array): string =>
  Buffer.from(buffer, byteOffset, byteLength).toString("base64");

function readTimestamp(json: unknown, path: string): Date {
  const text = readString(json, path);
  const day = /^(?!0000)(\d{4}-\d\d-\d\d)T([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)$/.exec(text)?.[1];
  const date = new Date(text);
  // `Date` accepts February 30 as a day in March, so the day is checked by converting it back.
  if (!day || Number.isNaN(date.getTime()) || !new Date(day).toISOString().startsWith(day))
    throw invalidField(path, "must be a time such as 2030-01-31T09:30:00Z");
  return date;
}

/** Checks that protobuf can hold the value, and returns it unchanged. */
export function readValue(json: unknown, path: string, depth = 0): unknown {
  if (typeof json === "string") return readString(json, path);
  if (typeof json === "number" && !Number.isFinite(json)) throw invalidField(path, "holds a number that is too large");
  if (typeof json !== "object" || json === null) return json;
  const inner = nextDepth(depth, path);
  if (Array.isArray(json)) for (const item of json) readValue(item, path, inner);
  else for (const key of Object.keys(json)) readValue((json as JsonObject)[readString(key, path)], path, inner);
  return json;
}

export function enumForm({ values }: DescEnum): Form {
  const names = new Map<unknown, string>(
    values.flatMap(({ name, number }) => [[name, name] as [unknown, string], [number, name]]),
  );
  const expected = `must be one of ${values.flatMap(({ name, number }) => (number === 0 ? [] : name)).join(", ")}`;
  return {
    read(json, path): string {
      const name = names.get(json);
      if (name === undefined) throw invalidField(path, expected);
      return name;
    },
    write: same,
  };
}

/** The scalars that the protocol files use, each with the value that stands for "not set". */
export const scalarForms: Partial<Record<ScalarType, Form & { readonly zero: unknown }>> = {
  [ScalarType.STRING]: { read: readString, write: same, zero: "" },
  [ScalarType.BOOL]: { read: readBoolean, write: same, zero: false },
  [ScalarType.INT32]: { read: readInt32, write: same, zero: 0 },
  [ScalarType.DOUBLE]: { read: readDouble, write: same, zero: 0 },
  [ScalarType.BYTES]: { read: readBytes, write: writeBytes, zero: Buffer.alloc(0) },
};

export const wellKnownForms: Readonly<Record<string, Form>> = {
  "google.protobuf.Timestamp": { read: readTimestamp, write: (date: Date) => date.toISOString() },
  "google.protobuf.Value": { read: readValue, write: same },
  "google.protobuf.Struct": { read: (json, path) => readValue(readObject(json, path), path), write: same },
};
