import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineAgent, defineSkill } from "../../../src/index.js";
import { artifactOf, collect, message, stateOf, statusData, statusText } from "../../support/caller.js";
import { createWorld } from "../../support/site.js";
import { agentOf, doc, skill } from "../../support/skills.js";

const world = await createWorld();
const scripts = new Map<string, (task) => unknown>();
const site = world.site();
const agent = agentOf(
  skill("script", (key, task) => scripts.get(key)?.(task), { inputModes: ["*/*"] }),
  skill("pdf-only", (_text, task) => task.artifact("a", "text"), { outputModes: ["application/pdf"] }),
  skill("items", (how, task) => task.artifact("items", pieces(1, how === "good" ? 2 : "two")), {
    artifacts: { items: z.array(z.number()) },
  }),
  skill("mutate", (input) => input.list.push(1), { input: z.object({ list: z.array(z.number()) }) }),
  skill("word", (word, task) => task.artifact("word", word), { input: z.string().min(3) }),
);
const server = await site.serve(agent);
const sam = await server.as("sam");

async function* pieces(...all: unknown[]) {
  yield* all;
}

/** Runs `script` as a skill. */
function play(script: (task) => unknown, caller = sam, parts: object[] = []) {
  const key = randomUUID();
  scripts.set(key, script);
  return caller.send("script", [{ text: key }, ...parts]);
}

test("a parked task replays across a restart, and nothing runs or is shown twice", async () => {
  const own = world.site();
  const first = await own.serve(agent);
  const effects: string[] = [];
  const parked = await play(
    async (task) => {
      await task.status("starting");
      const when = await task.step("when", () => effects.push("when") && { at: new Date(0) });
      const failed = await task
        .step("fails", () => effects.push("fails") && Promise.reject(Object.assign(new RangeError("no"), { code: 7 })))
        .catch((error) => error);
      await task.artifact("early", "first");
      const { law } = await task.ask("law", { prompt: "Which law?", schema: z.object({ law: z.string() }) });
      await task.status("finishing");
      await task.artifact("late", { when, law, failed: [failed.name, failed.message, failed.code] });
    },
    await first.as("sam"),
  );
  expect([statusText(parked), statusData(parked)]).toMatchObject(["Which law?", { question: "law", fields: ["law"] }]);
  await first.close();

  const owner = await (await own.serve(agent)).as("sam");
  const events = await collect(owner.stream(message(undefined, { law: "Oslo" }, { taskId: parked.id })));
  expect(
    events.slice(1, -1).map((event) => event.artifactUpdate?.artifact.name ?? statusText(event.statusUpdate)),
  ).toEqual(["finishing", "late"]);
  const done = await owner.get(parked.id);
  expect(artifactOf(done, "late")).toEqual({
    when: { at: "1970-01-01T00:00:00.000Z" },
    law: "Oslo",
    failed: ["RangeError", "no", 7],
  });
  expect([artifactOf(done, "early"), effects]).toEqual(["first", ["when", "fails"]]);
});

test("a step's result is JSON on the first run too", async () => {
  const task = await play(async (task) => task.artifact("type", typeof (await task.step("date", () => new Date()))));
  expect(artifactOf(task, "type")).toBe("string");
});

test("a step's start and its decision are stored before it runs", async () => {
  const task = await play((task) =>
    task.step("look", async ({ idempotencyKey }) =>
      task.artifact("seen", { idempotencyKey, audit: (await site.audit({ taskId: task.id })).length }),
    ),
  );
  expect(artifactOf(task, "seen")).toEqual({ idempotencyKey: expect.stringMatching(/^[\w-]{22}:look$/), audit: 1 });
});

