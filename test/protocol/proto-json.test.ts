import { fromBinary, fromJson, ScalarType, toBinary, toJson } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import * as a2a from "../../src/gen/lf/a2a/v1/a2a.js";
import * as approvals from "../../src/gen/warden/v1/approvals.js";
import { descriptors, jsonCodec } from "../../src/protocol/proto-json.js";

const generated = { ...a2a, ...approvals };
const types = [...descriptors].filter((each) => each.kind === "message" && each.name in generated) as any[];
const text = fc.string({ unit: "binary", maxLength: 6 });
// The reference loses this key; it has a test of its own below.
const key = text.filter((each) => each !== "__proto__");
const value = fc
  .jsonValue({ maxDepth: 2 })
  .map((json) => JSON.parse(JSON.stringify(json).replaceAll("__proto__", "p")));
const plain = { noNullPrototype: true, maxKeys: 2 };

function item(field) {
  if (field.enum) return fc.constantFrom(...field.enum.values.flatMap(({ name, number }) => [name, number]));
  if (field.message?.name === "Value") return value;
  if (field.message?.name === "Struct") return fc.dictionary(key, value, plain);
  if (field.message?.name === "Timestamp")
    return fc.integer({ min: 0, max: 2 ** 31 - 1 }).map((seconds) => new Date(seconds * 1000 + 7).toISOString());
  if (field.message) return valid(field.message);
  return {
    [ScalarType.STRING]: text,
    [ScalarType.BOOL]: fc.boolean(),
    [ScalarType.INT32]: fc.oneof(fc.integer(), fc.integer().map(String)),
    [ScalarType.DOUBLE]: fc.oneof(fc.maxSafeNat(), fc.maxSafeNat().map(String)),
    [ScalarType.BYTES]: fc
      .tuple(fc.uint8Array(), fc.constantFrom<BufferEncoding>("base64", "base64url"))
      .map(([bytes, alphabet]) => Buffer.from(bytes).toString(alphabet)),
  }[field.scalar];
}

function entry(field) {
  const whole = { list: (each) => fc.array(each, { maxLength: 2 }), map: (each) => fc.dictionary(key, each, plain) };
  const content = whole[field.fieldKind]?.(item(field)) ?? item(field);
  return fc.tuple(fc.constantFrom(field.name, field.jsonName), fc.option(content, { freq: 10 }));
}

function valid(type) {
  const members = type.members.map((member) => fc.option(fc.oneof(...(member.fields ?? [member]).map(entry))));
  return fc.tuple(...members).map((entries) => Object.fromEntries(entries.filter(Boolean) as any));
}

test.each(types.map((type) => [type.name, type]))("%s agrees with @bufbuild/protobuf both ways", (name, type) => {
  const codec = jsonCodec(type.typeName);
  fc.assert(
    fc.property(valid(type), (json) => {
      const bytes = toBinary(type, fromJson(type, json));
      const message = codec.fromJson(json);
      expect(message).toEqual(generated[name].decode(bytes));
      const written = codec.toJson(message);
      expect(written).toMatchObject(toJson(type, fromBinary(type, bytes)) as object);
      expect(toJson(type, fromJson(type, written))).toEqual(toJson(type, fromBinary(type, bytes)));
    }),
    { seed: 5, numRuns: 40 },
  );
});

const part = jsonCodec<a2a.Part>("lf.a2a.v1.Part");

test.each(['{"data":null}', '{"data":{"__proto__":{"a":[]},"":0}}', '{"text":""}', '{"raw":"","metadata":{}}'])(
  "%s comes back as it was, through protobuf",
  (json) => {
    const stored = a2a.Part.encode(part.fromJson(JSON.parse(json))).finish();
    expect(JSON.stringify(part.toJson(a2a.Part.decode(stored)))).toBe(json);
  },
);

test("unknown fields are ignored, and an empty page has all its fields", () => {
  expect(part.toJson(part.fromJson({ kind: "text", text: "a" }))).toEqual({ text: "a" });
  const page = jsonCodec("lf.a2a.v1.ListTasksResponse");
  expect(page.toJson(page.fromJson({}))).toEqual({ tasks: [], nextPageToken: "", pageSize: 0, totalSize: 0 });
});

const inPart = (json) => ({ message: { parts: [{ text: "" }, json] } });

test.each([
  ["SendMessageRequest", [], "request: must be an object"],
  ["SendMessageRequest", { message: { role: "user" } }, "message.role: must be one of ROLE_USER, ROLE_AGENT"],
  ["SendMessageRequest", { message: { role: 7 } }, "message.role: must be one of"],
  ["SendMessageRequest", { message: { parts: {} } }, "message.parts: must be an array"],
  ["SendMessageRequest", { message: { taskId: "a", task_id: "b" } }, "message.taskId: is given twice"],
  ["SendMessageRequest", { metadata: [] }, "metadata: must be an object"],
  ["SendMessageRequest", { configuration: { returnImmediately: "false" } }, "returnImmediately: must be true or false"],
  ["SendMessageRequest", inPart(null), "message.parts[1]: must be an object"],
  ["SendMessageRequest", inPart({ text: {} }), "message.parts[1].text: must be a string"],
  ["SendMessageRequest", inPart({ text: "a", url: "b" }), "url: cannot be given together with text"],
  ["SendMessageRequest", inPart({ data: { "\ud800": 1 } }), "data: holds half of a surrogate pair"],
  ["SendMessageRequest", inPart({ data: JSON.parse("[1e999]") }), "data: holds a number that is too large"],
  ["SendMessageRequest", inPart({ data: JSON.parse("[".repeat(9999) + "]".repeat(9999)) }), "data: is nested more"],
  ...["a", "a b=", "YQ=", "Y===", "YQ==YQ==", "é123"].map((raw) => ["Part", { raw }, "raw: must be base64"]),
  ...[1.5, 2 ** 31, "", " 1", "0x10", true].map((pageSize) => ["ListTasksRequest", { pageSize }, "pageSize: must be"]),
  ...["2030-02-30T00:00:00Z", "2030-01-01", "2030-01-01T00:00:00", "2030-13-01T00:00:00Z", "2030-01-01T24:00:00Z"].map(
    (timestamp) => ["TaskStatus", { timestamp }, "timestamp: must be a time"],
  ),
] as [string, unknown, string][])("a bad %s is refused, naming the field (%#)", (name, json, words) => {
  expect(() => jsonCodec(`lf.a2a.v1.${name}`).fromJson(json)).toThrow(
    expect.objectContaining({ reason: "INVALID_ARGUMENT", message: expect.stringContaining(words) }),
  );
});
