/** Following the audit log, and deleting its old records. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import Database from "better-sqlite3";
import { describe, expect, onTestFinished, test } from "vitest";
import { newId } from "../../../src/core/id.js";
import { parseCursor } from "../../../src/store/audit/cursor.js";
import { AuditReader } from "../../../src/store/audit/reader.js";
import { openReadOnly } from "../../../src/store/location.js";
import { Store } from "../../../src/store/store.js";
import { collect } from "../../support/caller.js";
import { expireTimer, moveDate } from "../../support/clock.js";
import { wardenCommand } from "../../support/command.js";
import { operate } from "../../support/operator.js";
import { newStore, query, storeKinds, usePostgres } from "../../support/postgres.js";
import { createWorld } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";
import { keys, locationOf, openStore } from "../../support/store.js";
import { quietTelemetry } from "../../support/telemetry.js";

const [world, postgres] = await Promise.all([createWorld(), usePostgres()]);
const agent = agentOf(skill("echo", (text, task) => task.artifact("text", text)));
const day = 86_400_000;

const record = (daysOld = 0) =>
  ({
    id: newId(),
    time: new Date(Date.now() - daysOld * day).toISOString(),
    kind: "invoke",
    outcome: "allow",
  }) as const;
const idsOf = (records) => records.map(({ id }) => id);

function follow(site, ...args: string[]) {
  const child = spawn(process.execPath, [
    wardenCommand,
    "audit",
    "list",
    "--follow",
    "--config",
    site.configFile,
    ...args,
  ]);
  const records: any[] = [];
  createInterface(child.stdout).on("line", (line) => records.push(JSON.parse(line)));
  let warnings = "";
  child.stderr.on("data", (text) => {
    warnings += text;
  });
  const closed = once(child, "close");
  const stop = async () => {
    child.kill();
    return (await closed)[0];
  };
  onTestFinished(stop);
  return { records, stop, warnings: () => warnings, tasks: () => records.map(({ taskId }) => taskId) };
}

describe.each(storeKinds)("on %s", (kind) => {
  async function open() {
    const name = await newStore(kind, postgres);
    const store = await openStore(name);
    const reader = new AuditReader(await openReadOnly(locationOf(name)), keys);
    onTestFinished(() => reader.close());
    const gaps: string[] = [];
    return {
      name,
      store,
      reader,
      gaps,
      after: (cursor = "start") =>
        collect(reader.follow(parseCursor(cursor) as any, (gap) => gaps.push(gap)).catchUp()),
      sql: async (text: string) =>
        void (kind === "sqlite" ? new Database(name.slice(7)).exec(text).close() : await query(name, text)),
      async trim(days: number) {
        const plan = await store.auditTrimmer.plan(store.replica.slot, new Date(Date.now() - days * day));
        await store.commit({ queries: plan.queries });
        return plan;
      },
    };
  }

  test("the command feeds every record once, across its own restart and those of the server and the database, with no keys", async () => {
    const config = { store: await newStore(kind, postgres) };
    const [site, siem] = [world.site({ config }), world.site({ config })];
    const server = await site.serve(agent);
    const sam = await server.as("sam");
    const tasks = [await sam.send("echo")];
    const first = follow(siem);
    await expect.poll(first.tasks).toEqual(idsOf(tasks));
    tasks.push(await sam.send("echo"));
    await expect.poll(first.tasks).toEqual(idsOf(tasks));
    expect(await first.stop()).toBe(0);

    const missed = await sam.send("echo");
    const second = follow(siem, "--after", first.records.at(-1).cursor);
    await expect.poll(second.tasks).toEqual([missed.id]);
    await server.close();
    if (kind === "postgres") {
      await postgres.crash();
      await expect.poll(second.warnings).toContain("cannot be read");
      await postgres.start();
    }
    const later = await (await (await site.serve(agent)).as("sam")).send("echo");
    await expect.poll(second.tasks).toEqual([missed.id, later.id]);
  }, 90_000);

  test("a record that another writer commits late is not skipped, and every cursor continues exactly", async () => {
    const { name, store, after, gaps } = await open();
    const other = await Store.openBeside(locationOf(name), { keys, telemetry: quietTelemetry() });
    onTestFinished(() => other.close());
    const late = record();
    await store.commit({ audit: Array.from({ length: 2003 }, () => record()) });
    const early = await after();
    expect(early).toHaveLength(2003);
    const last = [record(), record()];
    await other.commit({ audit: [late, last[1]] });
    await store.commit({ audit: [last[0]] });
    const rest = await after(early.at(-1)?.cursor);
    expect(idsOf(rest)).toEqual(idsOf([late, ...last]));
    for (const [index, { cursor }] of rest.entries()) expect(await after(cursor)).toEqual(rest.slice(index + 1));
    expect(gaps).toEqual([]);
  });

  test("after a restore, the records that reuse lost numbers are read, and the loss is reported", async () => {
    const { name, store, after, gaps, sql } = await open();
    await store.commit({ audit: [record(), record(), record()] });
    const { cursor } = (await after())[2];
    await store.close();
    await sql("delete from audit where seq > 1");
    const fresh = [record(), record(), record()];
    await (await openStore(name)).commit({ audit: fresh });
    expect(idsOf(await after(cursor))).toEqual(idsOf(fresh));
    expect(gaps).toEqual([expect.stringContaining("no longer has record 3")]);
  });

  test("old records go behind a checkpoint, the rest verifies, and a chain that was emptied goes on", async () => {
    const { name, store, reader, after, gaps, trim } = await open();
    await store.commit({ audit: [record(9)] });
    const { heads } = await reader.verify();
    await store.commit({ audit: [record(9), record(8), record(1)] });
    const all = await after();
    expect((await trim(5)).records).toBe(3);
    expect(await reader.verify(heads)).toMatchObject({ records: 1, expired: 3, problems: [], expiredHeads: heads });
    expect([await after(), await after(all[2].cursor), gaps]).toEqual([[all[3]], [all[3]], []]);
    expect([await after(all[0].cursor), gaps]).toEqual([[all[3]], [expect.stringContaining("Records 2 to 3")]]);

    await trim(0.5);
    await store.commit({ audit: [record(1)] });
    await trim(0.5);
    await store.close();
    await (await openStore(name)).commit({ audit: [record()] });
    expect(await reader.verify()).toMatchObject({ records: 1, expired: 5, problems: [], heads: [{ seq: 6 }] });
  });

  test.each([
    [
      "a moved checkpoint",
      "delete from audit where seq = 2; update audit_checkpoints set seq = 2",
      "checkpoint at record 2 is forged",
      0,
    ],
    ["a removed checkpoint", "delete from audit_checkpoints", "records 1 to 1 were removed", 0],
    [
      "an edited record",
      "update audit set body = replace(body, 'allow', 'deny') where seq = 3",
      "record 3 was edited",
      1,
    ],
  ])("%s is found, and retention does not cover it up", async (_what, change, words, deleted) => {
    const { store, reader, sql, trim } = await open();
    await store.commit({ audit: [record(9), record(3), record(3), record(3)] });
    await trim(5);
    await sql(change);
    expect(await trim(1)).toMatchObject({ records: deleted, problem: expect.stringContaining(words) });
    expect((await reader.verify()).problems[0]).toContain(words);
  });

  test.each([0, 1, 2])("a record %i that is slipped in behind the checkpoint is found, and kept", async (seq) => {
    const { store, reader, sql, trim } = await open();
    await store.commit({ audit: [record(9), record(9), record(3)] });
    await trim(5);
    await sql(`insert into audit select chain, ${seq}, id, task_id, body, mac from audit`);
    expect(await trim(1)).toMatchObject({ records: 0, problem: expect.stringContaining(`record ${seq}`) });
    expect((await reader.verify()).problems).toContainEqual(expect.stringContaining(`record ${seq}`));
  });
});

test("a server with retention.auditDays deletes old records, and keeps the tasks", async () => {
  const site = world.site({ config: { retention: { auditDays: 0.0005 } } });
  const sam = await (await site.serve(agent)).as("sam");
  const old = await sam.send("echo");
  moveDate(600_000);
  await expireTimer(43_200);
  await expect.poll(() => site.audit()).toEqual([]);
  expect(await sam.get(old.id)).toMatchObject({ id: old.id });
  expect(await operate(site, "audit", "verify")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Retention has deleted 1 older"),
  });
  expect(await operate(site, "audit", "list", "--after", old.id)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("`cursor` field"),
  });
});
