/** A read loads what it shows, compaction changes nothing that anyone sees, and a damaged log harms no other task. */
import { appendFileSync } from "node:fs";
import Database from "better-sqlite3";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { TaskReader } from "../../src/store/task-reader.js";
import { artifactOf, collect, message, stateOf, statusText } from "../support/caller.js";
import { expireTimer, fireTimers, moveDate } from "../support/clock.js";
import { waitUntilSettled } from "../support/durable.js";
import { newStore, query, storeKinds, usePostgres } from "../support/postgres.js";
import { startReceiver, wordFor } from "../support/receiver.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";
import { range, textOf } from "../support/troubled.js";

/** Each token is committed by itself, as when a model sends them slowly. */
async function* tokens(count: number, task) {
  for (const n of range(count)) {
    yield `${n} `;
    if (n % 4 === 0) await task.step(`after ${n}`, () => {}, { repeatable: true });
  }
}

const agent = agentOf(
  skill("tokens", async (count, task) => {
    await task.artifact("text", tokens(Number(count), task));
    await task.artifact("answer", await task.ask("more", { prompt: "More?" }));
  }),
  skill("plain", async (count, task) => {
    await task.artifact(
      "text",
      (async function* () {
        for (const n of range(Number(count))) yield await new Promise((resolve) => setTimeout(resolve, 1, `${n} `));
      })(),
    );
    await task.artifact("answer", await task.ask("more", { prompt: "More?" }));
  }),
  skill("hoard", async (_text, task) => {
    const sizes = await Promise.all(range(4).map((n) => task.step(`step ${n}`, () => "x".repeat(500_000))));
    for (const n of range(20)) await task.ask(`turn ${n}`, { prompt: "More?" });
    await task.artifact("size", sizes.join("").length);
  }),
  skill("recall", async (_text, task) => task.artifact("count", (await task.context()).length)),
  skill("three", async (_text, task) => {
    for (const n of range(3)) await task.step(`step ${n}`, () => n);
    await task.ask("more", { prompt: "More?" });
  }),
);
const postgres = await usePostgres();
const receiver = await startReceiver();
const world = await createWorld();

const sweepMs = 500;
const retentionMs = 60_000;

/** Counts the rows and bytes of events that the server reads. */
function watchReads() {
  const read = { rows: 0, bytes: 0 };
  const count = (rows) => {
    read.rows += rows.length;
    for (const { body } of rows) read.bytes += body?.length ?? 0;
    return rows;
  };
  const { rowsOf, rowsAfter } = TaskReader.prototype;
  const spies = [
    vi.spyOn(TaskReader.prototype, "rowsOf").mockImplementation(function (this: TaskReader, ...args) {
      return rowsOf.apply(this, args).then(count);
    }),
    vi.spyOn(TaskReader.prototype, "rowsAfter").mockImplementation(async function* (this: TaskReader, ...args) {
      for await (const page of rowsAfter.apply(this, args)) yield { ...page, rows: count(page.rows) };
    }),
  ];
  onTestFinished(() => void spies.map((spy) => spy.mockRestore()));
  return read;
}

