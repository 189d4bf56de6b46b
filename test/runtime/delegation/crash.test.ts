/** A server that dies after a task has ended, and before the task's callee has heard of it. */
import { expect, test } from "vitest";
import { stateOf } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { advance } from "../../support/clock.js";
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
    { files: { "guard.yaml": guard }, config: { agent: "guard.yaml", limits: { parkedSeconds: 600 } } },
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

  // A sweep looks for undelivered cancels before it expires tasks, and closing waits for the cancels that it found.
  const third = await site.serve(renamed);
  const owner = await third.as("sam");
  const parked = await owner.send("ask");
  advance(601_000);
  await expect.poll(async () => stateOf(await owner.get(parked.id))).toBe("FAILED");
  await third.close();
  expect(await reports()).toMatchObject(reported);
});
