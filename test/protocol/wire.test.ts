import { BinaryWriter } from "@bufbuild/protobuf/wire";
import fc from "fast-check";
import { expect, test } from "vitest";
import { StoredEvents } from "../../src/gen/warden/store/v1/events.js";
import { encoderOf, WireWriter } from "../../src/protocol/wire.js";

const hex = (bytes) => Buffer.from(bytes).toString("hex");

/** Lengths on both sides of each size at which a length takes another byte, or the writer takes another path. */
const lengths = fc.constantFrom(0, 15, 16, 17, 42, 43, 127, 128, 4095, 4096, 16_383, 16_384, 70_000);
const text = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.tuple(lengths, fc.constantFrom("a", "é", "€", "😀", "\ud800")).map(([length, unit]) => unit.repeat(length)),
);
const call = (method, value) => value.map((each) => (writer) => writer[method](each));

const { field } = fc.letrec((tie) => ({
  field: fc.oneof(
    { maxDepth: 3 },
    call("string", text),
    call("uint32", fc.integer({ min: 0, max: 2 ** 32 - 1 })),
    call("fixed32", fc.integer({ min: 0, max: 2 ** 32 - 1 })),
    call("int32", fc.integer()),
    call("int64", fc.maxSafeInteger()),
    call("bool", fc.boolean()),
    call("double", fc.double({ noNaN: true })),
    call(
      "bytes",
      fc.oneof(
        fc.uint8Array(),
        lengths.map((length) => new Uint8Array(length).fill(7)),
      ),
    ),
    fc.array(tie("field"), { maxLength: 4 }).map((fields) => (writer) => {
      writer.tag(300, 2).fork();
      for (const write of fields) write(writer);
      writer.join();
    }),
  ),
}));

test("the writer gives the same bytes as the library's, one message after another", () => {
  const ours = new WireWriter();
  const writeAll = (fields, writer) => {
    for (const write of fields) write(writer);
    return writer;
  };
  fc.assert(
    fc.property(fc.array(field, { maxLength: 6 }), (fields) => {
      expect(hex(ours.encode(writeAll, fields))).toBe(hex(writeAll(fields, new BinaryWriter()).finish()));
    }),
    { seed: 3, numRuns: 400 },
  );
});

test("a message that cannot be encoded leaves nothing behind, and earlier results do not change", () => {
  const encode = encoderOf(StoredEvents);
  const entry = (value) => ({ events: [{ kind: { $case: "entry", value }, pieces: [] }] });
  const first = encode(entry("first"));
  expect(() => encode({ events: [{ kind: { $case: "entry", value: "half" }, pieces: undefined }] })).toThrow();
  expect(StoredEvents.decode(encode(entry("second")))).toEqual(entry("second"));
  expect(StoredEvents.decode(first)).toEqual(entry("first"));
});
