/** Checks that a database can hold a store, and finds or makes the schema for its tables. */
import pg from "pg";
import type { Address } from "./address.js";
import type { Session } from "./session.js";

/** The first half of every advisory lock that a store takes. */
export const lockSpace = 0x77617264;

/** Throws if the database cannot hold a store. Returns whether it writes commits to the disk. */
export async function checkDatabase(session: Session): Promise<{ fsync: boolean }> {
  const { rows } = await session.query(
    "select current_setting('server_encoding') as code, current_setting('fsync') as sync",
  );
  const [{ code, sync }] = rows;
  if (code !== "UTF8" && code !== "SQL_ASCII")
    throw new Error(`The database's encoding is ${code}, which cannot hold every name. Create it as UTF8.`);
  return { fsync: sync !== "off" };
}

export function requirePrimary({ link: { host, standby, readOnly } }: Session): void {
  if (readOnly) throw new Error(`${host.name}:${host.port} is ${standby ? "a standby, and so " : ""}read-only`);
}

/** The schema to make when the search path has none that exists: the first that the address names. */
export function schemaToCreate({ searchPath = "", user }: Address): string {
  const [, quoted, plain] = /^\s*(?:"((?:[^"]|"")+)"|([^\s,"]+))/.exec(searchPath) ?? [];
  const name = quoted?.replaceAll('""', '"') ?? plain?.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  if (!name) throw new Error("The user's search_path has no schema that it may use");
  return name === "$user" ? user : name;
}

/** Returns the schema's id. */
export async function createSchema(session: Session, name: string): Promise<number> {
  await session.query("begin isolation level read committed");
  // Without the lock, replicas that start together would both find the schema missing, and one would fail.
  await session.query(`select pg_advisory_xact_lock(${lockSpace}, 0)`);
  await session.query(`create schema if not exists ${pg.escapeIdentifier(name)}`);
  const { rows } = await session.query("select oid from pg_namespace where nspname = current_schema()");
  await session.query("commit");
  if (rows.length === 0) throw new Error(`The user has no right to use the schema "${name}"`);
  return rows[0].oid;
}
