import { CompiledQuery, type Kysely, sql } from "kysely";
import type pg from "pg";
import type { Logger } from "pino";
import { slices } from "../../core/slices.js";
import type { ChainHead } from "../audit/chain.js";
import type { Batch, Driver, Refusal, Rows } from "../driver.js";
import type { Tables } from "../schema.js";
import { byCodeUnits } from "../write.js";
import { parseAddress } from "./address.js";
import { checkDatabase, createSchema, lockSpace, requirePrimary, schemaToCreate } from "./database.js";
import { Dialer } from "./dialer.js";
import { createPool, kyselyOver, withSession } from "./pool.js";
import { joinReplicas } from "./replica.js";
import { Session } from "./session.js";
import { Watchdog } from "./watchdog.js";

/** PostgreSQL takes 65,535 parameters in a statement. */
const rowsPerStatement = 2000;

/** Whatever the database's defaults: a commit waits for the disk, and for any synchronous standby. */
const begin = `begin isolation level read committed;
  select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') != 'remote_apply'`;

export function readPostgres(url: string): Kysely<Tables> {
  return kyselyOver(createPool(new Dialer(parseAddress(url))));
}

export async function openPostgres(url: string, log: Logger): Promise<Driver> {
  const dialer = new Dialer(parseAddress(url));
  const schemaId = await prepareDatabase(dialer, log);
  const watchdog = new Watchdog(dialer, log);
  // Commits have a connection of their own, so that they never queue behind reads.
  const [readers, writer] = [watchdog.createPool(), watchdog.createPool(1)];
  const db = kyselyOver(readers);
  const close = async (): Promise<void> => void (await Promise.all([readers.end(), writer.end(), watchdog.close()]));
  const exclusively: Driver["exclusively"] = (work) =>
    db
      .transaction()
      .setIsolationLevel("read committed")
      .execute(async (transaction) => {
        await sql`select pg_advisory_xact_lock(${lockSpace}, ${schemaId}::oid::integer)`.execute(transaction);
        return work(transaction);
      });
  watchdog.start();
  return {
    db,
    types: { key: 'text collate "C"', bytes: "bytea", clustered: "", uncompressed: "set storage external" },
    exclusively,
    commit: (batch) => withSession(writer, (session) => commit(session, batch)),
    writeBulk: async (query) => void (await db.executeQuery(CompiledQuery.raw(query.sql, [...query.parameters]))),
    responds: () => watchdog.responds,
    join: (listener, blockedSeconds) => joinReplicas({ url, db, watchdog, listener, blockedSeconds, log }),
    close,
  };
}

/** Checks the database, and makes the store's schema if it is missing. Returns the schema's id. */
async function prepareDatabase(dialer: Dialer, log: Logger): Promise<number> {
  const session = await new Session(dialer).open();
  try {
    requirePrimary(session);
    const { fsync } = await checkDatabase(session);
    // Unlike synchronous_commit, no session can overrule it.
    if (!fsync) log.warn("PostgreSQL runs with fsync off: if its machine crashes, accepted work can be lost");
    return session.link.schemaId ?? (await createSchema(session, schemaToCreate(dialer.address)));
  } finally {
    await session.end();
  }
}

async function commit(session: Session, batch: Batch): Promise<Refusal | undefined> {
  await session.query(begin);
  const refusal = await write(session, batch);
  await session.query(refusal ? "rollback" : "commit");
  return refusal;
}

/**
 * Sends all the statements together, the guards first, since a busy process is slow to see each answer.
 * `begin` and `commit` go alone: a statement must not follow the one, nor the other a statement, that failed.
 */
async function write(session: Session, { statements, queries, auditHead }: Batch): Promise<Refusal | undefined> {
  const guards = statements.map((statement) =>
    statement.guard ? sendGuarded(session, statement, statement.guard) : [],
  );
  const checked = Promise.all([!auditHead || endsChain(session, auditHead), ...guards]);
  const rest = Promise.all([
    ...statements.flatMap((statement) => (statement.guard ? [] : send(session, statement))),
    ...queries.map((query) => session.query(query.sql, query.parameters)),
  ]);
  // After a guard has refused, the rest may well fail. The refusal is then the cause to report.
  await Promise.allSettled([checked, rest]);
  const [headHolds, ...unchanged] = await checked;
  for (const [statement, rows] of unchanged.entries()) if (rows.length > 0) return { statement, rows };
  if (!headHolds) return "audit head";
  try {
    await rest;
  } catch (error) {
    // Another transaction was adding to the chain at the same moment.
    if ((error as pg.DatabaseError).constraint === "audit_pkey") return "audit head";
    throw error;
  }
  return undefined;
}

async function endsChain(session: Session, { chain, seq, mac }: ChainHead): Promise<boolean> {
  // Retention may have replaced the chain's last record with a checkpoint.
  const { rows } = await session.query(
    `(select mac from audit where chain = $1 and seq >= $2 order by seq limit 2)
      union all select mac from audit_checkpoints where chain = $1 and seq >= $2`,
    [chain, seq],
  );
  return rows.length <= 1 && (rows[0]?.mac ?? "") === mac;
}

/** Returns the numbers of the rows that changed nothing. */
async function sendGuarded(
  session: Session,
  { head, tail, rows }: Rows,
  { columns, at }: NonNullable<Rows["guard"]>,
): Promise<number[]> {
  // Replicas take contested keys in one order, so that they cannot deadlock.
  const ordered = rows.toSorted((a, b) => byCodeUnits(String(a[at]), String(b[at])));
  const results = await Promise.all(send(session, { head, tail: `${tail} returning ${columns}`, rows: ordered }));
  const written = results.flatMap((result) => result.rows);
  if (written.length === rows.length) return [];
  const keys = new Set(written.map((key) => key.join()));
  return rows.flatMap((row, index) => (keys.has(row.slice(at, at + columns.length).join()) ? [] : [index]));
}

function send(session: Session, { head, tail, rows }: Rows): Promise<pg.QueryArrayResult>[] {
  return slices(rows, rowsPerStatement).map((some) => {
    const values: unknown[] = [];
    const tuples = some.map((row) => `(${row.map((value) => `$${values.push(value)}`)})`);
    return session.query(`${head} ${tuples} ${tail}`, values, { rowMode: "array" });
  });
}
