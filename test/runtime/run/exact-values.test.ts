/** No value changes silently on its way through the store. */
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { recordValue, replayResult } from "../../../src/runtime/run/step-result.js";
import { testAgent } from "../../../src/testing/index.js";
import { folder } from "../../support/folder.js";
import { policyFiles } from "../../support/policy.js";
import { policy } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";

const policies = folder(
  policyFiles({ ...policy, data: `${policy.data}p, acme, *, *, agents/*, call, public, allow, -` }),
);

async function start(run, rest = {}) {
  const agents = { other: { classification: "public", skills: { a: () => ({}) } } };
  const agent = await testAgent(agentOf(skill("work", run, rest)), { policies, agents });
  onTestFinished(() => agent.close());
  return agent.as({ tenant: "acme", user: "user:corp/sam" });
}

class Lazy {
  get text() {
    return "lost";
  }
}
class Money {
  #cents = 5;
  cents() {
    return this.#cents;
  }
}
class Row {
  id = 1;
  parse = () => {};
}
const cycle: any = {};
cycle.self = cycle;
const beyondJson: [string, unknown][] = [
  ["a Map", new Map([[1, new Set(["a"])]])],
  ["a Set", new Set([1, Number.NaN])],
  ["a Uint8Array", new Uint8Array([9, 1, 2, 9]).subarray(1, 3)],
  ["a Buffer", Buffer.from("abc")],
  ["a Float64Array", new Float64Array([1.5])],
  ["NaN", Number.NaN],
  ["Infinity", Number.POSITIVE_INFINITY],
  ["a bigint", 10n ** 30n],
  ["a RegExp", /a/gi],
  ["undefined", [undefined]],
];
const unrecordable: [string, unknown][] = [
  ["an Error", new Error("a")],
  ["a Promise", Promise.resolve()],
  ["a function", () => {}],
  ["a symbol", Symbol("a")],
  ["an invalid Date", new Date(Number.NaN)],
  ["a Lazy", new Lazy()],
  ["a Money", new Money()],
  ["an Object", Object.create({ limit: 5 })],
  ["a cycle", cycle],
];

test.each([
  ...beyondJson.map(([kind, value]) => [kind, value, value]),
  ["-0", -0, -0],
  ["half a character", "\ud800", "\ud800"],
  ["a Date, as its type says", new Map([["at", new Date(0)]]), new Map([["at", "1970-01-01T00:00:00.000Z"]])],
  ["an instance's fields, as its type says", new Row(), { id: 1 }],
])("a step's result keeps %s, on the first run and on a replay", async (_kind, value, expected) => {
  const results: unknown[] = [];
  const sam = await start(async (_text, task) => {
    results.push(await task.step("alone", () => value), (await task.step("inside", () => ({ value }))).value);
    await task.ask("again", { prompt: "Again?" });
  });
  await sam.answer(await sam.send("work"), "yes");
  expect(results).toStrictEqual([expected, expected, expected, expected]);
});

test("random values come back from the record as they went in", () => {
  const values = fc.anything({
    withMap: true,
    withSet: true,
    withBigInt: true,
    withTypedArray: true,
    key: fc.stringMatching(/^[a-z]*$/),
  });
  const property = fc.property(values, (value) => {
    expect(replayResult(JSON.parse(JSON.stringify(recordValue(value))))).toEqual(value);
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});

test.each(unrecordable)(
  "a step's result that holds %s fails the task by name, whatever the skill catches",
  async (kind, value) => {
    const task = await (await start((_text, task) => task.step("odd", () => ({ value })).catch(() => {}))).send("work");
    expect([task.state, task.message]).toEqual([
      "failed",
      expect.stringContaining(`"odd" ran, but its result holds ${kind},`),
    ]);
  },
);

test.each([...beyondJson, ...unrecordable])(
  "data that holds %s is refused by name wherever it would be sent",
  async (kind, value) => {
    async function* pieces() {
      yield { value };
    }
    const payment = { resource: "payments/a", action: "pay", classification: "public" };
    const ways = [
      [(_text, task) => task.artifact("out", { value })],
      [(_text, task) => task.artifact("out", pieces())],
      [(_text, task) => task.artifact("out", pieces()), { artifacts: { out: z.array(z.unknown()) } }],
      [undefined, { reply: () => ({ value }) }],
      [(_text, task) => task.authorize(payment, { details: { value } })],
      [(_text, task) => task.call("down", { agent: "other", skill: "a", input: { value } })],
    ];
    for (const [run, rest] of ways) {
      const task = await (await start(run, rest)).send("work");
      expect([task.state, task.artifacts, String(task.error)]).toEqual([
        "failed",
        {},
        expect.stringContaining(`is ${kind},`),
      ]);
    }
  },
);

test("a Map whose keys would come back as one is refused", () => {
  expect(() => recordValue(new Map([1, 2].map((n) => [new Date(0), n])))).toThrow("a Map");
});