test("parking waits for a step that is still running, and keeps its result", async () => {
  let runs = 0;
  const parked = await play(async (task) => {
    const slow = task.step("slow", async () => {
      await sleep(50);
      await task.artifact("inside", "written");
      return ++runs;
    });
    const [count, answer] = await Promise.all([slow, task.ask("q", { prompt: "?" })]);
    await task.artifact("out", `${count} ${answer}`);
  });
  expect([stateOf(parked), artifactOf(parked, "inside")]).toEqual(["INPUT_REQUIRED", "written"]);
  expect(artifactOf(await sam.answer(parked, "yes"), "out")).toBe("1 yes");
});

test("a catch cannot undo a park, and finally still runs", async () => {
  const seen: string[] = [];
  const task = await play(async (task) => {
    try {
      await task.ask("q", { prompt: "?" });
    } catch {
      await task.step("anyway", () => seen.push("step")).catch(() => {});
      await task.artifact("anyway", "x").catch(() => {});
    } finally {
      seen.push("finally");
    }
  });
  expect([stateOf(task), task.artifacts, seen]).toEqual(["INPUT_REQUIRED", undefined, ["finally"]]);
});

test("an answer of the wrong type is refused by name and forgotten; a partial one is added to", async () => {
  const schema = z.strictObject({ a: z.number(), b: z.number() });
  const task = await play(async (task) => task.artifact("out", await task.ask("q", { prompt: "?", schema })));
  await expect(sam.answer(task, { a: "one", extra: true })).rejects.toMatchObject({
    reason: "INVALID_ARGUMENT",
    fields: ["a", "data"],
  });
  await expect(sam.answer(task, [{ raw: "AA==" }])).rejects.toMatchObject({ reason: "CONTENT_TYPE_NOT_SUPPORTED" });
  expect(statusData(await sam.answer(task, { a: 1 })).fields).toEqual(["b"]);
  expect(artifactOf(await sam.answer(task, { b: 2 }), "out")).toEqual({ a: 1, b: 2 });
});

test("each question gets its own answer", async () => {
  let task = await play(async (task) => {
    const answers: string[] = [];
    for (const name of ["a", "b", "c"]) answers.push(await task.ask(name, { prompt: name }));
    await task.artifact("all", answers.join());
  });
  for (const answer of ["1", "2", "3"]) task = await sam.answer(task, answer);
  expect(artifactOf(task, "all")).toBe("1,2,3");
});

test("a repeatable step may wait for a proof, and then replaces what it had written", async () => {
  let runs = 0;
  const work = (task) => async () => {
    await task.artifact(`draft ${++runs}`, "x");
    await task.authorize(doc("a", "confidential")).catch(() => {});
  };
  const parked = await play((task) => task.step("work", work(task), { repeatable: true }));
  const done = await (await server.as("sam", { scope: "docs.confidential" })).answer(parked);
  expect([stateOf(done), done.artifacts.map(({ name }) => name)]).toEqual(["COMPLETED", ["draft 2"]]);
});

test("a task whose targets change after a step has run fails", async () => {
  let name = "a";
  const moving = skill(
    "moving",
    async (_text, task) => (await task.step("s", () => 1)) && task.ask("q", { prompt: "?" }),
    { targets: () => [doc(name)] },
  );
  const owner = await (await world.site().serve(agentOf(moving))).as("sam");
  const task = await owner.send(undefined);
  name = "b";
  expect(statusText(await owner.answer(task))).toContain("targets have changed");
});

test.each([
  [
    'step name "a" is used twice',
    (task) =>
      task
        .step("a", () => 1)
        .then(() => task.step("a", () => 2))
        .catch(() => {}),
  ],
  ['asked inside the step "a"', (task) => task.step("a", () => task.ask("q", { prompt: "?" }))],
  ['"a" had to wait, but is not repeatable', (task) => task.step("a", () => task.authorize(doc("a", "confidential")))],
  ["nested more than 30 levels", (task) => task.artifact("deep", JSON.parse(`${"[".repeat(40)}${"]".repeat(40)}`))],
  ["limits.taskBytes", (task) => task.artifact("big", "x".repeat(4_000_000))],
  ["limits.stepBytes", (task) => task.step("big", () => "x".repeat(5_000_000))],
])("misuse fails the task by name: %s", async (words, script) => {
  const task = await play(script);
  expect(stateOf(task)).toBe("FAILED");
  expect(statusText(task)).toContain(words);
});

