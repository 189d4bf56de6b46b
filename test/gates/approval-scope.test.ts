/** An approval is asked for once, holds only while its giver may give it, and opens nothing else to anyone. */
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, stateOf, statusData, statusText } from "../support/caller.js";
import { waitUntilSettled } from "../support/durable.js";
import { counsel, createWorld, policy } from "../support/site.js";
import { agentOf, doc, latches, skill } from "../support/skills.js";

const held = latches();
const effects: string[] = [];
const payment = { resource: "payments/a", action: "pay", classification: "public" };
const paying = { targets: () => [payment] };
const keyed = { key: z.string().default(() => randomUUID()) };
const showInput = (input, task) => task.artifact("ran", { key: input.key, isDate: input.due instanceof Date });

class Keyed {
  key = randomUUID();
}

const agent = agentOf(
  skill("plain", showInput, { ...paying, input: z.object(keyed) }),
  skill("dated", showInput, {
    ...paying,
    input: z.object({ ...keyed, due: z.coerce.date().default(() => new Date()) }),
  }),
  skill("instance", showInput, { ...paying, input: z.object({}).transform(() => new Keyed()) }),
  skill(
    "two-steps",
    async (key, task) => {
      await task.step("one", () => effects.push("one") && held.wait(key));
      await task.step("two", () => effects.push("two"));
    },
    paying,
  ),
  skill("stepped-up", (_text, task) => task.artifact("a", "SECRET")),
  skill("stepped-up-pay", (_text, task) => task.authorize(payment, { details: "SECRET" })),
  skill("quote", async (_text, task) => task.authorize(payment, { details: JSON.stringify(await task.context()) })),
  skill("read", () => {}, { targets: () => [doc("hr/layoffs", "restricted")] }),
  skill("note", (text, task) => task.artifact("a", text)),
  skill("recall", async (_text, task) => task.artifact("copy", JSON.stringify(await task.context()))),
);

const world = await createWorld();
const server = await world
  .site({ data: `${policy.data}p, acme, *, group:corp/support, tasks/recall, read, public, allow, -\n` })
  .serve(agent);
const [sam, cleo] = [await server.as("sam"), await server.as("cleo", counsel)];
const strongSam = await server.as("sam", { acr: "mfa" });
const requestOf = async (approver, task) =>
  (await approver.approvals()).find(({ id }) => id === statusData(task).approvals[0].id);

describe("an input with a generated default", () => {
  test.each(["plain", "dated"])("runs as it was approved (%s)", async (id) => {
    const task = await sam.send(id, {});
    const { input } = await cleo.approve(statusData(task).approvals[0].id);
    expect(artifactOf(await waitUntilSettled(sam, task), "ran")).toEqual({ key: input.key, isDate: id === "dated" });
  });

  test("takes one more approval after a deploy", async () => {
    const site = world.site();
    const before = await site.serve(agent);
    const task = await (await before.as("sam")).send("plain", {});
    await before.close();
    const after = await site.serve({ ...agent, version: "2" });
    const [owner, approver] = [await after.as("sam"), await after.as("cleo", counsel)];
    await approver.approve(statusData(task).approvals[0].id);
    const { input } = await approver.approve(statusData(await waitUntilSettled(owner, task)).approvals[0].id);
    expect(artifactOf(await waitUntilSettled(owner, task), "ran").key).toBe(input.key);
  });

  test("that cannot be kept fails the task, and is not asked about for ever", async () => {
    let task = await sam.send("instance", {});
    for (let round = 0; round < 10 && stateOf(task) === "AUTH_REQUIRED"; round++) {
      await cleo.approve(statusData(task).approvals[0].id);
      task = await waitUntilSettled(sam, task);
    }
    expect([stateOf(task), statusText(task)]).toEqual(["FAILED", expect.stringContaining("another value each time")]);
  });
});

test("no further step begins once the approver is banned", async () => {
  const site = world.site();
  const own = await site.serve(agent);
  const [owner, approver] = [await own.as("sam"), await own.as("cleo", counsel)];
  const task = await owner.send("two-steps", "ban");
  await approver.approve(statusData(task).approvals[0].id);
  await expect.poll(() => effects).toEqual(["one"]);
  site.writePolicy("skills", `${policy.skills}p, *, *, user:corp/cleo, *, deny, -\n`);
  await expect.poll(() => approver.approvals().catch(({ reason }) => reason)).toBe("PERMISSION_DENIED");
  held.open("ban");
  expect([stateOf(await waitUntilSettled(owner, task)), effects]).toEqual(["AUTH_REQUIRED", ["one"]]);
});

test("whoever acted in a request cannot decide it", async () => {
  const task = await (await server.as("sam", { claims: { act: { sub: "cleo" } } })).send("plain", {});
  await expect(cleo.approve(statusData(task).approvals[0].id)).rejects.toMatchObject({ reason: "NOT_FOUND" });
  expect(await requestOf(await server.as("carl", counsel), task)).toBeDefined();
});

test("details that may quote another task take that task's proofs of the approver", async () => {
  const { contextId } = await strongSam.send("stepped-up");
  const task = await strongSam.send("quote", "x", { contextId });
  const locked = await requestOf(cleo, task);
  expect([locked.needs, JSON.stringify(locked).includes("SECRET")]).toEqual([["acr:mfa"], false]);
  expect((await requestOf(await server.as("cleo", { ...counsel, acr: "mfa" }), task)).details).toContain("SECRET");
});

test("the reason for a rejection is withheld with the content", async () => {
  const task = await strongSam.send("stepped-up-pay");
  await cleo.reject(statusData(task).approvals[0].id, "SECRET is too much");
  const withheld = await sam.get(task.id);
  expect(statusText(withheld)).toBe("An approver rejected the request");
  expect(JSON.stringify(withheld)).not.toContain("SECRET");
  expect(statusText(await strongSam.get(task.id))).toContain("SECRET is too much");
});

test.each([
  ["waits for a target that they may not read", "read", "operators"],
  ["is of a skill that they may not oversee", "note", "support"],
])("an overseer cannot read the copy of a task that %s", async (_why, id, group) => {
  const owner = await server.as("hal", { groups: ["hr"], scope: "docs.confidential" });
  const overseer = await server.as("otto", { groups: [group] });
  const { contextId } = await owner.send(id, "SECRET");
  const copy = await owner.send("recall", "x", { contextId });
  expect(artifactOf(copy, "copy")).toContain("SECRET");
  expect((await overseer.get(copy.id)).metadata).toEqual({ withheld: true });
  expect(artifactOf(await overseer.get((await owner.send("recall")).id), "copy")).toBe("[]");
});
