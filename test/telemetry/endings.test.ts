/** A task that the server itself stops or parks says why in its trace. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { statusData } from "../support/caller.js";
import { startCollector } from "../support/otlp.js";
import { createWorld, policy } from "../support/site.js";

const [world, collector] = await Promise.all([createWorld(), startCollector()]);
const source = `import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineAgent, defineSkill } from "a2a-warden";
const targets = () => [{ resource: "docs/a", action: "read", classification: "public" }];
const skill = (id, run) => defineSkill({ id, description: id, targets, run });
export default defineAgent({ name: "Ending", description: "For tests.", version: "1.0.0", skills: [
  skill("hold", (file, task) => task.step("charge", async () => {
    await task.step("begin", () => {});
    while (!existsSync(file)) await sleep(20);
    await task.step("finish", () => {});
  })),
  skill("ask", (_, task) => task.ask("more", { prompt: "More?" })),
  skill("signed-off", () => {}),
] });`;
const siteWith = (limits = {}) => world.site({ config: { limits }, files: { "agent.js": source } });
const spanOf = ({ id }, name: string) =>
  collector.find((span) => span.name === name && span.attributes["a2a.task.id"] === id);

test("the search for crashes finds a task that one has failed, with the step that was cut off", async () => {
  const site = siteWith();
  const first = await site.spawn(collector.env);
  const task = await (await first.as("sam")).start("hold", join(site.path, "never"));
  const { traceId } = await spanOf(task, "step begin");
  await first.stop("SIGKILL");
  await site.spawn(collector.env);
  expect(await spanOf(task, "task failed")).toMatchObject({
    traceId,
    attributes: { "warden.resume.cause": "crash", "warden.step.name": "charge" },
  });
});

test.each([
  ["skills", "p, *, *, *, hold, deny, -", "gate skill"],
  ["data", "p, *, *, *, docs/*, read, public, deny, -", "gate data"],
  ["data", "p, *, *, *, docs/*, read, public, deny, scope:more", "gate data"],
] as const)(
  "a task that is stopped mid-step by a new rule in %s.csv (%s) shows that rule",
  async (file, rule, gate) => {
    const site = siteWith();
    const server = await site.spawn(collector.env);
    const task = await (await server.as("sam")).start("hold", join(site.path, "go"));
    await spanOf(task, "step begin");
    site.writePolicy(file, `${rule}\n${policy[file]}`);
    await expect.poll(() => server.logs.at(-1).msg).toBe("The changed policy is in force");
    writeFileSync(join(site.path, "go"), "");
    const run = await spanOf(task, "invoke_agent Ending");
    const record = (await site.audit({ taskId: task.id })).at(-1);
    const rules = [`${file}.csv:1`];
    expect(record).toMatchObject({ id: run.attributes["warden.decision.id"], checks: [{ rules }] });
    expect(collector.trace(run.traceId).findLast(({ name }) => name === gate)?.attributes).toMatchObject({
      "warden.decision.id": record.id,
      "warden.decision.outcome": "deny",
      "warden.decision.rules": rules,
      "warden.policy.hash": record.policyHash,
    });
  },
);

test("a task that expires says so", async () => {
  const sam = await (await siteWith({ parkedSeconds: 0.2 }).spawn(collector.env)).as("sam");
  const [asked, unsigned] = await Promise.all([sam.send("ask"), sam.send("signed-off")]);
  expect((await spanOf(asked, "task failed")).attributes["error.type"]).toBe("TASK_EXPIRED");
  expect((await spanOf(unsigned, "task rejected")).attributes["warden.decision.cause"]).toBe(
    "The task expired while it waited for permission",
  );
});

test("a task that lacks no proof says that it waits for a current token", async () => {
  const server = await siteWith({ claimsSeconds: 0.001 }).spawn(collector.env);
  const task = await (await server.as("sam")).send("signed-off");
  await (await server.as("cleo", { groups: ["counsel"] })).approve(statusData(task).approvals[0].id);
  expect((await spanOf(task, "resume")).attributes).toMatchObject({
    "a2a.task.state": "TASK_STATE_AUTH_REQUIRED",
    "warden.wait.fresh_token": true,
  });
});
