/** What the store promises, on both drivers. */
import { readFileSync, statSync } from "node:fs";
import Database from "better-sqlite3";
import { CompiledQuery, type Kysely } from "kysely";
import { describe, expect, onTestFinished, test } from "vitest";
import { newId } from "../../src/core/id.js";
import { AuditReader } from "../../src/store/audit/reader.js";
import { Compaction } from "../../src/store/compaction.js";
import { Conflict } from "../../src/store/conflict.js";
import { Expiry } from "../../src/store/expiry.js";
import { openKeys } from "../../src/store/keys/keys.js";
import { openReadOnly } from "../../src/store/location.js";
import { WebhookTable } from "../../src/store/tables/webhook-table.js";
import { TaskLists } from "../../src/store/task-lists.js";
import { TaskReader } from "../../src/store/task-reader.js";
import { folder } from "../support/folder.js";
import { newStore, query, storeKinds, usePostgres } from "../support/postgres.js";
import { change, completed, entriesOf, inputRequired, keys, locationOf, openStore, working } from "../support/store.js";

const postgres = await usePostgres();
const sam = { tenant: "acme", owner: "sam", skills: [] };
const states = [working, completed, inputRequired];

async function beside(name: string) {
  const db = await openReadOnly(locationOf(name));
  onTestFinished(() => db.destroy());
  return db;
}

async function alter(name: string, text: string) {
  const location = locationOf(name);
  if (location.kind === "postgres") await query(name, text);
  else new Database(location.file).exec(text).close();
}

