/** The approver, the gates and the skill get one value, and the approver sees all else that the skill can reach. */
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, bindings, stateOf, statusData, statusText } from "../support/caller.js";
import { waitUntilSettled } from "../support/durable.js";
import { counsel, createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const echo = (input, task) => task.artifact("got", { input });
let rate = 1;
class Quote {
  constructor(readonly prices: Set<number>) {}
}
const folder = z.object({ folder: z.string().default("everything"), force: z.boolean().optional() });
const agent = agentOf(
  skill("signed-off-sql", echo),
  skill("signed-off-any", echo, { inputModes: ["text/plain", "application/json", "image/png"] }),
  skill("signed-off-fields", echo, { input: z.object({ id: z.string(), copies: z.number().default(2) }) }),
  skill("signed-off-random", echo, { input: z.object({ key: z.string().default(() => randomUUID()) }) }),
  skill("signed-off-priced", ({ prices }, task) => echo([...prices], task), {
    input: z.object({ n: z.number() }).transform(({ n }) => new Quote(new Set([n * rate]))),
  }),
  skill("purge", echo, { input: folder }),
  skill("purge-for", echo, { input: folder.extend({ reason: z.string() }) }),
  skill("ping", echo, { input: z.object({}) }),
  skill("ask-purge", async (_text, task) => {
    const answer = await task.ask("what", { prompt: "What?", schema: folder });
    await task.authorize({ resource: "payments/x", action: "pay", classification: "public" });
    await echo(answer, task);
  }),
);
const world = await createWorld();
const server = await world.site({ config: { limits: { taskBytes: 100_000 } } }).serve(agent);
const cleo = await server.as("cleo", counsel);
const requestOf = async (task) => (await cleo.approvals()).find(({ taskId }) => taskId === task.id);

describe.each(bindings)("on %s", async (binding) => {
  const sam = await server.as("sam", { binding });
  const approved = async (task) => {
    await cleo.approve((await requestOf(task)).id);
    return waitUntilSettled(sam, task);
  };

  test.each([
    ["data", { data: "SELECT 1", mediaType: "text/plain" }],
    ["bytes", { raw: "AAEC", mediaType: "text/plain" }],
    ["an address", { url: "https://files.test/a", mediaType: "text/plain" }],
  ])("%s labelled as text does not get into a skill that takes text", async (_kind, part) => {
    await expect(sam.send("signed-off-sql", [{ text: "DROP TABLE customers" }, part])).rejects.toMatchObject({
      reason: "CONTENT_TYPE_NOT_SUPPORTED",
    });
  });

  test("the approver's input is the one that runs, and the other parts are shown beside it", async () => {
    const task = await sam.send("signed-off-any", [{ text: "DROP TABLE customers" }, { data: "SELECT 1" }]);
    expect(await requestOf(task)).toMatchObject({
      input: "DROP TABLE customers",
      message: { parts: [{ content: { value: "SELECT 1" } }] },
    });
    expect(artifactOf(await approved(task), "got")).toEqual({ input: "DROP TABLE customers" });
  });

  test.each([
    ["text beside data", [{ data: { id: "a" } }, { text: "MARK" }], {}],
    ["a field that the schema strips", [{ data: { id: "a", other: "MARK" } }], {}],
    ["data that a later part replaces", [{ data: { id: "MARK" } }, { data: { id: "a" } }], {}],
    ["a part's metadata", [{ data: { id: "a" }, metadata: { note: "MARK" } }], {}],
    ["a part's file name", [{ data: { id: "a" }, filename: "MARK" }], {}],
    ["a parameter of a media type", [{ data: { id: "a" }, mediaType: "application/json; note=MARK" }], {}],
    ["the message's metadata", [{ data: { id: "a" } }], { metadata: { skillId: "signed-off-fields", note: "MARK" } }],
    ["the tasks that it refers to", [{ data: { id: "a" } }], { referenceTaskIds: ["MARK"] }],
    ["the message's id", [{ data: { id: "a" } }], { messageId: `MARK ${binding}` }],
  ])("an approver sees %s", async (_what, parts, fields) => {
    const request = await requestOf(await sam.send("signed-off-fields", parts, fields));
    expect(request.input).toEqual({ id: "a", copies: 2 });
    expect(JSON.stringify(request.message)).toContain("MARK");
  });

  test("what the input shows already is not shown twice, and a file's metadata is shown without its bytes", async () => {
    expect((await requestOf(await sam.send("signed-off-fields", { id: "a" }))).message.parts).toEqual([]);
    const file = { raw: "AAEC", mediaType: "image/png", metadata: { note: "MARK" } };
    expect((await requestOf(await sam.send("signed-off-any", [{ text: "hi" }, file]))).message.parts).toMatchObject([
      { content: { value: Buffer.alloc(0) }, metadata: { note: "MARK" } },
    ]);
  });

  test.each([
    ["alone", [{ text: "only the drafts folder" }]],
    ["beside empty data", [{ text: "only the drafts folder" }, { data: {} }]],
    ["beside data that the schema ignores", [{ text: "only the drafts folder" }, { data: { where: "drafts" } }]],
  ])("words %s do not run a skill on its defaults", async (_how, parts) => {
    const task = await sam.send("purge", parts);
    expect([stateOf(task), statusData(task).fields]).toEqual(["INPUT_REQUIRED", expect.arrayContaining(["folder"])]);
    expect(statusText(task)).toContain("Your text was not read");
    expect(stateOf(await sam.answer(task, "drafts, I said"))).toBe("INPUT_REQUIRED");
    expect(stateOf(await sam.answer(task, [{ data: { force: true } }, { text: "drafts" }]))).toBe("INPUT_REQUIRED");
    expect(artifactOf(await sam.answer(task, { folder: "drafts" }), "got").input.folder).toBe("drafts");
  });
});

const sam = await server.as("sam");

test("defaults apply when the caller says nothing else, and a skill without fields runs on any words", async () => {
  for (const content of [{}, ""])
    expect(artifactOf(await sam.send("purge", content), "got").input.folder).toBe("everything");
  expect(stateOf(await sam.send("ping", "are you there?"))).toBe("COMPLETED");
});

test("an answer's words are not dropped for defaults, and the approver sees the answer as the skill got it", async () => {
  const task = await sam.send("ask-purge");
  expect(statusText(await sam.answer(task, [{ data: {} }, { text: "drafts" }]))).toContain("Your text was not read");
  await sam.answer(task, {});
  expect((await requestOf(task)).answers).toEqual({ what: { folder: "everything" } });
});

test("words that come while a required field is missing are not dropped in silence", async () => {
  const answered = await sam.answer(await sam.send("purge-for", {}), "only the drafts folder");
  expect(statusText(answered)).toContain(
    "Your text was not read. Send what it says as data, in: reason, folder, force.",
  );
});

test.each(['{"reason": "old",}', "```json\n{'reason': 'old'}\n```", ' {"reason": "ol'])(
  "the caller is told that %j is broken JSON",
  async (text) => {
    const task = await sam.send("purge-for", text);
    expect(statusText(task)).toContain("it starts like a JSON object, but is not valid JSON");
    expect(statusText(await sam.answer(task, "old ones"))).not.toContain("not valid JSON");
    await expect(sam.answer(await sam.send("ask-purge"), text)).rejects.toThrow("is not valid JSON");
  },
);

test("a default that differs each time runs with the value that was approved", async () => {
  const task = await sam.send("signed-off-random", {});
  const { id, input } = await requestOf(task);
  await cleo.approve(id);
  expect(artifactOf(await waitUntilSettled(sam, task), "got")).toEqual({ input });
});

test("a value that cannot be kept exactly takes a new approval if it has changed", async () => {
  const task = await sam.send("signed-off-priced", { n: 5 });
  const first = await requestOf(task);
  rate = 1000;
  await cleo.approve(first.id);
  const second = await requestOf(task);
  expect([first.input, second.input]).toEqual([{ prices: [5] }, { prices: [5000] }]);
  await cleo.approve(second.id);
  expect(artifactOf(await waitUntilSettled(sam, task), "got")).toEqual({ input: [5000] });
});

test("a request that no approver's client could fetch fails its own task, and leaves the list readable", async () => {
  const task = await sam.send("signed-off-fields", { id: "a".repeat(60_000), other: 1 });
  expect([stateOf(task), statusText(task)]).toEqual(["FAILED", expect.stringContaining("too large to show")]);
  expect(await requestOf(task)).toBeUndefined();
});
