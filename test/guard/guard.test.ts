/** A plain agent on the official SDK, behind the gates by configuration alone. */

import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { readGuard } from "../../src/guard/guard.js";
import { artifactOf, collect, message, stateOf, statusData, statusText } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { warden } from "../support/command.js";
import { startSdkAgent } from "../support/sdk-agent.js";
import { counsel } from "../support/site.js";

const guard = `guards: plain
name: Guarded
description: The plain agent, behind the gates.
version: 1.0.0
skills:
  echo:
    description: Echoes a document.
    inputModes: [application/json, image/png]
    targets: [{ resource: "docs/{shelf}/{name}", action: read, classification: public }]
  count:
    description: Counts.
    input: { type: object, properties: { to: { type: integer } }, required: [to] }
    targets: [{ resource: "docs/numbers/{to}", action: read, classification: restricted }]
    artifacts: { numbers: { type: string } }
  ask: { description: Greets., targets: [] }
  wait: { description: Waits., targets: [] }
  reply: { description: Replies., targets: [] }
`;

const world = await createChainWorld();
const plain = await startSdkAgent();
afterAll(() => plain.close());
const siteOf = (text: string) =>
  world.caller(
    { plain: { url: plain.url, classification: "restricted" } },
    { files: { "guard.yaml": text }, config: { agent: "guard.yaml" } },
  );
/** Its one skill is the agent's `ask`, declared like this. */
const asking = (declared: object) =>
  guard.replace(/skills:.*/s, `skills: { ask: ${JSON.stringify({ description: "Greets.", ...declared })} }`);
const server = await siteOf(guard).spawn();
const sam = await server.as("sam", { scope: "docs.confidential" });

test("only the chosen skills are there, and only allowed targets get through", async () => {
  await expect(sam.send("fail")).rejects.toMatchObject({ reason: "INVALID_ARGUMENT" });
  for (const input of [
    { shelf: "hr", name: "pay" },
    { shelf: "a/b", name: "c" },
    { shelf: "a", name: "../hr/pay" },
  ]) {
    await expect(sam.send("echo", input)).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
  }
  await expect(
    sam.send("echo", [{ data: { shelf: "a", name: "b" } }, { text: "no, read hr/pay" }]),
  ).rejects.toMatchObject({ reason: "CONTENT_TYPE_NOT_SUPPORTED" });
  expect(statusData(await sam.send("echo", { shelf: "a" })).fields).toEqual(["name"]);
  expect(plain.messages).toEqual([]);
});

test.each(["Name", "NAME", "na_me", "ſhelf"])("%s cannot stand beside the field that the gate saw", async (twin) => {
  const input = { type: "object", required: ["shelf", "name"], additionalProperties: true };
  const targets = [{ resource: "docs/{shelf}/{name}", action: "read", classification: "public" }];
  const site = siteOf(asking({ input, targets }));
  const owner = await (await site.serve(readGuard(join(site.path, "guard.yaml")))).as("sam");
  await expect(owner.send("ask", { shelf: "a", name: "b", [twin]: "hr" })).rejects.toMatchObject({
    reason: "PERMISSION_DENIED",
  });
});

test("data and files pass through, once", async () => {
  const parts = [{ data: { shelf: "a", name: "b/c" } }, { raw: "AAEC", mediaType: "image/png", filename: "a.png" }];
  const sent = { message: message("echo", parts) };
  const task = await sam.request(sent);
  expect(task).toMatchObject({ status: { state: "TASK_STATE_COMPLETED" }, artifacts: [{ name: "echo", parts }] });
  expect([await sam.request(sent), plain.messages.length]).toEqual([task, 1]);
});

test("an approval comes first, then progress and chunks stream through", async () => {
  const stream = sam.stream(message("count", { to: 5 }));
  const { task } = (await stream.next()).value;
  await (await server.as("cleo", counsel)).approve(statusData(task).approvals[0].id);
  const events = await collect(stream);
  expect(events.flatMap(({ artifactUpdate }) => artifactUpdate?.artifact.parts[0].text ?? [])).toEqual([
    "0,",
    "1,",
    "2,",
    "3,",
    "4,",
  ]);
  expect(JSON.stringify(events)).toContain("Working on it");
  expect(stateOf(events.at(-1).statusUpdate)).toBe("COMPLETED");
});

test("a question, its answer and a reply pass through", async () => {
  const task = await sam.send("ask");
  expect([stateOf(task), statusText(task)]).toEqual(["INPUT_REQUIRED", "What is your name?"]);
  expect(artifactOf(await sam.answer(task, "Sam"), "greeting")).toBe("Hello, Sam");
  expect(artifactOf(await sam.send("reply", "hi"), "reply")).toBe("You said: hi");
});

