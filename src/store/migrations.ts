import { type Kysely, sql } from "kysely";
import type { Driver } from "./driver.js";
import type { Tables } from "./schema.js";

/** Each entry takes the store to the next format. A released entry never changes. */
const migrations: readonly ((types: Driver["types"]) => string[])[] = [
  ({ key, bytes, clustered }) => [
    `create table tasks (id ${key} primary key, tenant ${key} not null, owner ${key} not null, skill ${key} not null,
       context_id ${key} not null, state integer not null, status_at bigint not null, seq integer not null,
       worker ${key}, wake_at bigint) ${clustered}`,
    // These two indexes leave out working tasks (state 2), because most tasks are in that state only for a moment.
    "create index tasks_by_owner on tasks (owner, state, status_at, id) where state != 2",
    "create index tasks_by_skill on tasks (tenant, skill, state, status_at, id) where state != 2",
    "create index tasks_by_context on tasks (context_id, owner)",
    "create index tasks_by_worker on tasks (worker) where worker is not null",
    "create index tasks_by_wake on tasks (wake_at) where wake_at is not null",
    `create table events (task_id ${key} not null, follows integer not null, seq integer not null,
       bulky integer not null, body ${bytes} not null, primary key (task_id, follows))`,
    `create table messages (id ${key} primary key, task_id ${key} not null) ${clustered}`,
    `create table counts (tenant ${key} not null, owner ${key} not null, skill ${key} not null, state integer not null,
       slot integer not null, n bigint not null, primary key (tenant, owner, skill, state, slot)) ${clustered}`,
    `create table approvals (id ${key} primary key, task_id ${key} not null, tenant ${key} not null,
       role ${key} not null, requester ${key} not null)`,
    "create index approvals_by_role on approvals (tenant, role, id)",
    "create index approvals_by_task on approvals (task_id)",
    `create table webhooks (task_id ${key} not null, registrant ${key} not null, id ${key} not null,
       receiver ${key} not null, registration ${bytes} not null, sent integer not null, open integer not null,
       worker ${key}, failures integer not null, failing_since bigint, retry_at bigint not null,
       primary key (task_id, registrant, id))`,
    "create index open_webhooks on webhooks (task_id) where open = 1",
    `create table audit (chain integer not null, seq bigint not null, id ${key} not null, task_id ${key},
       body text not null, mac text not null, primary key (chain, seq))`,
    "create index audit_by_id on audit (id)",
    "create index audit_by_task on audit (task_id) where task_id is not null",
    `create table workers (slot integer primary key, id ${key} not null, lease_until bigint not null)`,
  ],
  // Format 2 also adds kinds of entries that restrict a task's content. An older server would ignore them, so it must
  // not open the store.
  ({ key, bytes, clustered, uncompressed }) => [
    "alter table events add column writer integer not null default 0",
    "alter table events rename column bulky to kind",
    "alter table tasks add column writer integer not null default 0",
    "alter table tasks add column compacted integer not null default 0",
    // The default marks every task of format 1, without rewriting the table.
    "alter table tasks add column to_compact integer not null default 1",
    "create index tasks_to_compact on tasks (id) where to_compact = 1",
    `create table notifications (receiver ${key} not null, id ${key} not null, task_id ${key} not null,
       skill text not null, worker ${key}, failures integer not null, retry_at bigint not null,
       primary key (receiver, id))`,
    "create index notifications_by_time on notifications (receiver, retry_at, id)",
    "create index notifications_by_task on notifications (task_id)",
    `create table cancel_requests (task_id ${key} primary key)`,
    `create table audit_checkpoints (chain integer primary key, seq bigint not null, id text not null,
       mac text not null, seal text not null)`,
    `create table sessions (id ${key} primary key, expires_at bigint not null) ${clustered}`,
    `create table owners (owner ${key} primary key, person ${key} not null) ${clustered}`,
    "create index owners_by_person on owners (person)",
    `create table verdicts (person ${key} not null, id ${key} not null, approval_id ${key} not null,
       primary key (person, id)) ${clustered}`,
    "create index verdicts_by_request on verdicts (approval_id)",
    `create table token_counts (day integer not null, tenant ${key} not null, owner ${key} not null,
       slot integer not null, n bigint not null, primary key (day, tenant, owner, slot)) ${clustered}`,
    `create table files (id ${key} primary key, url text not null, owner ${key} not null, uploaded integer not null,
       media_type text not null, size bigint not null, sha256 text, place text not null, expires_at bigint)`,
    "create index files_by_owner on files (owner, expires_at, size)",
    "create index files_by_expiry on files (expires_at) where expires_at is not null",
    `create table task_files (task_id ${key} not null, file_id ${key} not null, primary key (task_id, file_id)) ${clustered}`,
    "create index task_files_by_file on task_files (file_id, task_id)",
    `create table file_blocks (file_id ${key} not null, n integer not null, body ${bytes} not null,
       primary key (file_id, n))`,
    `create table connections (person ${key} not null, name ${key} not null, tenant text not null,
       user_digest ${key} not null, terms text not null, tokens ${bytes} not null, version text not null,
       connected_at bigint not null, claim text, claimed_by text, claimed_until bigint not null,
       primary key (person, name))`,
    "create index connections_by_user on connections (user_digest)",
    `create table connection_waits (task_id ${key} not null, person ${key} not null, name ${key} not null,
       primary key (task_id, name)) ${clustered}`,
    ...(uncompressed ? [`alter table file_blocks alter column body ${uncompressed}`] : []),
  ],
];

