/**
 * Converts between ProtoJSON and the types that ts-proto generates. Unknown fields are ignored, as A2A asks.
 *
 * @bufbuild/protobuf has such a codec, but for its own message objects, so each message would have to pass through the
 * binary form. That measured 4 times the CPU for a 200-byte call, and 35 times for 1,000 rows of data. When it is told to
 * ignore unknown fields it also accepts a misspelled enum value, and its errors quote the value but give no path to it.
 * test/protocol/proto-json.test.ts checks this codec against it.
 */

import { createFileRegistry, type DescField, type DescMessage } from "@bufbuild/protobuf";
import { invalidField } from "../core/errors.js";
import { getOrAdd } from "../core/get-or-add.js";
import { type JsonObject, setKey } from "../core/json.js";
import { readDescriptors } from "./descriptors.js";
import { enumForm, type Form, readObject, readString, scalarForms, wellKnownForms } from "./proto-json-values.js";

export interface JsonCodec<Message> {
  /** Shares Struct and Value content with `message`. */
  toJson(message: Message): JsonObject;
  /** Takes what `JSON.parse` gave. Throws `INVALID_ARGUMENT`, naming the field. */
  fromJson(json: unknown): Message;
}

type Shape = Record<string, unknown>;
type Chosen = { $case: string; value: unknown } | undefined;

interface Field extends Form {
  readonly name: string;
  readonly protoName: string;
  readonly oneof: string | undefined;
  /** In a Value, null is content. Anywhere else it means "not set". */
  readonly takesNull: boolean;
  unset(): unknown;
  omits(value: never): boolean;
}

export const descriptorSet = readDescriptors("descriptors");
export const descriptors = createFileRegistry(descriptorSet);

/** Required fields that can be empty. The specification wants them written all the same. */
const alwaysWritten: Readonly<Record<string, readonly string[]>> = {
  "lf.a2a.v1.ListTasksResponse": ["tasks", "nextPageToken", "pageSize", "totalSize"],
  "lf.a2a.v1.AgentCard": ["name", "description", "version", "defaultInputModes", "defaultOutputModes", "skills"],
  "lf.a2a.v1.AgentSkill": ["id", "name", "description", "tags"],
};

function listForm(item: Form): Form {
  return {
    read(json, path): unknown[] {
      if (!Array.isArray(json)) throw invalidField(path, "must be an array");
      return json.map((each, index) => item.read(each, `${path}[${index}]`));
    },
    write: (list: never[]) => list.map((each) => item.write(each)),
  };
}

function mapForm(item: Form): Form {
  return {
    read(json, path): JsonObject {
      const map: JsonObject = {};
      for (const [key, each] of Object.entries(readObject(json, path)))
        setKey(map, readString(key, path), item.read(each, `${path}.${key.slice(0, 100)}`) as JsonObject);
      return map;
    },
    write: (map: Record<string, never>) =>
      Object.fromEntries(Object.entries(map).map(([key, each]) => [key, item.write(each)])),
  };
}

function itemForm(field: DescField): Form & { readonly zero?: unknown } {
  if (field.message) return wellKnownForms[field.message.typeName] ?? messageForm(field.message);
  if (field.enum) return { ...enumForm(field.enum), zero: field.enum.values[0]?.name };
  const form = scalarForms[field.scalar];
  if (!form) throw new Error(`${field} is of a type that has no JSON form here`);
  return form;
}

function fieldOf(field: DescField): Field {
  const item = itemForm(field);
  const always = alwaysWritten[field.parent.typeName]?.includes(field.jsonName) ?? false;
  const named = {
    name: field.jsonName,
    protoName: field.name,
    oneof: field.oneof?.localName,
    takesNull: field.fieldKind === "message" && field.message.typeName === "google.protobuf.Value",
  };
  if (field.fieldKind === "list")
    return { ...named, ...listForm(item), unset: () => [], omits: (list: unknown[]) => !always && list.length === 0 };
  if (field.fieldKind === "map")
    return { ...named, ...mapForm(item), unset: () => ({}), omits: (map: object) => Object.keys(map).length === 0 };
  const zero = field.proto.proto3Optional || field.oneof ? undefined : item.zero;
  return {
    ...named,
    read: item.read,
    write: item.write,
    unset: () => zero,
    omits: (value) => !always && value === zero,
  };
}

const own = (object: JsonObject, key: string): unknown => (Object.hasOwn(object, key) ? object[key] : undefined);

function readMessage(fields: readonly Field[], json: unknown, path: string): Shape {
  const object = readObject(json, path || "request");
  const message: Shape = {};
  for (const field of fields) {
    const { name, protoName, oneof } = field;
    const camel = own(object, name);
    const snake = protoName === name ? undefined : own(object, protoName);
    const given = camel === undefined ? snake : camel;
    if (given === undefined || (given === null && !field.takesNull)) {
      message[oneof ?? name] ??= field.unset();
      continue;
    }
    const at = path ? `${path}.${name}` : name;
    if (camel !== undefined && snake !== undefined) throw invalidField(at, `is given twice, once as ${protoName}`);
    const rival = oneof && (message[oneof] as Chosen);
    if (rival) throw invalidField(at, `cannot be given together with ${rival.$case}`);
    const value = field.read(given, at);
    message[oneof ?? name] = oneof ? { $case: name, value } : value;
  }
  return message;
}

function writeMessage(fields: readonly Field[], message: Shape): JsonObject {
  const json: JsonObject = {};
  for (const field of fields) {
    const { name, oneof } = field;
    const chosen = oneof === undefined ? undefined : (message[oneof] as Chosen);
    const value = (oneof === undefined ? message[name] : chosen?.$case === name ? chosen.value : undefined) as never;
    if (value !== undefined && !field.omits(value)) json[name] = field.write(value);
  }
  return json;
}

function messageForm(type: DescMessage): Form {
  const fields = type.fields.map(fieldOf);
  return { read: (json, path) => readMessage(fields, json, path), write: (message) => writeMessage(fields, message) };
}

const codecs = new Map<string, JsonCodec<unknown>>();

/** The codec of a message such as `lf.a2a.v1.Task`. */
export function jsonCodec<Message>(typeName: string): JsonCodec<Message> {
  return getOrAdd(codecs, typeName, () => {
    const type = descriptors.getMessage(typeName);
    if (!type) throw new Error(`There is no message ${typeName}`);
    const { read, write } = messageForm(type);
    return { toJson: write as JsonCodec<unknown>["toJson"], fromJson: (json) => read(json, "") };
  }) as JsonCodec<Message>;
}
