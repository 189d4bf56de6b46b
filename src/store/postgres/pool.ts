import { Kysely, PostgresDialect, type PostgresPoolClient } from "kysely";
import pg from "pg";
import { ConnectionLost } from "../driver.js";
import { plainFault } from "../fault.js";
import type { Tables } from "../schema.js";
import type { Dialer } from "./dialer.js";
import { Session } from "./session.js";

export interface PoolSettings {
  readonly max?: number;
  /** Called with each session before it connects. */
  readonly onSession?: (session: Session) => void;
}

export function createPool(dialer: Dialer, { max, onSession }: PoolSettings = {}): pg.Pool {
  class Client extends Session {
    constructor() {
      super(dialer);
      onSession?.(this);
    }
  }
  const { hosts, connectMs } = dialer.address;
  // This limits the wait for a free connection too. The extra second lets the dialer fail first, and name the cause.
  const connectionTimeoutMillis = hosts.length * connectMs + 1000;
  const pool = new pg.Pool({ max, connectionTimeoutMillis, Client: Client as unknown as pg.PoolConfig["Client"] });
  return pool.on("error", () => {});
}

/** The pool's types know only pg's own client. */
export const asSession = (client: pg.PoolClient): Session & Pick<pg.PoolClient, "release"> =>
  client as unknown as Session & pg.PoolClient;

/** The server ended the session, was shutting down or is a standby; or the transaction lost a deadlock. */
const passingStates = /^(08|57P|25P03|25006|40P01)/;

/** Marks the errors after which the same work may well succeed on a new connection. */
function rethrow(error: unknown): never {
  if (error instanceof pg.DatabaseError && !passingStates.test(error.code ?? "")) throw error;
  const { message, code } = plainFault(error);
  throw Object.assign(new ConnectionLost(message), { code });
}

/** Drops a connection whose work failed. After a failover it may never answer again. */
export async function withSession<T>(pool: pg.Pool, work: (session: Session) => Promise<T>): Promise<T> {
  const session = await pool.connect().then(asSession, rethrow);
  try {
    const result = await work(session);
    session.release();
    return result;
  } catch (error) {
    session.release(true);
    return rethrow(error);
  }
}

/** The same for Kysely, which would keep such a connection. */
async function borrow(pool: pg.Pool): Promise<PostgresPoolClient> {
  const session = await pool.connect().then(asSession, rethrow);
  let failed = false;
  const query = (text: string, values: unknown[]): Promise<pg.QueryResult> =>
    session.query(text, values).catch((error) => {
      failed = true;
      return rethrow(error);
    });
  return { query: query as unknown as PostgresPoolClient["query"], release: () => session.release(failed) };
}

export function kyselyOver(pool: pg.Pool): Kysely<Tables> {
  const dialect = new PostgresDialect({ pool: { connect: () => borrow(pool), end: () => pool.end() } });
  return new Kysely<Tables>({ dialect });
}
