/** The built command is killed while one task stands at each point of the same loop. */
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import Database from "better-sqlite3";
import { afterAll, expect, test } from "vitest";
import { artifactOf, stateOf, statusData, statusText } from "../support/caller.js";
import { projectRoot } from "../support/command.js";
import { waitUntilSettled } from "../support/durable.js";
import { startOpenAi } from "../support/openai.js";
import { counsel, createWorld } from "../support/site.js";

/** Each task's key is the point at which it is held. `words` is what its caller has been shown by then. */
const points = [
  { key: "model-1", words: "Let me ", again: ["model-1"] },
  { key: "before-first", words: "Let me look. ", again: [] },
  { key: "beside", words: "Let me look. ", again: ["beside"] },
  { key: "model-2", words: "Let me look. One more ", again: ["model-2"] },
  { key: "before-last", words: "Let me look. One more thing. ", again: [] },
  { key: "parked", words: "Let me look. One more thing. ", again: [] },
  { key: "model-3", words: "Let me look. One more thing. It is ", again: ["model-3"] },
];
const done: string[] = [];
const held = new Set<string>();
const effectsOf = (key: string) =>
  done
    .flatMap((line) => (line.startsWith(`${key}/`) ? line.slice(key.length + 1) : []))
    .filter((what) => !what.startsWith("before"));

/** Notes what a task does. It never resolves the first time that the task comes to its own point. */
function reach(key: string, what: string): Promise<void> {
  done.push(`${key}/${what}`);
  const holds = key === what && !held.has(key);
  if (holds) held.add(key);
  return new Promise((resolve) => holds || resolve());
}

const model = await startOpenAi(({ messages }) => {
  const key = messages[0].content;
  const turn = messages.filter(({ role }) => role === "assistant").length + 1;
  const reached = reach(key, `model-${turn}`);
  const read = { resource: "docs/a", action: "read" };
  if (turn === 1) return ["Let me ", reached, "look. ", ["first", read], ["beside", read]];
  const pay = { resource: "payments/a", action: "pay" };
  if (turn === 2) return ["One more ", reached, "thing. ", ["last", key === "parked" ? pay : read]];
  return ["It is ", reached, `done: ${messages.flatMap(({ role, content }) => (role === "tool" ? content : []))}.`];
});
const effects = createServer(async ({ url = "" }, response) => {
  const [, key, what] = url.split("/");
  await reach(key, what);
  response.end(what);
});
await once(effects.listen(0, "127.0.0.1"), "listening");
afterAll(() => effects.close().closeAllConnections());

const site = (await createWorld()).site({ config: { agent: join(projectRoot, "test/agents/looping.js") } });
const env = { MODEL_URL: model.url, EFFECTS_URL: `http://127.0.0.1:${(effects.address() as AddressInfo).port}` };

test("no finished call is made again, no tool runs twice, and the text is whole and not doubled", async () => {
  const before = await site.spawn(env);
  let sam = await before.as("sam");
  const all = [...points, { key: "last", words: "Let me look. One more thing. " }];
  const tasks = new Map(await Promise.all(all.map(async ({ key }) => [key, await sam.start("chat", key)] as const)));
  const get = (key: string) => sam.get(tasks.get(key).id);
  await expect.poll(() => held.size).toBe(all.length - 1);
  await expect.poll(async () => stateOf(await get("parked"))).toBe("AUTH_REQUIRED");
  for (const { key, words } of all)
    if (key !== "parked") await expect.poll(async () => artifactOf(await get(key), "answer")).toBe(words);
  // The kill must come after the result of the tool that runs beside the held one is stored, which no caller can see.
  const store = new Database(join(site.path, "data/warden.db"), { readonly: true });
  const hasResult = store.prepare("select 1 from events where task_id = ? and instr(body, cast(? as blob))");
  for (const [key, step] of [
    ["beside", "tool 1.1"],
    ["before-first", "tool 1.2"],
  ])
    await expect.poll(() => hasResult.get(tasks.get(key).id, `"kind":"stepped","name":"${step}"`)).toBeDefined();
  store.close();
  await before.stop("SIGKILL");

  const after = await site.spawn(env);
  sam = await after.as("sam");
  await (await after.as("cleo", counsel)).approve(statusData(await get("parked")).approvals[0].id);
  const eachOnce = ["model-1", "first", "beside", "model-2", "last", "model-3"];
  for (const { key, again } of points) {
    const task = await waitUntilSettled(sam, tasks.get(key));
    expect([key, artifactOf(task, "answer"), effectsOf(key).sort(), task.metadata.usage.inputTokens]).toEqual([
      key,
      "Let me look. One more thing. It is done: first,beside,last.",
      [...eachOnce, ...again].sort(),
      300,
    ]);
  }
  const cutOff = await waitUntilSettled(sam, tasks.get("last"));
  expect(statusText(cutOff)).toContain('The step "tool 2.1" was cut off and is not repeatable');
  expect(effectsOf("last").sort()).toEqual(eachOnce.slice(0, -1).sort());
}, 120_000);
