/** A store shares its database with other agents, and its pooler with other programs, and disturbs neither. */
import { once } from "node:events";
import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Conflict } from "../../../src/store/conflict.js";
import { openKeys } from "../../../src/store/keys/keys.js";
import { Store } from "../../../src/store/store.js";
import { stateOf } from "../../support/caller.js";
import { folder } from "../../support/folder.js";
import { hasPgBouncer, startPgBouncer } from "../../support/pgbouncer.js";
import { hasPostgres, query, usePostgres } from "../../support/postgres.js";
import { startProxy } from "../../support/proxy.js";
import { createWorld } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";
import { change, entriesOf, openStore, working } from "../../support/store.js";

const postgres = await usePostgres();
const world = await createWorld();
const inSchema = (url: string, name: string) => `${url}?options=-csearch_path%3D${name}`;

async function clientOf(settings: string | pg.ClientConfig) {
  const client = new pg.Client(settings).on("error", () => {});
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

const routes = ["direct", ...(hasPgBouncer ? ["session", "transaction"] : [])];
async function databaseBy(route: string) {
  const direct = await postgres.database();
  const pool = { pool_mode: route, default_pool_size: route === "session" ? 60 : 4 };
  return { direct, url: route === "direct" ? direct : await startPgBouncer(direct, pool) };
}

describe.skipIf(!hasPostgres).each(routes)("connected by %s", (route) => {
  test("two agents serve from one database, each in a schema of its own", async () => {
    const { url, direct } = await databaseBy(route);
    const ids: string[] = [];
    const agents = await Promise.all(
      ["legal", "sales"].map(async (name) => {
        const site = world.site({ config: { store: inSchema(url, name) } });
        const server = await site.serve({ ...agentOf(skill("idle", () => {})), name });
        onTestFinished(server.close);
        return { site, sam: await server.as("sam") };
      }),
    );
    for (const { sam, site } of agents) {
      const task = await sam.send("idle");
      expect(stateOf(task)).toBe("COMPLETED");
      expect(await site.audit()).toMatchObject([{ taskId: task.id }]);
      ids.push(task.id);
    }
    await expect(agents[0].sam.get(ids[1])).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    const stored = await query(direct, "select l.id as legal, s.id as sales from legal.tasks l, sales.tasks s");
    expect(stored).toEqual([{ legal: ids[0], sales: ids[1] }]);
    expect(await query(direct, "select tablename from pg_tables where schemaname = 'public'")).toEqual([]);
  });

  test("replicas start together on a new schema, and follow each other's tasks", async () => {
    const { url, direct } = await databaseBy(route);
    const [runner, follower] = await Promise.all([url, direct].map((each) => openStore(inSchema(each, "legal"))));
    const [first, second] = [runner, follower].map(({ replica }) =>
      change(["a"], { state: working, worker: replica.worker }),
    );
    for (const [owner, other, { id, ...write }] of [
      [runner, follower, first],
      [follower, runner, second],
    ] as const) {
      const heard = new Set<string>();
      await owner.commit(write);
      other.feed.follow(id, { seq: 1, writer: 1 }, { receive: ([event]) => heard.add(`${event.value}`), broken() {} });
      await owner.commit(
        change(["b"], { id, follows: 1, state: working, stateBefore: working, worker: owner.replica.worker }),
      );
      await expect.poll(() => [...heard]).toEqual(["b"]);
    }
  });

  test("a cancel reaches another replica's run although every write of its own fails, and leaves no request", async () => {
    const { url, direct } = await databaseBy(route);
    const site = world.site({ config: { store: url } });
    let aborted: Promise<unknown> | undefined;
    const agent = agentOf(
      skill("wait", async (_text, task) => {
        aborted = once(task.signal, "abort");
        await aborted;
      }),
    );
    const { id } = await (await (await site.serve(agent)).as("sam")).start("wait");
    await expect.poll(() => aborted !== undefined).toBe(true);
    const sam = await (await site.serve(agent)).as("sam");
    const { commit } = Store.prototype;
    let asker: Store | undefined;
    const spy = vi.spyOn(Store.prototype, "commit").mockImplementation(async function (this: Store, write) {
      if (write.audit?.some(({ kind }) => kind === "cancel")) asker ??= this;
      if (this !== asker || !write.task) return commit.call(this, write);
      await aborted;
      throw new Conflict();
    });
    onTestFinished(() => spy.mockRestore());
    expect(stateOf(await sam.cancel(id))).toBe("CANCELED");
    expect(await query(direct, "select from cancel_requests")).toEqual([]);
  });
});

test.skipIf(!hasPostgres)("a user without a store's keys cannot find its channel, and so cancels nothing", async () => {
  const url = await postgres.database();
  await query(url, "create user neighbour password 'secret'");
  // The neighbour learns how channels are named from a store of its own, in a schema of the same name elsewhere.
  const elsewhere = await postgres.database();
  await openStore(inSchema(elsewhere, "legal"), { withKeys: openKeys(folder()) });
  const listening = "select query from pg_stat_activity where datname = current_database() and query like 'listen %'";
  const guess = (await query(elsewhere, listening))[0].query.split(" ")[1];

  const [runner, replica] = [await openStore(inSchema(url, "legal")), await openStore(inSchema(url, "legal"))];
  const cancelled: string[] = [];
  runner.onCancelRequest((taskId) => cancelled.push(taskId));
  const asNeighbour = Object.assign(new URL(url), { username: "neighbour", password: "secret" }).href;
  expect(await query(asNeighbour, listening)).toEqual([]);
  await query(asNeighbour, "select pg_notify($1, 'cancel forged')", [guess]);
  replica.replica.notify({ kind: "cancel", taskId: "real" });
  await expect.poll(() => cancelled).toContain("real");
  expect(cancelled).toEqual(["real"]);
});

describe.skipIf(!hasPgBouncer)("through PgBouncer", () => {
  const stateOfSession = `select pg_backend_pid() as pid, array(select pg_listening_channels()) as channels,
    (select count(*)::int from pg_locks where locktype = 'advisory') as locks,
    (select json_object_agg(name, setting) from pg_settings where source != 'default') as settings`;

  test.each(["session", "transaction"])(
    "in %s mode the pool's next clients find their sessions untouched",
    async (mode) => {
      const direct = await postgres.database();
      await query(direct, `alter database ${new URL(direct).pathname.slice(1)} set synchronous_commit = on`);
      // Nothing is reset between clients, so anything that the store left behind would show.
      const size = mode === "session" ? 20 : 1;
      const url = await startPgBouncer(direct, { pool_mode: mode, default_pool_size: size, server_reset_query: "" });
      const [{ pid: _, ...untouched }] = await query(url, stateOfSession);
      const store = await openStore(inSchema(url, "legal"));
      const first = change(["a"]);
      await store.commit(first);
      await store.commit(change(["b"], { id: first.id, follows: 1 }));
      expect(await entriesOf(store, first.id)).toEqual(["a", "b"]);
      await store.close();

      const sessions = await query(
        direct,
        "select pid from pg_stat_activity where datname = current_database() and backend_type = 'client backend' and pid != pg_backend_pid()",
      );
      const clients = await Promise.all(Array.from({ length: size }, () => clientOf(url)));
      const found = await Promise.all(clients.map(async (client) => (await client.query(stateOfSession)).rows[0]));
      expect(found).toEqual(expect.arrayContaining(sessions.map(({ pid }) => ({ pid, ...untouched }))));
    },
  );

  test("a commit outlasts a crash, and the store learns that the database behind the pooler is new", async () => {
    const url = await startPgBouncer(await postgres.database(), { pool_mode: "transaction", server_login_retry: 0.1 });
    const store = await openStore(url);
    let reconnected = false;
    store.onReconnect(async () => {
      reconnected = true;
    });
    const write = change(["a"]);
    await store.commit(write);
    await postgres.crash();
    await postgres.start();
    await expect.poll(() => entriesOf(store, write.id).catch(String)).toEqual(["a"]);
    await expect.poll(() => reconnected).toBe(true);
  });

  test("silent connections are replaced and a stuck transaction is ended, but no other program's or agent's", async () => {
    const direct = await postgres.database();
    const url = await startPgBouncer(direct, { pool_mode: "transaction" });
    const proxy = await startProxy(Number(new URL(url).port));
    onTestFinished(async () => void (await proxy.close()));
    const store = await openStore(Object.assign(new URL(url), { port: proxy.port }).href);
    const [{ oid }] = await query(direct, "select 'public'::regnamespace::oid");
    // The one with this store's mark begins last, so the others have been stuck for longer when it is ended.
    const stuck: pg.Client[] = [];
    for (const application_name of ["a2a-warden", `a2a-warden warden:${oid}0:1`, `a2a-warden warden:${oid}:1`]) {
      const client = await clientOf({ connectionString: url, application_name });
      await client.query("begin; select pg_current_xact_id()");
      stuck.push(client);
    }
    proxy.forget();
    const write = change(["a"]);
    await expect.poll(() => store.commit(write).then(() => "written", String)).toBe("written");
    const marked = () => query(direct, "select from pg_stat_activity where application_name like $1", [`%:${oid}:1`]);
    await expect.poll(marked, { timeout: 45_000, interval: 200 }).toEqual([]);
    for (const client of stuck.slice(0, 2)) expect(await client.query("commit")).toMatchObject({ command: "COMMIT" });
  }, 90_000);
});
