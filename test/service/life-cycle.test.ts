import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, bindings, collect, message, stateOf, statusData, statusText } from "../support/caller.js";
import { moveDate } from "../support/clock.js";
import { createWorld } from "../support/site.js";
import { agentOf, latches, skill } from "../support/skills.js";

const held = latches();
const runs: string[] = [];
const aborted: string[] = [];
const ranFor = (text: string) => runs.filter((each) => each === text).length;

const world = await createWorld();
const server = await world.site().serve(
  agentOf(
    skill("echo", (text, task) => {
      runs.push(text);
      return task.artifact("echo", text);
    }),
    skill("chat", undefined, { reply: (text) => `${text} #${runs.push(text) && ranFor(text)}` }),
    skill("slow", async (text, task) => {
      runs.push(text);
      task.signal.addEventListener("abort", () => aborted.push(text));
      await task.status("reading");
      await task.artifact(
        "story",
        (async function* () {
          yield "once ";
          await held.wait(text);
          yield "upon ";
          yield "a time";
        })(),
      );
      await task.step("after", () => runs.push(`after ${text}`));
    }),
    skill("count", (key, task) =>
      task.artifact(
        "numbers",
        (async function* () {
          for (let n = 0; n < 150; n++) {
            await new Promise((resolve) => setTimeout(resolve, 1));
            yield `${n},`;
          }
          await held.wait(key);
        })(),
      ),
    ),
    skill("book", (input, task) => task.artifact("booking", input), {
      input: z.object({ city: z.string(), stay: z.object({ from: z.string(), nights: z.number() }) }),
    }),
    skill("throw", () => {
      throw new Error("the password is swordfish");
    }),
    skill("decline", (_text, task) => task.reject("Not on Sundays")),
    skill("promise", (text, task) => text === "broken" && task.artifact("total", { sum: "many" }), {
      artifacts: { total: z.object({ sum: z.number() }) },
    }),
  ),
);

