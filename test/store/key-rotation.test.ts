import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { erase } from "../../src/operator/erase.js";
import { retireOldKeys } from "../../src/operator/retire-keys.js";
import { readConfig } from "../../src/server/config.js";
import { openAudit } from "../../src/server/open-audit.js";
import { link } from "../../src/store/audit/chain.js";
import { sealOf } from "../../src/store/audit/checkpoint.js";
import { KeyRotation } from "../../src/store/keys/key-rotation.js";
import { addKey, keyFile, readKeys } from "../../src/store/keys/keys.js";
import { readPostgres } from "../../src/store/postgres/driver.js";
import { createConsoleWorld } from "../support/console.js";
import { folder } from "../support/folder.js";
import { inProcess, operate } from "../support/operator.js";
import { hasPostgres, newStore, query, storeKinds, usePostgres } from "../support/postgres.js";
import { startReceiver, webhooksOf } from "../support/receiver.js";
import { agentOf, skill } from "../support/skills.js";

const postgres = await usePostgres();
const receiver = await startReceiver();
const world = await createConsoleWorld({ sam: {} });
const agent = agentOf(skill("ask", (_text, task) => task.ask("more", { prompt: "And?" })));

test("a running server changes keys, and the old key then opens and forges nothing", async () => {
  const site = world.site({ config: { console: world.settings(), push: { allow: [receiver.origin] } } });
  const config = readConfig(site.configFile);
  const server = await site.serve(agent);
  const [sam, browser] = [await server.as("sam"), world.visitor()];
  const trim = (time: Date) =>
    inProcess(site, async ({ store }) => {
      const plan = await store.auditTrimmer.plan(0, time);
      await store.commit({ queries: plan.queries });
      return plan;
    });
  const verify = async () => {
    const reader = await openAudit(config);
    return reader.verify().finally(() => reader.close());
  };
  await sam.send("ask");
  expect((await trim(new Date(Date.now() + 60_000))).records).toBe(1);
  const task = await sam.send("ask");
  await webhooksOf(sam).create({ taskId: task.id, url: `${receiver.origin}/hook` });
  await browser.signIn("sam");
  const [oldFile, old] = [readFileSync(keyFile(config.keys)), readKeys(config.keys).current];

  addKey(config.keys);
  await expect.poll(() => server.logs.map(({ msg }) => msg)).toContain("The store has a new key");
  expect((await browser.open("/tasks", { follow: false })).status).toBe(200);
  await sam.send("ask");
  expect((await verify()).problems).toEqual([]);
  expect((await operate(site, "keys", "store", "retire", "--json")).json).toEqual({ resealed: 2 });
  expect(readFileSync(keyFile(config.keys), "utf8")).not.toContain(oldFile.toString().trim());
  await expect.poll(async () => (await browser.open("/tasks", { follow: false })).status).toBe(303);
  await sam.answer(task, "more");
  await expect.poll(() => receiver.story("/hook")).toContain("COMPLETED");
  expect(await verify()).toMatchObject({ expired: 1, problems: [] });
  await server.close();

  const db = new Database(join(site.path, "data/warden.db"));
  const last: any = db.prepare("select * from audit where chain = 0 order by seq desc").get();
  const body = JSON.stringify({ id: "forged" });
  const forged = link(old.audit, last, body);
  db.prepare("insert into audit values (0, ?, 'forged', null, ?, ?)").run(forged.seq, body, forged.mac);
  expect((await verify()).problems).toEqual([`chain 0: record ${forged.seq} was edited or moved`]);
  db.prepare("delete from audit where id = 'forged'").run();
  expect(await trim(new Date(Date.now() + 60_000))).toMatchObject({ problem: undefined, records: last.seq - 1 });
  expect((await verify()).problems).toEqual([]);
  db.prepare("update audit_checkpoints set seal = ?").run(
    sealOf(old.audit, db.prepare("select * from audit_checkpoints").get() as any),
  );
  expect((await verify()).problems).toEqual([expect.stringContaining("is forged")]);
  db.close();

  writeFileSync(keyFile(config.keys), oldFile);
  await expect(site.serve(agent)).rejects.toThrow("does not hold this store's keys");
});

test.each(storeKinds)("a command that began before a rotation writes nothing with the old key, on %s", async (kind) => {
  const site = world.site({ config: { store: await newStore(kind, postgres) } });
  const { keys } = readConfig(site.configFile);
  const sam = await (await site.serve(agent)).as("sam");
  const task = await sam.send("ask");
  const eraseSam = (operator) => erase(operator, { user: "user:corp/sam" });
  await inProcess(site, async (early) => {
    addKey(keys);
    await inProcess(site, (operator) => retireOldKeys(operator, keys, 25_000));
    await expect(eraseSam(early)).rejects.toThrow("The store's key was changed");
  });
  expect((await inProcess(site, eraseSam)).tasks).toMatchObject([{ id: task.id }]);
  const reader = await openAudit(readConfig(site.configFile));
  expect((await reader.verify().finally(() => reader.close())).problems).toEqual([]);
});

test.skipIf(!hasPostgres)("a replica that starts after a rotation listens where the earlier ones do", async () => {
  const store = await postgres.database();
  const site = world.site({ config: { store } });
  const { keys } = readConfig(site.configFile);
  await site.serve(agent);
  addKey(keys);
  await inProcess(site, (operator) => retireOldKeys(operator, keys, 25_000));
  await site.serve(agent);
  const listens = "select query from pg_stat_activity where datname = current_database() and query like 'listen %'";
  const sharing = `select count(*) as replicas from (${listens}) as listens group by query`;
  await expect.poll(() => query(store, sharing)).toEqual([{ replicas: "2" }]);
});

test.skipIf(!hasPostgres)("a stalled replica holds a rotation up until it is evicted", async () => {
  const store = await postgres.database();
  const site = world.site({ config: { store } });
  await (await site.serve(agent)).close();
  await query(store, "insert into workers (slot, id, lease_until) values (7, 'stalled', 0)");
  const { keys: path } = readConfig(site.configFile);
  const { id } = addKey(path);
  const [db, keys] = [readPostgres(store), readKeys(path)];
  onTestFinished(() => db.destroy());
  const follow = () => new KeyRotation(db, keys, async () => {}).follow({ slot: 0, worker: "running" } as any);
  await follow();
  expect(keys.current.id).not.toBe(id);
  await query(store, "delete from workers");
  await follow();
  expect(keys.current.id).toBe(id);
});

test("the file is read as an editor saves it, and a damaged line is refused", () => {
  const [one, other] = ["a".repeat(64), "B".repeat(64)];
  const idsIn = (text: string) => readKeys(folder({ "store.key": text })).ids;
  expect(idsIn(`\ufeff${one} \r\n\r\n${other}\r\n`)).toEqual([...idsIn(one), ...idsIn(other)]);
  expect(() => idsIn(`${one}\n${other.slice(1)}`)).toThrow("must hold 64 hexadecimal digits");
});