describe.each(storeKinds)("on %s", (kind) => {
  async function start(config = {}) {
    const store = await newStore(kind, postgres);
    // A receiver that a test holds up must not run into the time limit, or it would get an event twice.
    const limits = { webhookSeconds: 120 };
    const site = world.site({ config: { store, push: { allow: [receiver.origin] }, limits, ...config } });
    const server = await site.serve(agent);
    onTestFinished(() => server.close());
    async function sql(text: string): Promise<any[]> {
      if (kind === "postgres") return query(store, text);
      const db = new Database(store.slice("sqlite:".length));
      const statement = db.prepare(text);
      const rows = statement.reader ? statement.all() : [statement.run()];
      db.close();
      return rows;
    }
    const compacted = () => expect.poll(() => sql("select id from tasks where to_compact = 1")).toEqual([]);
    return { site, server, sql, compacted, sam: await server.as("sam") };
  }

  test("a streamed answer is compacted under a stream and a webhook that is behind, and both get every token", async () => {
    const { sam, sql, compacted } = await start();
    const path = `/compacted-${kind}`;
    let release = () => {};
    const released = new Promise<number>((resolve) => {
      release = () => resolve(200);
    });
    receiver.answers.set(path, ({ body }) => (wordFor(body) === "9 " ? released : 200));
    const configuration = { taskPushNotificationConfig: { url: receiver.origin + path } };
    const task = await sam.request({ message: message("plain", "300"), configuration });
    await compacted();
    expect((await sql("select seq from events")).length).toBeLessThan(8);
    expect(await sam.get(task.id)).toEqual(task);
    expect(artifactOf(task, "text")).toBe(textOf(300));

    release();
    const answered = await collect(sam.stream(message(undefined, "yes", { taskId: task.id })));
    expect(answered.slice(1).map(wordFor)).toEqual(["yes", "COMPLETED"]);
    const story = ["WORKING", ...range(300).map((n) => `${n} `), "", "INPUT_REQUIRED", "WORKING", "yes", "COMPLETED"];
    await expect.poll(() => receiver.story(path)).toEqual(story);
    const numbers = receiver.at(path).map(({ headers }) => Number(headers["warden-sequence"]));
    expect(numbers).toEqual([...new Set(numbers)].sort((a, b) => a - b));
  });

  test("a compacted task with steps among its tokens replays, and reads in a few rows", async () => {
    const { sam, compacted } = await start();
    const task = await sam.send("tokens", "200");
    await compacted();
    const read = watchReads();
    expect(artifactOf(await sam.get(task.id), "text")).toBe(textOf(200));
    expect(read.rows).toBeLessThan(5);
    const done = await sam.answer(task, "yes");
    expect([artifactOf(done, "text"), artifactOf(done, "answer")]).toEqual([textOf(200), "yes"]);
  });

  test("no read loads a step's result, and a replay gets them all", async () => {
    const { sam, compacted } = await start();
    const task = await sam.send("hoard");
    await compacted();
    const read = watchReads();
    await Promise.all([sam.get(task.id), sam.list({ includeArtifacts: true })]);
    expect(artifactOf(await sam.send("recall", "x", { contextId: task.contextId }), "count")).toBe(1);
    expect(read.bytes).toBeLessThan(20_000);
    let last = task;
    for (const _ of range(20)) last = await sam.answer(task);
    expect(artifactOf(last, "size")).toBe(2_000_000);
  });

  test.each([
    ["its middle", "follows > 0 and seq < (select seq from tasks where id = task_id)", 1],
    ["its end", "seq = (select seq from tasks where id = task_id)", 1],
    ["its first event", "follows = 0", 0],
    ["every event", "seq > 0", 0],
  ])("a task that has lost %s breaks no list, sweep or retention", async (_what, lost, shown) => {
    const { site, server, sam, sql } = await start();
    const [damaged, orphan, sound] = [await sam.send("three"), await sam.send("three"), await sam.send("three")];
    await server.close();
    await sql(`delete from events where task_id in ('${damaged.id}', '${orphan.id}') and ${lost}`);
    await sql(`update tasks set worker = 'dead', wake_at = 1 where id = '${orphan.id}'`);

    const next = await site.serve(agent);
    const reader = await next.as("sam");
    await expireTimer(sweepMs);
    await expect.poll(() => sql("select id from tasks where worker is not null")).toEqual([]);
    const { tasks } = await reader.list();
    expect(tasks.map(stateOf).sort()).toEqual([...Array(2 * shown).fill("FAILED"), "INPUT_REQUIRED"]);
    expect((await reader.list()).totalSize).toBe(tasks.length);
    const read = await reader.get(damaged.id).then(statusText, ({ reason }) => reason);
    expect(read).toContain(shown ? "has lost a part of this task" : "TASK_NOT_FOUND");
    await expect(reader.answer(damaged)).rejects.toMatchObject({
      reason: shown ? "UNSUPPORTED_OPERATION" : "TASK_NOT_FOUND",
    });
    expect(stateOf(await waitUntilSettled(reader, await reader.answer(sound)))).toBe("COMPLETED");
    await next.close();

    appendFileSync(site.configFile, "retention: { days: 1 }\n");
    moveDate(2 * 86_400_000);
    const last = await site.serve(agent);
    const rowsAfterRetention = (table: string) => {
      fireTimers(retentionMs);
      return sql(`select 1 from ${table}`);
    };
    for (const table of ["tasks", "events", "messages"]) await expect.poll(() => rowsAfterRetention(table)).toEqual([]);
    await last.close();
  });
});
