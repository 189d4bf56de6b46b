import { Kysely, PostgresDialect, type PostgresPoolClient } from "kysely";
import pg from "pg";
import { ConnectionLost } from "../driver.js";
import { plainFault } from "../fault.js";
import type { Tables } from "../schema.js";
import { clientSettings } from "./settings.js";

export function createPool(url: string, settings: pg.PoolConfig = {}): pg.Pool {
  const pool = new pg.Pool({ ...clientSettings(url), ...settings });
  // A lost connection fails the query that is using it; the event itself would end the process.
  return pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
}

/** The server ended the session, was shutting down or is a standby; or the transaction lost a deadlock. */
const passingStates = /^(08|57P|25P03|25006|40P01)/;

/** Marks the errors after which the same work may well succeed on a new connection. */
function rethrow(error: unknown): never {
  if (error instanceof pg.DatabaseError && !passingStates.test(error.code ?? "")) throw error;
  const { message, code } = plainFault(error);
  throw Object.assign(new ConnectionLost(message), { code });
}

/** Drops a connection whose work failed. After a failover it may never answer again. */
export async function withClient<T>(pool: pg.Pool, work: (client: pg.PoolClient) => Promise<T>): Promise<T> {
  const client = await pool.connect().catch(rethrow);
  try {
    const result = await work(client);
    client.release();
    return result;
  } catch (error) {
    client.release(true);
    return rethrow(error);
  }
}

/** The same for Kysely, which would keep such a connection. */
async function borrow(pool: pg.Pool): Promise<PostgresPoolClient> {
  const client = await pool.connect().catch(rethrow);
  let failed = false;
  const query = (text: string, values: unknown[]): Promise<pg.QueryResult> =>
    client.query(text, values).catch((error) => {
      failed = true;
      return rethrow(error);
    });
  return { query: query as unknown as PostgresPoolClient["query"], release: () => client.release(failed) };
}

export function kyselyOver(pool: pg.Pool): Kysely<Tables> {
  const dialect = new PostgresDialect({ pool: { connect: () => borrow(pool), end: () => pool.end() } });
  return new Kysely<Tables>({ dialect });
}
