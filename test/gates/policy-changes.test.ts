import { expect, test } from "vitest";
import { artifactOf, collect, message, stateOf, statusData } from "../support/caller.js";
import { advance } from "../support/clock.js";
import { createWorld, policy } from "../support/site.js";
import { agentOf, doc, latches, readsDoc, skill } from "../support/skills.js";

const held = latches();
const stepped: string[] = [];
const world = await createWorld();
const site = world.site();
const server = await site.serve(
  agentOf(
    skill("read", ({ name }, task) => task.artifact("text", `secret of ${name}`), readsDoc),
    skill("peek", undefined, { ...readsDoc, reply: ({ name }) => `secret of ${name}` }),
    skill(
      "slow",
      async ({ name }, task) => {
        await held.wait(name);
        await task.artifact("text", `secret of ${name}`);
        await task.step("use", () => stepped.push(name));
      },
      readsDoc,
    ),
    skill("later", async (name, task) => {
      await held.wait(name);
      await task.authorize(doc(name, "confidential"));
      await task.artifact("text", `secret of ${name}`);
    }),
    skill("wait", (name) => held.wait(name)),
  ),
);
const sam = await server.as("sam");
const otto = await server.as("otto", { groups: ["operators"] });
const deny = (name: string, unless = "-") =>
  site.writePolicy("data", `${policy.data}p, *, *, *, docs/${name}, *, public, deny, ${unless}\n`);

test("a new deny closes old results by every route, and lifting it opens them again", async () => {
  const [forTask, forReply] = ["read", "peek"].map((id) => ({
    message: message(id, { name: "old" }, { contextId: "old" }),
  }));
  const task = await sam.request(forTask);
  await sam.request(forReply);
  deny("old");
  await expect.poll(async () => (await sam.get(task.id)).metadata).toEqual({ withheld: true });
  const routes = [
    sam.get(task.id),
    sam.request(forTask),
    sam.request(forReply),
    collect(sam.stream(forTask.message)),
    sam.list({ contextId: "old", includeArtifacts: true }),
  ];
  for (const answer of await Promise.all(routes)) {
    expect(JSON.stringify(answer)).toContain('"withheld":true');
    expect(JSON.stringify(answer)).not.toContain("secret");
  }
  await expect(sam.send("read", { name: "old" })).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
  site.writePolicy("data", policy.data);
  await expect.poll(() => sam.get(task.id)).toEqual(task);
});

test("a new deny ends an open stream, and the running task takes no further step", async () => {
  const stream = sam.stream(message("slow", { name: "open" }));
  const { task } = (await stream.next()).value;
  deny("open");
  await expect(collect(stream)).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
  held.open("open");
  await expect.poll(async () => stateOf(await sam.get(task.id))).toBe("REJECTED");
  expect([(await sam.get(task.id)).artifacts, stepped]).toEqual([undefined, []]);
});

test("a proof that is newly needed parks a running task, and its owner is told which", async () => {
  const task = await sam.start("slow", { name: "tighter" });
  deny("tighter", "scope:extra");
  await expect.poll(async () => (await sam.get(task.id)).metadata).toEqual({ withheld: true, needs: ["scope:extra"] });
  held.open("tighter");
  await expect.poll(async () => stateOf(await sam.get(task.id))).toBe("AUTH_REQUIRED");
  expect(statusData(await sam.get(task.id)).needs).toEqual(["scope:extra"]);
  expect(artifactOf(await (await server.as("sam", { scope: "extra" })).answer(task), "text")).toBe("secret of tighter");
});

test("an operator's stream stops before content that the task is granted later", async () => {
  const task = await (await server.as("sam", { scope: "docs.confidential" })).start("later", "plans");
  const seen: unknown[] = [];
  const watching = async () => {
    for await (const event of otto.subscribe(task.id)) if (seen.push(event) === 1) held.open("plans");
  };
  await expect(watching()).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
  expect(JSON.stringify(seen)).not.toContain("secret");
});

test("an operator who loses the rule loses the task, on an open stream too", async () => {
  const task = await sam.start("wait", "for ever");
  const stream = otto.subscribe(task.id);
  await stream.next();
  site.writePolicy("data", policy.data.replace(/.*role:operators.*\n/, ""));
  await expect(collect(stream)).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
  await sam.cancel(task.id);
});

test("a stream ends when its token expires, and the task goes on", async () => {
  const brief = await server.as("sam", { seconds: 600 });
  const stream = brief.stream(message("wait", "expiry"));
  const { task } = (await stream.next()).value;
  advance(601_000);
  await expect(collect(stream)).rejects.toMatchObject({ reason: "UNAUTHENTICATED" });
  held.open("expiry");
  await expect.poll(async () => stateOf(await sam.get(task.id))).toBe("COMPLETED");
});
