/** Which events share a commit, and that nothing is shown or sent before the commit that it needs. */
import { join } from "node:path";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { readGuard } from "../../../src/guard/guard.js";
import { artifactOf, collect, message, stateOf } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { becomes, startScriptedAgent, writes } from "../../support/scripted-agent.js";
import { policy } from "../../support/site.js";
import { agentOf, latches, skill } from "../../support/skills.js";

const world = await createChainWorld();
const plain = await startScriptedAgent(() => [writes("result", [{ text: "done" }]), becomes("COMPLETED")]);

const textsIn = ({ task }) =>
  (task?.events ?? []).flatMap(({ $case, value }) =>
    $case === "chunk" ? [value.artifact.parts[0].content.value] : [],
  );
const kindsIn = ({ task }) => (task?.events ?? []).map(({ $case, entry }) => entry?.kind ?? $case);

test("the first token is committed at once, and later ones wait for each other but not for the next", async () => {
  const committedAt = new Map<string, number>();
  let turnsUntilFirst = 0;
  let laterAt = 0;
  async function* answer() {
    yield "";
    await expect.poll(() => committedAt.has("")).toBe(true);
    await sleep(100);
    yield "first";
    for (; !committedAt.has("first"); turnsUntilFirst++) await nextTurn();
    laterAt = performance.now();
    yield* ["a", "b"];
    // The stream now stalls, as a model's does before a tool call.
    await expect.poll(() => committedAt.has("b")).toBe(true);
  }
  const beforeCommit = (write) => {
    for (const text of textsIn(write)) committedAt.set(text, performance.now());
  };
  const agent = agentOf(skill("work", (_input, task) => task.artifact("answer", answer())));
  const sam = await (await world.site().serve(agent, undefined, { beforeCommit })).as("sam");
  const events = await collect(sam.stream(message("work")));
  const shown = events.flatMap(({ artifactUpdate }) => artifactUpdate?.artifact.parts[0].text || []);
  expect(shown).toEqual(["first", "a", "b"]);
  expect(turnsUntilFirst).toBeLessThan(3);
  expect(committedAt.get("a") - laterAt).toBeGreaterThan(15);
});

/** Makes a call through a guard, and resolves when the commit of its decision is waiting. */
async function heldCall() {
  const guard = {
    guards: "plain",
    name: "G",
    description: "G.",
    version: "1.0.0",
    skills: { work: { description: "Works.", targets: [] } },
  };
  const files = { "guard.yaml": JSON.stringify(guard) };
  const site = world.caller({ plain: { url: plain.url, classification: "restricted" } }, { files });
  const held = [];
  const latch = latches();
  const beforeCommit = async (write) => {
    if (!write.audit?.some(({ kind }) => kind === "authorize")) return;
    held.push(kindsIn(write));
    await latch.wait("commit");
  };
  plain.messages.length = 0;
  const server = await site.serve(readGuard(join(site.path, "guard.yaml")), undefined, { beforeCommit });
  const sending = (await server.as("sam")).send("work");
  await expect.poll(() => held.length).toBe(1);
  const release = () => {
    latch.open("commit");
    return sending;
  };
  return { site, server, held, release };
}

test("a guard sends nothing until its decision, its step and its message are stored, all in one commit", async () => {
  const { held, release } = await heldCall();
  await sleep(100);
  expect([held, plain.messages]).toEqual([[["granted", "step", "call"]], []]);
  const task = await release();
  expect([stateOf(task), artifactOf(task, "result"), plain.messages.length]).toEqual(["COMPLETED", "done", 1]);
});

test.each([
  ["revokes the call", "", "REJECTED", 0],
  ["still allows it", "p, acme, *, *, agents/*, call, public, allow, -\n", "COMPLETED", 1],
])("a policy that %s while that commit waits is obeyed", async (_how, rule, state, sent) => {
  const { site, server, release } = await heldCall();
  site.writePolicy("data", policy.data + rule);
  await expect.poll(() => server.logs.map(({ msg }) => msg)).toContain("The changed policy is in force");
  expect([stateOf(await release()), plain.messages.length]).toEqual([state, sent]);
});