describe.each(bindings)("on %s", (binding) => {
  const as = (user = randomUUID()) => server.as(user, { binding });

  test("a blocking call returns the finished task, and GetTask the same", async () => {
    const sam = await as();
    const task = await sam.send("echo", "hi");
    expect(stateOf(task)).toBe("COMPLETED");
    expect(artifactOf(task, "echo")).toBe("hi");
    expect(task.history).toMatchObject([{ role: "ROLE_USER", taskId: task.id, contextId: task.contextId }]);
    expect(await sam.get(task.id)).toEqual(task);
    expect((await sam.get(task.id, { historyLength: 0 })).history).toBeUndefined();
  });

  test("a call that does not block returns a working task, which goes on", async () => {
    const [sam, key] = [await as(), randomUUID()];
    const task = await sam.start("slow", key);
    expect(stateOf(task)).toBe("WORKING");
    await expect(sam.answer(task)).rejects.toMatchObject({ reason: "UNSUPPORTED_OPERATION" });
    held.open(key);
    await expect.poll(async () => stateOf(await sam.get(task.id))).toBe("COMPLETED");
    await expect(sam.answer(task)).rejects.toMatchObject({ reason: "UNSUPPORTED_OPERATION" });
    await expect(collect(sam.subscribe(task.id))).rejects.toMatchObject({ reason: "UNSUPPORTED_OPERATION" });
    await expect(sam.cancel(task.id)).rejects.toMatchObject({ reason: "TASK_NOT_CANCELABLE" });
  });

  test("a stream gives the task, each chunk as it is written, and the end", async () => {
    const [sam, key] = [await as(), randomUUID()];
    const events: any[] = [];
    for await (const event of sam.stream(message("slow", key))) {
      events.push(event);
      if (event.artifactUpdate) held.open(key);
    }
    expect(stateOf(events[0].task)).toBe("WORKING");
    expect(statusText(events[1].statusUpdate)).toBe("reading");
    const chunks = events.flatMap((event) => event.artifactUpdate ?? []);
    expect(
      chunks.map(({ artifact, append = false, lastChunk = false }) => [artifact.parts[0].text, append, lastChunk]),
    ).toEqual([
      ["once ", false, false],
      ["upon ", true, false],
      ["a time", true, false],
      ["", true, true],
    ]);
    expect(stateOf(events.at(-1).statusUpdate)).toBe("COMPLETED");
  });

  test("a snapshot and the stream after it are exact, wherever the cut falls", async () => {
    const sam = await as();
    const key = randomUUID();
    const task = await sam.start("count", key);
    let subscribed = 0;
    // The delays only spread the cuts. The task does not end until every reader has its snapshot.
    const readers = [0, 5, 20, 40].map(async (delay) => {
      await new Promise((resolve) => setTimeout(resolve, delay));
      const stream = sam.subscribe(task.id);
      const first = (await stream.next()).value;
      if (++subscribed === 4) held.open(key);
      const rest = await collect(stream);
      return (
        (artifactOf(first.task, "numbers") ?? "") +
        rest.map((event) => event.artifactUpdate?.artifact.parts[0].text ?? "").join("")
      );
    });
    const whole = Array.from({ length: 150 }, (_, n) => `${n},`).join("");
    expect(await Promise.all(readers)).toEqual(Array(4).fill(whole));
  });

  test("a task goes on when its stream is dropped", async () => {
    const [sam, key] = [await as(), randomUUID()];
    const stream = sam.stream(message("slow", key));
    const { task } = (await stream.next()).value;
    await stream.return(undefined);
    held.open(key);
    await expect.poll(async () => artifactOf(await sam.get(task.id), "story")).toBe("once upon a time");
  });

  test("cancel aborts the signal, stops later steps, and marks what is partial", async () => {
    const [sam, key] = [await as(), randomUUID()];
    const task = await sam.start("slow", key);
    await expect.poll(async () => artifactOf(await sam.get(task.id), "story")).toBe("once ");
    const canceled = await sam.cancel(task.id);
    expect(stateOf(canceled)).toBe("CANCELED");
    expect(canceled.artifacts[0].metadata).toEqual({ partial: true });
    expect(aborted).toContain(key);
    held.open(key);
    expect(await sam.cancel(task.id)).toEqual(canceled);
    expect(await sam.get(task.id)).toEqual(canceled);
    expect(runs).not.toContain(`after ${key}`);
  });

  test("cancel against completion leaves one final state", async () => {
    const sam = await as();
    for (let round = 0; round < 15; round++) {
      const key = randomUUID();
      const task = await sam.start("slow", key);
      setTimeout(() => held.open(key), round % 5);
      const told = await sam
        .cancel(task.id)
        .then(stateOf, (error) => (error.reason === "TASK_NOT_CANCELABLE" ? "COMPLETED" : error));
      expect(stateOf(await sam.get(task.id))).toBe(told);
    }
  });

  test("missing input is named, and follow-ups are merged in", async () => {
    const sam = await as();
    const task = await sam.send("book", { stay: { from: "May" } });
    expect(stateOf(task)).toBe("INPUT_REQUIRED");
    expect(statusData(task).fields).toEqual(["city", "stay.nights"]);
    await expect(sam.answer(task, { city: 7 })).rejects.toMatchObject({ reason: "INVALID_ARGUMENT", fields: ["city"] });
    await expect(sam.answer(task, { city: "Oslo" }, { contextId: "other" })).rejects.toMatchObject({
      fields: ["message.contextId"],
    });
    expect(statusData(await sam.answer(task, { city: "Oslo" })).fields).toEqual(["stay.nights"]);
    const done = await sam.answer(task, { stay: { nights: 2 } });
    expect(artifactOf(done, "booking")).toEqual({ city: "Oslo", stay: { from: "May", nights: 2 } });
    expect(done.history.map(({ role }) => role[5])).toEqual([..."UAUAU"]);
    expect((await sam.get(task.id, { historyLength: 2 })).history).toEqual(done.history.slice(-2));
  });

  test("a stream ends when input is asked for; a subscription to the waiting task stays open", async () => {
    const sam = await as();
    const [{ task }, ...rest] = await collect(sam.stream(message("book", "a room, please")));
    expect([stateOf(task), rest]).toEqual(["INPUT_REQUIRED", []]);
    const stream = sam.subscribe(task.id);
    await stream.next();
    await sam.cancel(task.id);
    expect((await collect(stream)).map(({ statusUpdate }) => stateOf(statusUpdate))).toEqual(["CANCELED"]);
  });

  test("a reply is a message and leaves no task", async () => {
    const [sam, key] = [await as(), randomUUID()];
    const sent = message("chat", key, { contextId: "talk" });
    const reply = await sam.request({ message: sent });
    expect(reply).toMatchObject({ role: "ROLE_AGENT", contextId: "talk", parts: [{ text: `${key} #1` }] });
    expect(reply.taskId).toBeUndefined();
    expect(await collect(sam.stream(sent))).toEqual([{ message: reply }]);
    expect(await sam.list()).toMatchObject({ tasks: [], totalSize: 0 });
  });

  test("copies of a message run once, even when they arrive together", async () => {
    const [sam, key] = [await as(), randomUUID()];
    const sent = message("slow", key, { metadata: { skillId: "slow", a: 1, b: 2 } });
    const copies = Promise.all(Array.from({ length: 8 }, () => sam.request({ message: sent })));
    await expect.poll(() => ranFor(key)).toBe(1);
    held.open(key);
    const reordered = await sam.request({ message: { ...sent, metadata: { b: 2, a: 1, skillId: "slow" } } });
    for (const task of await copies) expect(task).toEqual(reordered);
    expect([stateOf(reordered), ranFor(key)]).toEqual(["COMPLETED", 1]);
    await expect(sam.send("slow", "other", { messageId: sent.messageId })).rejects.toMatchObject({
      reason: "ALREADY_EXISTS",
    });
    expect((await (await as()).request({ message: sent })).id).not.toBe(reordered.id);
  });

  test("a follow-up that is sent again gets the same task", async () => {
    const sam = await as();
    const task = await sam.send("book", { city: "Oslo" });
    const answer = () => sam.answer(task, { stay: { from: "May", nights: 1 } }, { messageId: "again" });
    const [one, two] = await Promise.all([answer(), answer()]);
    expect(stateOf(one)).toBe("COMPLETED");
    expect([two, await answer()]).toEqual([one, one]);
    await expect(sam.answer(task, { city: "Rome" }, { messageId: "again" })).rejects.toMatchObject({
      reason: "ALREADY_EXISTS",
    });
  });

  test("a skill that throws fails with an id, and its words go to the log alone", async () => {
    const task = await (await as()).send("throw");
    expect(stateOf(task)).toBe("FAILED");
    expect(JSON.stringify(task)).not.toContain("swordfish");
    expect(server.logs.find(({ errorId }) => errorId === statusData(task).errorId).err.message).toContain("swordfish");
  });

  test("a skill can decline", async () => {
    const task = await (await as()).send("decline");
    expect([stateOf(task), statusText(task)]).toEqual(["REJECTED", "Not on Sundays"]);
  });

  test.each(["missing", "broken"])("a promised artifact that is %s fails the task", async (how) => {
    const task = await (await as()).send("promise", how);
    expect([stateOf(task), task.artifacts]).toEqual(["FAILED", undefined]);
    expect(statusText(task)).toContain('"total"');
  });

  test.each([
    ["message.messageId", { messageId: "" }],
    ["message.contextId", { contextId: "a\u0000b" }],
    ["message.role", { role: "ROLE_AGENT" }],
    ["message.parts", { parts: [] }],
    ["message.parts[0]", { parts: [{ filename: "empty" }] }],
    ["message.parts", { parts: [{ data: JSON.parse(`${"[".repeat(31)}${"]".repeat(31)}`) }] }],
    ["message.metadata.skillId", { metadata: undefined }],
    ["stay.nights", { parts: [{ data: { stay: { nights: "two" } } }] }],
  ])("a bad %s is refused by name, and leaves no task", async (field, fields) => {
    const sam = await as();
    await expect(sam.send("book", {}, fields)).rejects.toMatchObject({ reason: "INVALID_ARGUMENT", fields: [field] });
    expect((await sam.list()).totalSize).toBe(0);
  });

  test("media types that the skill does not take or give are refused", async () => {
    const sam = await as();
    const refused = { reason: "CONTENT_TYPE_NOT_SUPPORTED" };
    await expect(sam.send("echo", [{ raw: "AAEC", mediaType: "image/png" }])).rejects.toMatchObject(refused);
    await expect(
      sam.request({ message: message("promise"), configuration: { acceptedOutputModes: ["image/*"] } }),
    ).rejects.toMatchObject(refused);
    expect(stateOf(await sam.send("echo", [{ text: "hi", mediaType: "Text/Plain; charset=utf-8" }]))).toBe("COMPLETED");
  });

  test("lists are newest first, paged, filtered and counted", async () => {
    const sam = await as();
    const ids: string[] = [];
    for (let n = 0; n < 5; n++) ids.unshift((await sam.send("echo", "x", { contextId: `c${n % 2}` })).id);
    moveDate(5);
    const waiting = await sam.send("book", {});
    const idsOf = async (filter) => {
      const { tasks, totalSize } = await sam.list(filter);
      expect(totalSize).toBe(tasks.length);
      return tasks.map(({ id }) => id);
    };
    expect(await idsOf({})).toEqual([waiting.id, ...ids]);
    expect(await idsOf({ status: "TASK_STATE_COMPLETED" })).toEqual(ids);
    expect(await idsOf({ contextId: "c1" })).toEqual([ids[1], ids[3]]);
    expect(await idsOf({ statusTimestampAfter: waiting.status.timestamp })).toEqual([waiting.id]);

    const first = await sam.list({ pageSize: 4 });
    const second = await sam.list({ pageSize: 4, pageToken: first.nextPageToken, includeArtifacts: true });
    expect([...first.tasks, ...second.tasks].map(({ id }) => id)).toEqual([waiting.id, ...ids]);
    expect([
      first.totalSize,
      second.nextPageToken,
      first.tasks[1].artifacts,
      artifactOf(second.tasks[0], "echo"),
    ]).toEqual([6, "", undefined, "x"]);
    for (const [field, value] of Object.entries({ pageSize: 101, pageToken: "nonsense", historyLength: -1 })) {
      await expect(sam.list({ [field]: value })).rejects.toMatchObject({ fields: [field] });
    }
  });
});
