import { closeSync, mkdirSync, openSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import Database from "better-sqlite3";
import {
  type DatabaseConnection,
  type Dialect,
  Kysely,
  SqliteAdapter,
  type SqliteDatabase,
  SqliteDriver,
  SqliteIntrospector,
  SqliteQueryCompiler,
} from "kysely";
import { newId } from "../../core/id.js";
import { packageFile } from "../../core/manifest.js";
import { repeat } from "../../core/time/repeat.js";
import type { Batch, Driver, Refusal } from "../driver.js";
import type { Tables } from "../schema.js";
import { batchWriter, bindStatements, type Reply, statementsOf } from "./batches.js";

/** How often a server's streams look for changes that an operator's command has made. */
const reviewMs = 2000;
const purgeAttempts = 20;

/**
 * Queues requests for the connection, so that only one at a time waits on Kysely's lock. That lock wakes all its
 * waiters at each release, which would make a burst of reads take quadratic time.
 */
class QueuedDriver extends SqliteDriver {
  #last: Promise<DatabaseConnection | undefined> = Promise.resolve(undefined);

  override acquireConnection(): Promise<DatabaseConnection> {
    const turn = this.#last.then(() => super.acquireConnection());
    this.#last = turn;
    return turn;
  }
}

function connect(db: Database.Database): Kysely<Tables> {
  const statements = statementsOf(db);
  const database: SqliteDatabase = {
    prepare: (sql) => statements.memo(sql),
    close: () => db.close(),
    get inTransaction(): boolean {
      return db.inTransaction;
    },
  };
  const dialect: Dialect = {
    createDriver: () => new QueuedDriver({ database }),
    createAdapter: () => new SqliteAdapter(),
    createQueryCompiler: () => new SqliteQueryCompiler(),
    createIntrospector: (kysely) => new SqliteIntrospector(kysely),
  };
  return new Kysely<Tables>({ dialect });
}

/** A connection that works beside a running server and changes nothing. */
export function readSqlite(file: string): Kysely<Tables> {
  return connect(new Database(file, { readonly: true, fileMustExist: true }));
}

export function openSqlite(file: string): Driver {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  createPrivately(file);
  const lock = lockOut(
    realpathSync(file),
    `Another server is using ${file}. SQLite serves one; replicas need PostgreSQL.`,
  );
  const database = new Database(file);
  try {
    database.pragma("journal_mode = WAL");
    database.pragma("synchronous = FULL");
  } catch (error) {
    database.close();
    lock.close();
    throw error;
  }
  return driverOf(database, startWriter(file), lock);
}

/** For an operator's command. It takes no lock of its own: SQLite's write lock orders its transactions with the server's. */
export function openSqliteBeside(file: string): Driver {
  const database = new Database(file, { fileMustExist: true, timeout: 30_000 });
  database.pragma("synchronous = FULL");
  database.pragma("secure_delete = ON");
  return { ...driverOf(database, writerIn(database)), purge: () => emptyWriteAheadLog(database) };
}

/** The log keeps old copies of the pages that a deletion has cleared. */
async function emptyWriteAheadLog(database: Database.Database): Promise<boolean> {
  // The server cannot write while this waits for readers, so each attempt is short.
  database.pragma("busy_timeout = 250");
  for (let attempt = 0; attempt < purgeAttempts; attempt++) {
    if (database.pragma("wal_checkpoint(TRUNCATE)", { simple: true }) === 0) return true;
    await sleep(250);
  }
  return false;
}

/** A store that ends with its process, for tests. With no disk to wait for, it needs no thread. */
export function openInMemory(): Driver {
  const database = new Database(":memory:");
  return driverOf(database, writerIn(database));
}

function writerIn(database: Database.Database): Pick<Driver, "commit" | "close"> {
  const write = batchWriter(database);
  return { commit: async (batch) => refusalOf(write(bindStatements(batch))), close: async () => {} };
}

function refusalOf(reply: Reply): Refusal | undefined {
  if (typeof reply === "object" && "error" in reply) throw new Error(reply.error);
  return reply;
}

function driverOf(
  database: Database.Database,
  writer: Pick<Driver, "commit" | "close">,
  lock?: Database.Database,
): Driver {
  const db = connect(database);
  const worker = newId();
  return {
    db,
    types: { key: "text", bytes: "blob", clustered: "without rowid" },
    exclusively: (work) => db.transaction().execute(work),
    commit: writer.commit,
    writeBulk: async ({ sql, parameters }) =>
      void (await writer.commit({ statements: [], queries: [{ sql, parameters }] })),
    responds: () => true,
    // The lock makes this the only replica, so every other worker is dead.
    join: async (listener) => ({
      worker,
      slot: 0,
      gone: async (workers) => workers.filter((each) => each !== worker),
      notify: () => {},
      leave: repeat(
        reviewMs,
        async () => listener.onNoticesLost(),
        () => {},
      ),
    }),
    async close(): Promise<void> {
      await writer.close();
      database.close();
      lock?.close();
    },
  };
}

/**
 * Creates the file with owner-only permissions. It never opens an existing file, because closing it would drop the
 * POSIX locks that this process holds on it.
 */
function createPrivately(file: string): void {
  try {
    closeSync(openSync(file, "wx", 0o600));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
}

/** Takes an exclusive lock on `<file>.lock`. The operating system releases the lock however the process ends. */
export function lockOut(file: string, whenTaken: string): Database.Database {
  const lock = new Database(`${file}.lock`, { timeout: 0 });
  try {
    lock.pragma("journal_mode = MEMORY");
    return lock.exec("begin exclusive");
  } catch (error) {
    lock.close();
    if ((error as { code?: string }).code !== "SQLITE_BUSY") throw error;
    throw new Error(whenTaken);
  }
}

function startWriter(file: string): Pick<Driver, "commit" | "close"> {
  // An error in the thread is left unhandled: a server that cannot ever write again should end.
  const thread = new Worker(packageFile("dist/store/sqlite/writer-thread.js"), { workerData: file, execArgv: [] });
  const waiting: ((reply: Reply) => void)[] = [];
  thread.on("message", (reply: Reply) => waiting.shift()?.(reply));
  return {
    commit: (batch: Batch) =>
      new Promise<Reply>((resolve) => {
        thread.postMessage(bindStatements(batch));
        waiting.push(resolve);
      }).then(refusalOf),
    close: () => new Promise((resolve) => thread.once("exit", () => resolve()).postMessage("close")),
  };
}
