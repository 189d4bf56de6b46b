/** All that differs between SQLite and PostgreSQL. */
import type { Kysely } from "kysely";
import type { ChainHead } from "./audit/chain.js";
import type { Tables } from "./schema.js";

/** A statement over many rows: `head`, a tuple for each row, then `tail`. No two statements have the same `head`. */
export interface Rows {
  readonly head: string;
  readonly tail: string;
  /** The statement for a single row. It is needed where `head` and `tail` use syntax that only PostgreSQL has. */
  readonly single?: string;
  readonly rows: unknown[][];
  /**
   * Makes the statement guarded: if any row changes nothing, the transaction is rolled back. `columns` are the key's
   * columns, and `at` is the index in a row where the key begins.
   */
  readonly guard?: { readonly columns: readonly string[]; readonly at: number };
}

export interface Query {
  readonly sql: string;
  readonly parameters: readonly unknown[];
  /**
   * Names the row that the query locks, if other replicas may lock it too. Every replica runs its queries sorted by
   * this name, which prevents deadlocks.
   */
  readonly locks?: string;
}

/** One transaction: the statements in order, then the queries. A driver may run the guarded statements first. */
export interface Batch {
  readonly statements: readonly Rows[];
  readonly queries: readonly Query[];
  /** The record that this batch's audit records follow. A database that has failed over may not have it. */
  readonly auditHead?: ChainHead;
}

/** Why nothing was written: these rows of a guarded statement changed nothing, or the audit chain has another head. */
export type Refusal = { readonly statement: number; readonly rows: readonly number[] } | "audit head";

/** The connection failed, so it is not known whether a transaction went through. */
export class ConnectionLost extends Error {
  override readonly name: string = "ConnectionLost";
}

/** A notification from one replica to the others. It is only a wake-up: the tables are the source of truth. */
export interface ReplicaNotice {
  readonly kind: "changed" | "cancel";
  readonly taskId: string;
}

export interface ReplicaListener {
  onNotice(notice: ReplicaNotice): void;
  /** Called when notices may have been lost. */
  onNoticesLost(): Promise<void> | void;
  /**
   * Called when the database is reachable again after its connections were lost. After a failover it may be a different
   * server. If this rejects, it is called again.
   */
  onReconnected(): Promise<void>;
}

/** This process, as one of the replicas that share the store. */
export interface Replica {
  /** The worker id, which stays the same for the life of the process. */
  readonly worker: string;
  /** A small number that only one live replica holds at a time. */
  readonly slot: number;
  /** Returns those of `workers` that have died or left, so that their work may be taken over. */
  gone(workers: readonly string[]): Promise<string[]>;
  notify(notice: ReplicaNotice): void;
  leave(): Promise<void>;
}

export interface Driver {
  /** For reads. Writes go through `commit`. */
  readonly db: Kysely<Tables>;
  /**
   * The SQL for text that sorts by bytes, for binary data, for a table kept in key order and, if the database would
   * compress a column, for turning that off.
   */
  readonly types: {
    readonly key: string;
    readonly bytes: string;
    readonly clustered: string;
    readonly uncompressed?: string;
  };
  /** Runs `work` in a transaction while no other process does the same. */
  exclusively<T>(work: (db: Kysely<Tables>) => Promise<T>): Promise<T>;
  /** Resolves once the batch is on disk, or with the reason if nothing was written. */
  commit(batch: Batch): Promise<Refusal | undefined>;
  /** Runs a query on a file's blocks, apart from the group commit. The next `commit` makes it durable, at the latest. */
  writeBulk(query: Query): Promise<void>;
  /** Clears deleted content out of the database's files, where that can be done. Resolves with false if a reader prevented it. */
  purge?(): Promise<boolean>;
  /** False while the database has not answered for a second or more. */
  responds(): boolean;
  /** `blockedSeconds`: how long the lease is kept for a process whose event loop is blocked. */
  join(listener: ReplicaListener, blockedSeconds: number): Promise<Replica>;
  close(): Promise<void>;
}
