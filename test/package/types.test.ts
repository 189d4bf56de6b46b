/** The public types, as a strict project sees them. An unneeded `@ts-expect-error` is an error too. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { projectRoot } from "../support/command.js";
import { consumer, typeErrors } from "../support/consumer.js";

const uses = `import { defineAgent, defineSkill, startServer } from "a2a-warden";
import { connect } from "a2a-warden/client";
import { testAgent } from "a2a-warden/testing";
import { z } from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
const typeOf = <Actual>(_: Actual) => ({ is: <Expected>(_: Same<Actual, Expected>) => {} });
const base = { id: "a", description: "A.", targets: () => [] };
async function* numbers() { yield 1; }

const skill = defineSkill({
  id: "a",
  description: "A.",
  input: z.object({ id: z.string(), count: z.number().default(1) }),
  targets(input, { caller }) {
    typeOf(input).is<{ id: string; count: number }>(true);
    return [{ resource: caller.tenant, action: "read", classification: "public" }];
  },
  artifacts: { total: z.number(), list: z.array(z.number()) },
  async run(input, task) {
    typeOf(input).is<{ id: string; count: number }>(true);
    typeOf(await task.ask("a", { prompt: "?" })).is<string>(true);
    typeOf(await task.ask("b", { prompt: "?", schema: z.object({ yes: z.boolean() }) })).is<{ yes: boolean }>(true);
    typeOf(await task.step("c", async () => ({ at: new Date() }))).is<{ at: string }>(true);
    const kept = await task.step("e", () => ({ by: new Map([["a", new Date()]]), bytes: new Uint8Array(), go() {} }));
    typeOf(kept).is<{ by: Map<string, string>; bytes: Uint8Array<ArrayBuffer> }>(true);
    type Tree = string | Tree[] | { [key: string]: Tree };
    const tree: Tree = await task.step("f", (): Tree => []);
    typeOf(await task.step("g", () => "" as "low" | (string & {}))).is<"low" | (string & {})>(true);
    typeOf(await task.step("h", (): [Date, Tree] => [new Date(), tree]).then(([at]) => at)).is<string>(true);
    typeOf((await task.authorize(task.targets[0]!)).approvers).is<readonly string[]>(true);
    await task.artifact("file", new Uint8Array());
    await task.artifact("stream", numbers());
    await task.artifact("dated", { at: new Date(), list: [{ a: null }], loose: JSON.parse("1") });
    // @ts-expect-error: JSON has no Map
    await task.artifact("extra", new Map<string, number>());
    // @ts-expect-error: nor a Set, however deep
    await task.artifact("extra", { rows: [{ tags: new Set<string>() }] });
    // @ts-expect-error: nor bytes inside data
    await task.artifact("extra", { bytes: new Uint8Array() });
    const called = await task.call("d", { agent: "b", skill: "b", input, artifacts: { n: z.number() } });
    typeOf(called.artifacts.n).is<number>(true);
    await task.artifact("total", 1);
    await task.artifact("list", numbers());
    await task.artifact("extra", { any: "thing" });
    // @ts-expect-error: a promised artifact has the type of its schema
    await task.artifact("total", "one");
    // @ts-expect-error: a target has a classification
    await task.authorize({ resource: "a", action: "read" });
  },
});

defineSkill({ ...base, reply: (text) => { typeOf(text).is<string>(true); return text; } });
// @ts-expect-error: targets cannot be forgotten
defineSkill({ id: "a", description: "A.", run() {} });
// @ts-expect-error: neither run nor reply
defineSkill(base);
// @ts-expect-error: both
defineSkill({ ...base, run() {}, reply: () => "" });
// @ts-expect-error: a reply has no steps
defineSkill({ ...base, reply: (_, context) => context.step("a", () => 1) });
// @ts-expect-error: a skill comes from defineSkill
defineAgent({ name: "A", description: "A.", version: "1", skills: [base] });

const agent = defineAgent({ name: "A", description: "A.", version: "1", skills: [skill] });
typeOf((await startServer("warden.yaml", { agent })).ports.grpc).is<number>(true);
typeOf(connect).is<any>(false);
const tested = await testAgent(agent, { limits: { stepBytes: 1 } });
// @ts-expect-error: no such state
(await tested.as({ tenant: "a" }).send("a")).state === "done";
// @ts-expect-error: no such limit
await testAgent(agent, { limits: { stepByte: 1 } });
`;

test("input and artifacts are inferred, wrong uses are refused, and the declarations themselves compile", async () => {
  const path = await consumer({ "uses.ts": uses, "agent.ts": readFileSync(`${projectRoot}template/agent.ts`, "utf8") });
  expect(await typeErrors(path, { skipLibCheck: false, noUncheckedIndexedAccess: true })).toBe("");
}, 120_000);