async function readMeta(db: Kysely<Tables>, name: string): Promise<string | undefined> {
  return (await db.selectFrom("meta").select("value").where("name", "=", name).executeTakeFirst())?.value;
}

export async function readFormat(db: Kysely<Tables>): Promise<number> {
  return Number((await readMeta(db, "format")) ?? 0);
}

/** Returns the id of the key that the store is written with. */
export function readKeyId(db: Kysely<Tables>): Promise<string | undefined> {
  return readMeta(db, "keys");
}

/** The row of `meta` in which the first rotation keeps the id of the key that it replaces. */
export const firstKeyName = "first key";

/** Returns the id of the store's first key, which no rotation changes. */
export async function readFirstKeyId(db: Kysely<Tables>): Promise<string | undefined> {
  // In this order, a rotation between the two reads does no harm.
  const current = await readKeyId(db);
  return (await readMeta(db, firstKeyName)) ?? current;
}

/** Returns the store's format. Throws if a later release wrote the store, or if keys are given that are not its own. */
export async function checkStore(db: Kysely<Tables>, keyIds?: readonly string[]): Promise<number> {
  const format = await readFormat(db);
  if (format > migrations.length) {
    throw new Error(
      `The store has format ${format}, from a newer a2a-warden; this one reads up to ${migrations.length}.`,
    );
  }
  if (format > 0 && keyIds && !keyIds.includes((await readKeyId(db)) ?? "")) {
    throw new Error(
      "The `keys` folder does not hold this store's keys. Restore it, or share the other replicas' folder.",
    );
  }
  return format;
}

/** Like `checkStore`, for a command. A command never migrates, because servers of the earlier release may be running. */
export async function requireCurrentFormat(db: Kysely<Tables>, keyIds?: readonly string[]): Promise<void> {
  if ((await checkStore(db, keyIds)) < migrations.length)
    throw new Error("The store is from an earlier release. Start this release's server once, which migrates it.");
}

/** The agent that a store is opened for. */
export interface StoreOwner {
  readonly name: string;
  /** The name that it had before. `true` accepts any. */
  readonly renamedFrom?: string | true;
}

/**
 * Throws if the store belongs to another agent. Two agents on one store would recover each other's tasks and fail them,
 * because the skills would be unknown.
 */
export async function checkOwner(db: Kysely<Tables>, { name, renamedFrom }: StoreOwner): Promise<void> {
  const owner = (await readMeta(db, "agent")) ?? name;
  if (owner === name || owner === renamedFrom || renamedFrom === true) return;
  throw new Error(
    `The store belongs to the agent "${owner}". Give "${name}" a store of its own or, if it is the same agent, set renamedFrom: ${JSON.stringify(owner)}.`,
  );
}

/** Migrates the store to the current format, in one transaction and on one replica at a time. */
export function migrate(driver: Driver, keyIds: readonly string[], owner: StoreOwner): Promise<void> {
  return driver.exclusively(async (db) => {
    await sql`create table if not exists meta (name text primary key, value text not null)`.execute(db);
    const format = await checkStore(db, keyIds);
    await checkOwner(db, owner);
    for (const statement of migrations.slice(format).flatMap((migration) => migration(driver.types))) {
      await sql.raw(statement).execute(db);
    }
    // A store that has a key keeps it, because only a rotation may change it.
    await db
      .insertInto("meta")
      .values([
        { name: "format", value: String(migrations.length) },
        ...(format === 0 ? [{ name: "keys", value: keyIds.at(-1) as string }] : []),
        { name: "agent", value: owner.name },
      ])
      .onConflict((conflict) => conflict.column("name").doUpdateSet({ value: sql`excluded.value` }))
      .execute();
  });
}
