/** All that differs between SQLite and PostgreSQL. */
import type { Kysely } from "kysely";
import type { ChainHead } from "./audit/chain.js";
import type { Tables } from "./schema.js";

/** A statement over many rows: `head`, a tuple for each row, then `tail`. */
export interface Rows {
  readonly head: string;
  readonly tail: string;
  /** The same for one row, where `head` and `tail` are PostgreSQL's own. */
  readonly single?: string;
  readonly rows: unknown[][];
  /** The key's columns, and where it begins in a row. A row that changes nothing rolls everything back. */
  readonly guard?: { readonly columns: readonly string[]; readonly at: number };
}

export interface Query {
  readonly sql: string;
  readonly parameters: readonly unknown[];
  /** Names the row that it locks, if other replicas may lock it too. They all go in this order, so none deadlocks. */
  readonly locks?: string;
}

/** One transaction: the statements in order, of which the guarded ones come first, then the queries. */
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

/** What one replica tells the others. It only wakes them: the tables are the truth. */
export interface Notice {
  readonly kind: "changed" | "cancel";
  readonly taskId: string;
}

export interface ReplicaListener {
  heard(notice: Notice): void;
  /** Notices may have been lost. */
  doubt(): void;
  /** The database is back after its connections were lost, and may be another one now. If this rejects it is called again. */
  reconnected(): Promise<void>;
}

/** This process's place among those that share the store. */
export interface Replica {
  /** The same for as long as the process lives. */
  readonly worker: string;
  /** Small, and held by one live replica at a time. */
  readonly slot: number;
  /** The workers whose leases hold, this one included. */
  live(): Promise<string[]>;
  /** Returns those of `workers` that have died or left, so that their work may be taken over. */
  gone(workers: readonly string[]): Promise<string[]>;
  tell(notice: Notice): void;
  leave(): Promise<void>;
}

export interface Driver {
  /** For reads. Writes go through `commit`. */
  readonly db: Kysely<Tables>;
  /** The SQL for text that sorts by bytes, for binary data, and for a table kept in key order. */
  readonly types: { readonly key: string; readonly bytes: string; readonly clustered: string };
  /** Runs `work` in a transaction while no other process does the same. */
  exclusively<T>(work: (db: Kysely<Tables>) => Promise<T>): Promise<T>;
  /** Resolves once the batch is on disk, or with the reason if nothing was written. */
  commit(batch: Batch): Promise<Refusal | undefined>;
  /** False while the database has not answered for a second or more. */
  responds(): boolean;
  /** `blockedSeconds`: how long the lease is kept for a process whose event loop is blocked. */
  join(listener: ReplicaListener, blockedSeconds: number): Promise<Replica>;
  close(): Promise<void>;
}