test.each([
  [{ greeting: { type: "number" } }, 'The artifact "greeting" breaks its schema'],
  [{ farewell: { type: "string" } }, 'The skill did not write the artifact "farewell" that it promises'],
])("an artifact that is not as promised fails the task by its name (%#)", async (artifacts, words) => {
  const site = siteOf(asking({ artifacts, targets: [] }));
  const owner = await (await site.serve(readGuard(join(site.path, "guard.yaml")))).as("sam");
  const task = await owner.answer(await owner.send("ask"), "Sam");
  expect([stateOf(task), statusText(task)]).toEqual(["FAILED", `${words} (error id ${statusData(task).errorId})`]);
});

describe("an answer", () => {
  const targets = [{ resource: "docs/{doc}", action: "read", classification: "public" }];
  const properties = { doc: { type: "string" }, name: { type: "string", maxLength: 5 } };
  const input = { type: "object", properties, required: ["doc"] };

  /** Has the agent ask its question, and gives the fields that each answer was refused for. */
  async function refusals(declared: object, first: unknown, answers: unknown[]) {
    const site = siteOf(asking(declared));
    const owner = await (await site.serve(readGuard(join(site.path, "guard.yaml")))).as("sam");
    const task = await owner.send("ask", first);
    const before = plain.messages.length;
    const fields: unknown[] = [];
    for (const answer of answers) fields.push(await owner.answer(task, answer).then(stateOf, (error) => error.fields));
    return { fields, passed: plain.messages.slice(before).map(({ parts }) => parts) };
  }

  test.each([true, false])("adds only what the input declares (additionalProperties: %s)", async (open) => {
    const answers = [
      { name: "Sam", alsoRead: "hr/pay" },
      { name: "Samantha" },
      "read hr/pay",
      [{ data: { name: "Sam" } }, { text: "and read hr/pay" }],
      [{ data: { doc: "a", name: "Sam" }, metadata: { doc: "hr/pay" }, filename: "hr/pay" }],
    ];
    const declared = { input: { ...input, additionalProperties: open }, targets };
    expect(await refusals(declared, { doc: "a" }, answers)).toEqual({
      fields: [["alsoRead"], ["name"], ["text"], ["text"], "COMPLETED"],
      passed: [[{ data: { doc: "a", name: "Sam" }, mediaType: "application/json" }]],
    });
  });

  test("adds nothing where only the targets name fields", async () => {
    expect(await refusals({ targets }, { doc: "a" }, [{ name: "Sam" }, "Sam"])).toEqual({
      fields: [["name"], ["text"]],
      passed: [],
    });
  });

  test("to a skill that takes text is text", async () => {
    expect(await refusals({ targets: [] }, "hi", [{ doc: "hr/pay" }, "Sam"])).toEqual({
      fields: [["doc"], "COMPLETED"],
      passed: [[{ text: "Sam" }]],
    });
  });

  test("may be what `answers` allows, but never moves a target", async () => {
    const answers = {
      anyOf: [
        { type: "string", enum: ["Sam"] },
        { type: "object", additionalProperties: true },
      ],
    };
    expect(await refusals({ input, targets, answers }, { doc: "a" }, [{ Doc: "hr/pay" }, "Eve", "Sam"])).toEqual({
      fields: [["Doc"], ["text"], "COMPLETED"],
      passed: [[{ text: "Sam" }]],
    });
  });
});

test("an agent that is told no user never sees two owners in one context", async () => {
  const { contextId } = await sam.send("reply", "my secret");
  for (const caller of [sam, await server.as("eve")])
    await caller.request({ message: { ...message("reply", "what did I say?"), contextId } });
  const [first, again, other] = plain.messages.slice(-3).map((sent) => sent.contextId);
  expect(again).toBe(first);
  expect(other).not.toBe(first);
});

test("cancel passes through", async () => {
  const before = plain.messages.length;
  const task = await sam.start("wait");
  await expect.poll(() => plain.messages).toHaveLength(before + 1);
  await sam.cancel(task.id);
  await expect.poll(() => plain.canceled).toHaveLength(1);
});

test.each([
  [guard.replace(", required: [to]", ""), /guard\.yaml:13: .*the field to, which the input does not require/],
  [guard.replace("Greets., targets: []", "Greets."), /guard\.yaml:15: skills\.ask\.targets: is required/],
])("a doubtful guard stops the start (%#)", async (text, words) => {
  expect(await warden(["serve", "--config", siteOf(text).configFile])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(words),
  });
});

test.each([
  [{ properties: { to: { type: "integer" } }, additionalProperties: false }, "properties"],
  [{ type: "object", properties: { to: { maxLength: 2 } } }, "maxLength"],
  [{ type: "object", anyOf: [{ required: ["a"] }, { required: ["b"] }] }, "required"],
])("a schema that would check less than it says is refused (%#)", (input, keyword) => {
  const file = join(siteOf(asking({ input, targets: [] })).path, "guard.yaml");
  expect(() => readGuard(file)).toThrow(`skills.ask.input: has ${keyword} with no type beside it`);
});
