/** A server that dies after a task has ended, and before the task's callee has heard of it. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { stateOf } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { agentOf, skill } from "../../support/skills.js";

const guard = `{ guards: legal, name: Front, description: Passes on., version: 1.0.0,
  skills: { ask: { description: Asks., targets: [] } } }`;
const asking = agentOf(skill("ask", (_text, task) => task.ask("who", { prompt: "Who?" })));
const world = await createChainWorld();

test("a cancel that a crash cut off is reported after the restart, once, and a delivered one is not", async () => {
  const { url, config } = await world.fixedAddress();
  const callee = await world.site({ config }).serve(asking);
  const site = world.caller(
    { legal: { url, audience: "legal" } },
    { files: { "guard.yaml": guard }, config: { agent: "guard.yaml" } },
  );
  const first = await site.spawn();
  const [sam, below] = [await first.as("sam"), await callee.as("sam", { workload: "front" })];
  const [delivered, cutOff] = [await sam.send("ask"), await sam.send("ask")];
  await sam.cancel(delivered.id);
  await expect.poll(async () => (await below.list()).tasks.map(stateOf)).toContain("CANCELED");
  await callee.close();
  await sam.cancel(cutOff.id);
  await first.stop();

  const reports = () => site.audit({ outcome: "deny" });
  const reported = [{ kind: "call", taskId: cutOff.id, reason: expect.stringContaining("did not reach legal") }];
  const renamed = { ...asking, name: "Front" };
  const second = await site.serve(renamed);
  await expect.poll(reports).toMatchObject(reported);
  await second.close();
  await site.serve(renamed);
  await sleep(700);
  expect(await reports()).toMatchObject(reported);
});
