import fc from "fast-check";
import { expect, test } from "vitest";
import { measureJson } from "../../src/core/json.js";
import { Part } from "../../src/gen/lf/a2a/v1/a2a.js";

const encode = (value) => Part.encode({ content: { $case: "data", value }, filename: "", mediaType: "" }).finish();
const nested = (depth) => JSON.parse(`${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`);

test("any JSON survives the wire, within its measured size", () => {
  fc.assert(
    fc.property(fc.json({ maxDepth: 6, stringUnit: "grapheme" }), (text) => {
      const bytes = encode(JSON.parse(text));
      expect(JSON.stringify(Part.decode(bytes).content?.value)).toBe(JSON.stringify(JSON.parse(text)));
      expect(bytes.length).toBeLessThanOrEqual(measureJson(JSON.parse(text), "data"));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test.each(['{"__proto__":{"admin":true},"constructor":null}', '{"":"\ufeffx"}', "null", "[[],{}]"])(
  "%s is kept as it is",
  (text) => {
    expect(JSON.stringify(Part.decode(encode(JSON.parse(text))).content?.value)).toBe(text);
  },
);

test("nesting past the limit is refused by name", () => {
  expect(measureJson(nested(30), "data")).toBeGreaterThan(0);
  expect(() => measureJson(nested(31), "data")).toThrow("data: is nested more than 30 levels deep");
  expect(() => Part.decode(encode(nested(500)))).toThrow("nested more than 30 levels");
});
