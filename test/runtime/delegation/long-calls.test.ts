/** Calls that outlast something: the user's token, the callee's process, an approval. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { artifactOf, stateOf, statusData } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { waitUntilSettled } from "../../support/durable.js";
import { agentOf, latches, skill } from "../../support/skills.js";

const held = latches();
const begun: string[] = [];
const worker = agentOf(
  skill("work", async (key, task) => {
    await task.step("begin", () => begun.push(key));
    async function* halves() {
      yield "one,";
      await held.wait(key);
      yield "two";
    }
    await task.step("write", () => task.artifact("text", halves()), { repeatable: true });
  }),
  skill("echo", (key, task) => begun.push(key) && task.artifact("text", key)),
);
const front = agentOf(
  skill("work", (input, task) => task.call("down", { agent: "legal", skill: "work", input, relay: true })),
  skill("twice", async (input, task) => {
    await task.call("first", { agent: "legal", skill: "echo", input });
    await task.ask("more", { prompt: "Again?" });
    await task.call("second", { agent: "legal", skill: "echo", input });
  }),
);
const world = await createChainWorld();
const timesBegun = (key: string) => begun.filter((each) => each === key).length;

async function startChain(options = {}) {
  const { url, config } = await world.fixedAddress();
  const calleeSite = world.site({ config: { ...config, limits: { drainSeconds: 0.05 } } });
  const callee = await calleeSite.serve(worker);
  const site = world.caller({ legal: { url, audience: "legal" } }, options);
  return { calleeSite, callee, site, server: await site.serve(front) };
}

test("a token that expires during a call is asked for, and the same task of the callee goes on", async () => {
  const { server, callee } = await startChain();
  const [sam, below] = [await server.as("sam"), await callee.as("sam", { workload: "front" })];
  // The first call fetches a card and the issuer's metadata, which would use up the token's short life.
  await sam.send("twice", randomUUID());
  const brief = await server.as("sam", { seconds: 2 });
  const key = randomUUID();
  const [task, doomed] = [await brief.start("work", key), await brief.start("work", randomUUID())];
  for (const each of [task, doomed]) {
    const parked = await waitUntilSettled(sam, each);
    expect([stateOf(parked), statusData(parked).freshToken]).toEqual(["AUTH_REQUIRED", true]);
  }
  expect(timesBegun(key)).toBe(1);

  held.open(key);
  const done = await sam.answer(task);
  expect([stateOf(done), artifactOf(done, "text"), timesBegun(key)]).toEqual(["COMPLETED", "one,two", 1]);
  await sam.cancel(doomed.id);
  await expect
    .poll(async () => (await below.list({ contextId: doomed.contextId })).tasks.map(stateOf))
    .toEqual(["CANCELED"]);
});

test("a callee that restarts during a call is followed to its end, with nothing doubled", async () => {
  const { server, callee, calleeSite } = await startChain();
  const sam = await server.as("sam");
  const key = randomUUID();
  const task = await sam.start("work", key);
  await expect.poll(async () => artifactOf(await sam.get(task.id), "text")).toBe("one,");
  await callee.close();
  await sleep(300);
  await calleeSite.serve(worker);
  held.open(key);
  const done = await waitUntilSettled(sam, task);
  expect([stateOf(done), artifactOf(done, "text"), timesBegun(key)]).toEqual(["COMPLETED", "one,two", 1]);
});

test.each([
  ["has expired", 1, 1050],
  ["still holds", 60, 0],
])("the approval of a finished call, which %s, is not asked for again and serves no other", async (_, seconds, ms) => {
  const { server } = await startChain({
    data: "p, acme, *, *, agents/legal/echo, call, public, deny, approval:counsel\n",
    config: { limits: { approvalSeconds: seconds } },
  });
  const [sam, cleo] = [await server.as("sam"), await server.as("cleo", { groups: ["counsel"] })];
  const key = randomUUID();
  const task = await sam.send("twice", key);
  await cleo.approve(statusData(task).approvals[0].id);
  await expect.poll(async () => stateOf(await sam.get(task.id))).toBe("INPUT_REQUIRED");
  await sleep(ms);

  const waiting = await sam.answer(task);
  expect([stateOf(waiting), timesBegun(key)]).toEqual(["AUTH_REQUIRED", 1]);
  await cleo.approve(statusData(waiting).approvals[0].id);
  expect([stateOf(await waitUntilSettled(sam, task)), timesBegun(key)]).toEqual(["COMPLETED", 2]);
});