test("files come in, and text, bytes, URLs and data go out", async () => {
  const task = await play(
    async (task) => {
      const [given, linked] = task.files;
      await task.artifact("bytes", given.bytes, { mediaType: given.mediaType, filename: given.filename });
      await task.artifact("link", new URL(linked.url));
      await task.artifact("streamed", pieces(Uint8Array.of(1), Uint8Array.of(2)));
      await task.artifact("text", "old");
      await task.artifact("text", "new");
    },
    sam,
    [{ raw: "AAEC", mediaType: "image/png", filename: "a.png" }, { url: "https://files.acme.test/a" }],
  );
  expect(task.artifacts.map(({ parts }) => parts)).toMatchObject([
    [{ raw: "AAEC", mediaType: "image/png", filename: "a.png" }],
    [{ url: "https://files.acme.test/a" }],
    [{ raw: "AQ==" }, { raw: "Ag==" }, { raw: "" }],
    [{ text: "new" }],
  ]);
});

test("output is held to the declared modes, and a streamed list to its schema", async () => {
  expect(statusText(await sam.send("pdf-only"))).toContain("not among the skill's outputModes");
  expect((await sam.send("items", "good")).artifacts[0].parts.map(({ data }) => data)).toEqual([1, 2]);
  expect(await sam.send("items", "bad")).toMatchObject({
    status: { state: "TASK_STATE_FAILED" },
    artifacts: [{ metadata: { partial: true } }],
  });
});

test("input is frozen, and a schema of text is given the text", async () => {
  expect(stateOf(await sam.send("mutate", { list: [] }))).toBe("FAILED");
  expect(artifactOf(await sam.send("word", "long"), "word")).toBe("long");
  await expect(sam.send("word", "no")).rejects.toMatchObject({ fields: ["text"] });
});

test("`route` picks the skill when the message names none, and gate 2 judges its pick", async () => {
  const routed = defineAgent({
    ...agentOf(
      skill("open", () => {}),
      skill("staff-only", () => {}),
    ),
    route: ({ messageId }) => messageId.split(":")[0],
  });
  const intern = await (await world.site().serve(routed)).as("ivy", { groups: ["interns"] });
  expect(stateOf(await intern.send(undefined, "x", { messageId: "open:1" }))).toBe("COMPLETED");
  expect(
    stateOf(await intern.send(undefined, "x", { messageId: "staff-only:1", metadata: { skill_id: "open" } })),
  ).toBe("COMPLETED");
  await expect(intern.send(undefined, "x", { messageId: "staff-only:2" })).rejects.toMatchObject({
    reason: "PERMISSION_DENIED",
  });
});

test.each([
  [{ targets: undefined }, "targets: is required"],
  [{ id: "a b" }, "id: must be"],
  [{ reply: () => "" }, "either `run` or `reply`"],
  [{ input: { type: "object" } }, "input: must be a Standard Schema"],
  [{ target: () => [] }, '"target"'],
])("a definition with %o is refused", (change, words) => {
  expect(() => defineSkill({ id: "a", description: "a", targets: () => [], run() {}, ...change } as any)).toThrow(
    words,
  );
});

test.each([
  ["text", z.string(), ["text/plain"]],
  ["an object", z.object({}), ["application/json"]],
  ["text or null", z.string().nullable(), ["text/plain", "application/json"]],
  ["text or an object", z.union([z.string(), z.object({})]), ["text/plain", "application/json"]],
])("the output modes follow an artifact that is %s", (_kind, out, modes) => {
  expect(skill("a", () => {}, { artifacts: { out } }).outputModes).toEqual(modes);
});

test("two skills cannot share an id", () => {
  expect(() =>
    agentOf(
      skill("a", () => {}),
      skill("a", () => {}),
    ),
  ).toThrow('two skills have the id "a"');
});