describe.each(storeKinds)("on %s", (kind) => {
  const fresh = () => newStore(kind, postgres);

  test("what is committed is there after a restart, and its audit chain goes on", async () => {
    const name = await fresh();
    const first = change(["a", "\u0000 é 😀"]);
    const before = await openStore(name);
    await before.commit(first);
    await before.close();
    const after = await openStore(name);
    await after.commit(change(["c"], { id: first.id, follows: 2, stateBefore: completed }));
    expect(await entriesOf(after, first.id)).toEqual(["a", "\u0000 é 😀", "c"]);
    expect(await new AuditReader(await beside(name), keys).verify()).toMatchObject({ records: 2, problems: [] });
  });

  test("of rival writes one wins, and the losers leave nothing and harm no bystander", async () => {
    const name = await fresh();
    const store = await openStore(name);
    const id = newId();
    const writes = [
      ...["a", "b", "c"].map((entry) => change([entry], { id, writer: entry.charCodeAt(0) })),
      ...["d", "e"].map((entry) => change([entry], { messageKey: "once" })),
      change(["f"]),
    ];
    const results = await Promise.all(writes.map((write) => store.commit(write).catch((error) => error)));
    expect(results.map((result) => result instanceof Conflict)).toEqual([false, true, true, false, true, false]);
    expect(await entriesOf(store, id)).toEqual(["a"]);
    expect(await entriesOf(store, writes[4].id)).toEqual([]);
    expect(await store.tasks.taskOfMessage("once")).toBe(writes[3].id);
    expect(await store.lists.total(sam, { states })).toBe(3);
    expect(await new AuditReader(await beside(name), keys).verify()).toMatchObject({ records: 3, problems: [] });
    expect(await Promise.all(writes.slice(0, 2).map(({ task }) => store.tasks.holds(id, task)))).toEqual([true, false]);
  });

  test("a write must follow the very event that ends the log", async () => {
    const store = await openStore(await fresh());
    const { id } = change([]);
    await store.commit(change(["a", "b"], { id }));
    const strays = [
      change(["after a gap"], { id, follows: 3 }),
      change(["after another writer's event of that number"], { id, follows: 2, followsWriter: 2 }),
      change(["to a task that is gone"], { follows: 2 }),
    ];
    for (const stray of strays) await expect(store.commit(stray)).rejects.toThrow(Conflict);
    await store.commit(change(["c"], { id, follows: 2 }));
    expect(await entriesOf(store, id)).toEqual(["a", "b", "c"]);
    expect(await entriesOf(store, strays[2].id)).toEqual([]);
  });

  test("a write that fails halfway leaves nothing, and the next one works", async () => {
    const name = await fresh();
    const store = await openStore(name);
    const broken = { sql: "insert into meta (name, value) values ('private words', null)", parameters: [] };
    const write = { ...change(["a"]), queries: [broken] };
    const error = await store.commit(write).catch((thrown) => thrown);
    expect(error).toMatchObject({ reason: "UNAVAILABLE" });
    expect(JSON.stringify([error, store.logs])).toContain("cannot be written");
    expect(JSON.stringify([error, store.logs])).not.toContain("private words");
    expect(await entriesOf(store, write.id)).toEqual([]);
    await store.commit(change(["b"]));
    expect(await new AuditReader(await beside(name), keys).verify()).toMatchObject({ records: 1, problems: [] });
  });

  test("events can be read from any point, across rows and pages", async () => {
    const store = await openStore(await fresh());
    const id = newId();
    for (let n = 0; n < 140; n += 2)
      await store.commit(change([`${n + 1}`, `${n + 2}`.padEnd(50_000)], { id, follows: n }));
    for (const after of [0, 1, 2, 11, 12, 139, 140]) {
      const seen = await entriesOf(store, id, { seq: after, writer: 1 });
      expect(seen.map(Number)).toEqual(Array.from({ length: 140 - after }, (_, n) => after + n + 1));
    }
  });

  test("pages and totals agree with a plain filter over all tasks", async () => {
    const store = await openStore(await fresh());
    const first = Array.from({ length: 120 }, (_, n) =>
      change(["a"], {
        tenant: n % 11 === 0 ? "other" : "acme",
        owner: n % 11 === 0 ? "olaf" : ["sam", "pat"][n % 2],
        skill: ["echo", "pay", "Echo"][n % 3],
        context_id: `c${n % 5}`,
        state: inputRequired,
        status_at: n % 7,
      }),
    );
    await Promise.all(first.map((write) => store.commit(write)));
    const moved = first.map(({ task: { row } }, n) =>
      change(["b"], { ...row, seq: 2, follows: 1, stateBefore: inputRequired, state: states[Math.floor(n / 2) % 3] }),
    );
    await Promise.all(moved.map((write) => store.commit(write)));
    const filters = [{ states }, { states: [working] }, { states, contextId: "c1" }, { states: [completed], since: 3 }];
    for (const skills of [[], ["echo", "pay"]] as string[][]) {
      for (const filter of filters as any[]) {
        const expected = moved
          .map(({ task }) => task.row)
          .filter((row) => row.owner === "sam" || (row.tenant === "acme" && skills.includes(row.skill)))
          .filter((row) => filter.states.includes(row.state) && row.status_at >= (filter.since ?? 0))
          .filter((row) => row.context_id === (filter.contextId ?? row.context_id))
          .sort((a, b) => b.status_at - a.status_at || (a.id < b.id ? 1 : -1));
        const listed: any[] = [];
        for (let page; page?.length !== 0; listed.push(...page))
          page = await store.lists.page({ ...sam, skills }, filter, listed.at(-1), 9);
        expect(expected.length).toBeGreaterThan(5);
        expect(listed.map(({ id }) => id)).toEqual(expected.map(({ id }) => id));
        expect(await store.lists.total({ ...sam, skills }, filter)).toBe(expected.length);
      }
    }
  });

  test("an overseer of hundreds of skills lists their tasks in order", async () => {
    const store = await openStore(await fresh());
    const skills = Array.from({ length: 300 }, (_, n) => `skill-${n}`);
    const writes = skills.map((skill, n) => change(["a"], { skill, owner: "pat", status_at: (n * 7) % 300 }));
    await Promise.all(writes.map((write) => store.commit(write)));
    const page = await store.lists.page({ ...sam, skills }, { states }, undefined, 4);
    expect(page.map(({ status_at }) => status_at)).toEqual([299, 298, 297, 296]);
    expect(await store.lists.total({ ...sam, skills }, { states, since: 100 })).toBe(200);
  });

  test("no list, sweep or delivery reads more as tasks pile up", async () => {
    const name = await fresh();
    const store = await openStore(name);
    await alter(
      name,
      `with recursive each(n) as (select 1 union all select n + 1 from each where n < 20000)
       insert into tasks (id, tenant, owner, skill, context_id, state, status_at, seq, to_compact)
       select 'z' || n, 'acme', case n % 2 when 0 then 'sam' else 'pat' end, 'echo', 'c' || n, 3, n, 1, 0 from each;
       insert into events (task_id, follows, seq, kind, body) select id, 0, 1, 0, '' from tasks;
       insert into webhooks select id, 'sam', 'a', 'r', '', 1, 0, null, 0, null, 0 from tasks;
       ${kind === "postgres" ? "analyze" : ""}`,
    );
    const plain = await beside(name);
    const asked: CompiledQuery[] = [];
    const db: Kysely<any> = plain.withPlugin({
      transformQuery({ node, queryId }) {
        pending.set(queryId, node);
        return node;
      },
      async transformResult({ result, queryId }) {
        asked.push(plain.getExecutor().compileQuery(pending.get(queryId), queryId));
        return result;
      },
    });
    const pending = new WeakMap<object, any>();
    const [lists, tasks, webhooks] = [new TaskLists(db), new TaskReader(db), new WebhookTable(db)];
    for (const scope of [sam, { ...sam, skills: ["echo"] }]) {
      for (const filter of [{ states }, { states, contextId: "c2" }, { states, since: 19_990 }]) {
        await lists.page(scope, filter, undefined, 50);
        await lists.page(scope, filter, { status_at: 19_995, id: "z5" }, 50);
        await lists.total(scope, filter);
      }
    }
    await Promise.all([tasks.workers(), tasks.runBy("w"), tasks.due(5, 100), tasks.earlier("sam", "c2", "zz", 10)]);
    await Promise.all([webhooks.scan("", 2000), webhooks.behind(["z1"]), entriesOf({ tasks } as any, "z1")]);
    await Promise.all([
      tasks.heads(["z1"], [0, 1]),
      tasks.rowsOf(["z1"], [0, 1]),
      new Compaction({ db } as any).due(100),
    ]);
    await new Expiry(db).find(new Date(), "", 100);
    await store.close();

    expect(asked.length).toBeGreaterThan(30);
    for (const { sql, parameters } of asked) {
      const explain = kind === "sqlite" ? "explain query plan" : "explain (analyze, format json)";
      const { rows } = await plain.executeQuery(CompiledQuery.raw(`${explain} ${sql}`, [...parameters]));
      const plan = JSON.stringify(rows);
      if (kind === "sqlite") {
        expect(plan, sql).not.toMatch(
          /SCAN (tasks|events|webhooks)(?! USING (COVERING )?INDEX (tasks_by_w|tasks_to_|open_))/,
        );
        expect(plan, sql).not.toMatch(/\((owner|tenant)=\?( AND skill=\?)?\)"(?<!counts.{0,40})/);
        if (sql.includes('"context_id" =')) expect(plan, sql).not.toMatch(/tasks_by_(owner|skill)/);
      } else {
        const touched = [...plan.matchAll(/"(?:Actual Rows|Rows Removed by Filter)":(\d+)/g)].map(([, n]) => Number(n));
        expect(Math.max(...touched), sql).toBeLessThan(500);
      }
    }
  });

  test.each([
    ["from a newer version", "update meta set value = '99' where name = 'format'", keys, /format 99, from a newer/],
    ["with other keys", "select 1", openKeys(folder()), /does not hold this store's keys/],
  ])("a store %s is refused untouched", async (_, text, withKeys, message) => {
    const name = await fresh();
    const store = await openStore(name);
    await store.commit(change(["a"]));
    await store.close();
    await alter(name, text);
    const location = locationOf(name);
    const content = async () =>
      location.kind === "sqlite"
        ? readFileSync(location.file, "base64")
        : (await postgres.run("pg_dump", name)).stdout.replace(/^\\(un)?restrict .*$/gm, "");
    const before = await content();
    await expect(openStore(name, { withKeys })).rejects.toThrow(message);
    expect((await content()) === before).toBe(true);
  });
});

test("a SQLite file is private, and serves one server at a time", async () => {
  const name = await newStore("sqlite", postgres);
  const first = await openStore(name);
  await expect(openStore(name)).rejects.toThrow(/Another server is using/);
  await first.commit(change(["a"]));
  for (const suffix of ["", "-wal"]) expect(statSync(name.slice(7) + suffix).mode & 0o077).toBe(0);
  await first.close();
  await openStore(name);
});
