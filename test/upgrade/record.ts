/**
 * Records what a release stores, as the samples that upgrade.test.ts opens. A recorded sample never changes.
 *
 * To add a format: copy this folder into a built checkout of the release, rename this file to record.test.ts, run
 * `FORMAT=<number> npx vitest run test/upgrade/record`, and copy the new `format-<number>` folder back.
 */
import { mkdirSync, writeFileSync } from "node:fs";
import Database from "better-sqlite3";
import { afterAll, expect, test } from "vitest";
import { message, statusData } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { newStore, usePostgres } from "../support/postgres.js";
import { startReceiver, webhooksOf } from "../support/receiver.js";
import { startSdkAgent } from "../support/sdk-agent.js";
import { sampleFile, upgradeSite } from "./site.js";

const postgres = await usePostgres();
const world = await createChainWorld();
const receiver = await startReceiver();
const plain = await startSdkAgent();
afterAll(() => plain.close());

function dumpSqlite(file: string) {
  const db = new Database(file);
  const objects = db.prepare("select type, name, sql from sqlite_schema where sql is not null").all() as any[];
  const rowsOf = (table: string) => {
    const values = (db.pragma(`table_info(${table})`) as any[]).map(({ name }) => `quote(${name})`);
    const rows = db.prepare(`select ${values} from ${table}`).raw().all();
    return rows.map((row) => `insert into ${table} values (${row})`);
  };
  return objects.flatMap(({ type, name, sql }) => [sql, ...(type === "table" ? rowsOf(name) : [])]).join(";\n");
}

async function dumpPostgres(url: string) {
  const { stdout } = await postgres.run("pg_dump", "--inserts", "--no-owner", url);
  return stdout.replace(/^(--|\\|SET ).*\n/gm, "").replace(/\n+/g, "\n");
}

test.each(["sqlite", "postgres"])("record %s", async (kind) => {
  const store = await newStore(kind, postgres);
  const site = upgradeSite(world, { store, callee: plain.url, receiver: receiver.origin });
  const server = await site.spawn();
  const sam = await server.as("sam", { scope: "docs.confidential" });
  const cleo = await server.as("cleo", { groups: ["counsel"] });
  const greeting = message("greet", "Sam");
  const sent = {
    completed: await sam.send("read", { name: "plan", level: "confidential" }),
    missingInput: await sam.send("read", { name: "menu" }),
    needsScope: await (await server.as("sam")).send("read", { name: "plan", level: "confidential" }),
    needsApproval: await sam.send("read", { name: "merger", level: "restricted" }),
    asked: await sam.send("pay", "ann"),
    authorizing: await sam.answer(await sam.send("pay", "bob"), "lunch"),
    halfApproved: await sam.answer(await sam.send("pay", "large/cy"), "rent"),
    called: await sam.send("relay", "once"),
    calledAndAsked: await sam.send("relay", "twice"),
    crashed: await sam.start("slow", "dee"),
  };
  await cleo.approve(statusData(sent.halfApproved).approvals.find(({ role }) => role === "counsel").id);
  await webhooksOf(sam).create({ taskId: sent.asked.id, id: "hook", url: `${receiver.origin}/old` });
  await expect.poll(site.effects).toContain("dee waits");
  const tasks = Object.fromEntries(
    await Promise.all(Object.entries(sent).map(async ([name, { id }]) => [name, await sam.get(id)])),
  );
  const seen = { tasks, greeting, reply: await sam.request({ message: greeting }) };
  await server.stop("SIGKILL");

  const folder = `format-${process.env.FORMAT}`;
  const dump = kind === "sqlite" ? dumpSqlite(store.slice("sqlite:".length)) : await dumpPostgres(store);
  mkdirSync(sampleFile(folder), { recursive: true });
  writeFileSync(sampleFile(`${folder}/${kind}.sql`), `${dump}\n`);
  writeFileSync(sampleFile(`${folder}/${kind}.json`), `${JSON.stringify(seen)}\n`);
});
