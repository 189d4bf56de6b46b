/**
 * Encodes and decodes `google.protobuf.Struct` and `Value` directly between JSON values and protobuf bytes. The
 * generated code imports these instead of its own versions, which lose a key named `__proto__`.
 */
import { type BinaryReader, type BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { invalidField } from "./errors.js";
import { type Json, type JsonObject, maxDepth, setKey } from "./json.js";

const field = { null: 1, number: 2, string: 3, bool: 4, struct: 5, list: 6 } as const;
const tagOf = (number: number, type: WireType): number => (number << 3) | type;
const field1Tag = tagOf(1, WireType.LengthDelimited);
const field2Tag = tagOf(2, WireType.LengthDelimited);

function writeValue(value: Json, writer: BinaryWriter): BinaryWriter {
  if (typeof value === "string") return writer.tag(field.string, WireType.LengthDelimited).string(value);
  if (typeof value === "number") return writer.tag(field.number, WireType.Bit64).double(value);
  if (typeof value === "boolean") return writer.tag(field.bool, WireType.Varint).bool(value);
  if (value === null || value === undefined) return writer.tag(field.null, WireType.Varint).uint32(0);
  if (!Array.isArray(value))
    return writeStruct(value, writer.tag(field.struct, WireType.LengthDelimited).fork()).join();
  writer.tag(field.list, WireType.LengthDelimited).fork();
  for (const item of value) writeValue(item, writer.uint32(field1Tag).fork()).join();
  return writer.join();
}

function writeStruct(object: JsonObject, writer: BinaryWriter): BinaryWriter {
  for (const key of Object.keys(object)) {
    const value = object[key];
    if (value === undefined) continue;
    writer.uint32(field1Tag).fork().uint32(field1Tag).string(key);
    writeValue(value, writer.uint32(field2Tag).fork()).join().join();
  }
  return writer;
}

/** Calls `read` with each field tag of a message, and skips the field if `read` returns false. */
function readFields(reader: BinaryReader, length: number, read: (tag: number) => boolean): void {
  const end = reader.pos + length;
  while (reader.pos < end) {
    const tag = reader.uint32();
    if (!read(tag)) reader.skip(tag & 7, tag >>> 3);
  }
}

function readValue(reader: BinaryReader, length: number, depth = 0): Json {
  let value: Json = null;
  readFields(reader, length, (tag) => {
    if (tag === tagOf(field.string, WireType.LengthDelimited)) value = reader.string();
    else if (tag === tagOf(field.number, WireType.Bit64)) value = reader.double();
    else if (tag === tagOf(field.bool, WireType.Varint)) value = reader.bool();
    else if (tag === tagOf(field.struct, WireType.LengthDelimited)) value = readStruct(reader, reader.uint32(), depth);
    else if (tag === tagOf(field.list, WireType.LengthDelimited)) value = readList(reader, reader.uint32(), depth);
    else return false;
    return true;
  });
  return value;
}

function readList(reader: BinaryReader, length: number, depth: number): Json[] {
  const list: Json[] = [];
  const inner = nextDepth(depth);
  readFields(reader, length, (tag) => {
    if (tag === field1Tag) list.push(readValue(reader, reader.uint32(), inner));
    return tag === field1Tag;
  });
  return list;
}

function readStruct(reader: BinaryReader, length: number, depth = 0): JsonObject {
  const object: JsonObject = {};
  const inner = nextDepth(depth);
  readFields(reader, length, (entry) => {
    if (entry !== field1Tag) return false;
    let key = "";
    let value: Json = null;
    readFields(reader, reader.uint32(), (tag) => {
      if (tag === field1Tag) key = reader.string();
      if (tag === field2Tag) value = readValue(reader, reader.uint32(), inner);
      return tag === field1Tag || tag === field2Tag;
    });
    setKey(object, key, value);
    return true;
  });
  return object;
}

/**
 * Returns `depth + 1`, or throws if that is too deep. The limit is twice `maxDepth`, to leave room for the levels that
 * the server itself wraps around a caller's data.
 */
export function nextDepth(depth: number, field = "data or metadata"): number {
  if (depth >= 2 * maxDepth) throw invalidField(field, `is nested more than ${maxDepth} levels deep`);
  return depth + 1;
}

const same = <T>(value: T): T => value;

export const Value = { wrap: same, unwrap: same, encode: writeValue, decode: readValue };
export const Struct = { wrap: same, unwrap: same, encode: writeStruct, decode: readStruct };
