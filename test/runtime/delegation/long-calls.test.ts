/** Calls that outlast something: the user's token, the callee's process, an approval. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { artifactOf, stateOf, statusData } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { advance } from "../../support/clock.js";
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
  // With this many tries, the callee may take as long as it needs to restart.
  const site = world.caller({ legal: { url, audience: "legal", serviceLevel: { tries: 100 } } }, options);
  return { calleeSite, callee, site, server: await site.serve(front) };
}

/** Stands in for a server that is down, until its caller has tried to reach it. */
async function refuseOneConnection(address: string) {
  const standIn = createServer((socket) => socket.destroy()).listen(Number(address.split(":")[1]), "127.0.0.1");
  await once(standIn, "connection");
  await once(standIn.close(), "close");
}

test("a token that expires during a call is asked for, and the same task of the callee goes on", async () => {
  const { server, callee } = await startChain();
  const [sam, below] = [await server.as("sam"), await callee.as("sam", { workload: "front" })];
  const brief = await server.as("sam", { seconds: 600 });
  const key = randomUUID();
  const [task, doomed] = [await brief.start("work", key), await brief.start("work", randomUUID())];
  for (const { id } of [task, doomed])
    await expect.poll(async () => artifactOf(await sam.get(id), "text")).toBe("one,");
  advance(601_000);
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
  await refuseOneConnection(callee.grpc);
  await calleeSite.serve(worker);
  held.open(key);
  const done = await waitUntilSettled(sam, task);
  expect([stateOf(done), artifactOf(done, "text"), timesBegun(key)]).toEqual(["COMPLETED", "one,two", 1]);
});

test.each([
  ["has expired", 601_000],
  ["still holds", 0],
])("the approval of a finished call, which %s, is not asked for again and serves no other", async (_, ms) => {
  const { server } = await startChain({
    data: "p, acme, *, *, agents/legal/echo, call, public, deny, approval:counsel\n",
    config: { limits: { approvalSeconds: 600 } },
  });
  const [sam, cleo] = [await server.as("sam"), await server.as("cleo", { groups: ["counsel"] })];
  const key = randomUUID();
  const task = await sam.send("twice", key);
  await cleo.approve(statusData(task).approvals[0].id);
  await expect.poll(async () => stateOf(await sam.get(task.id))).toBe("INPUT_REQUIRED");
  advance(ms);

  const waiting = await sam.answer(task);
  expect([stateOf(waiting), timesBegun(key)]).toEqual(["AUTH_REQUIRED", 1]);
  await cleo.approve(statusData(waiting).approvals[0].id);
  expect([stateOf(await waitUntilSettled(sam, task)), timesBegun(key)]).toEqual(["COMPLETED", 2]);
});
