/**
 * One connection to the database, direct or through a pooler. A pooler lends its sessions to other programs too, so there
 * nothing may outlast a transaction: each statement runs in one, which carries the store's settings.
 */
import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import type pg from "pg";
import type { Dialer, Link } from "./dialer.js";
import { applicationNameOf, applySettings, serverSettings } from "./settings.js";

/**
 * While a transaction lasts, its `application_name` has this mark of the store. That is the only proof that a session
 * belongs to this store, and not to another agent or another client of the pooler.
 */
export const storeMark = ({ schemaId }: Link): string => ` warden:${schemaId}:`;

/** It emits "error" and "end", and has the members of pg.Client that pg.Pool uses. */
export class Session extends EventEmitter {
  readonly #dialer: Dialer;
  readonly #closing = new AbortController();
  #link: Link | undefined;
  #transactionName = "";
  /** The statement that follows each `begin`. */
  #prelude = "";
  #inTransaction = false;

  constructor(dialer: Dialer) {
    super();
    this.#dialer = dialer;
    // A lost connection fails the query that is using it; the event itself would end the process.
    this.on("error", () => {});
  }

  async open(connectMs?: number): Promise<this> {
    const { address } = this.#dialer;
    const link = await this.#dialer.connect(this.#closing.signal, connectMs).catch((error) => {
      this.emit("end");
      throw error;
    });
    link.client.on("error", (error) => this.#lose("error", error)).on("end", () => this.#lose("end"));
    // PostgreSQL keeps 63 bytes of the name, and only ASCII.
    const name = applicationNameOf(address)
      .replace(/[^ -~]/g, "?")
      .slice(0, 30);
    this.#transactionName = `${name}${storeMark(link)}${randomBytes(6).toString("hex")}`;
    const settings = link.pooled ? serverSettings(address) : {};
    this.#prelude = applySettings({ ...settings, application_name: this.#transactionName });
    this.#link = link;
    return this;
  }

  #lose(event: "error" | "end", error?: Error): void {
    this.#closing.abort();
    this.emit(event, error);
  }

  get link(): Link {
    if (!this.#link) throw new Error("The connection to the database is not open");
    return this.#link;
  }

  /** Finds this connection's work in pg_stat_activity: its `sessionId` or, behind a pooler, its `application_name`. */
  get key(): string {
    return this.link.pooled ? this.#transactionName : this.link.session;
  }

  get bytesMoved(): number {
    const { bytesRead, bytesWritten, writableLength } = this.link.client.connection.stream as Socket;
    return bytesRead + bytesWritten - writableLength;
  }

  // biome-ignore lint/suspicious/noExplicitAny: as in pg, a row has any type unless the caller names one.
  async query<Row extends pg.QueryResultRow = any>(
    text: string,
    values: readonly unknown[] = [],
    options: { readonly rowMode?: "array"; readonly query_timeout?: number } = {},
  ): Promise<pg.QueryResult<Row>> {
    const { client, pooled } = this.link;
    const send = (statement: string): Promise<pg.QueryResult<Row>> =>
      client.query({ ...options, text: statement, values: values as unknown[] });
    if (/^(begin|start transaction)\b/.test(text)) {
      this.#inTransaction = true;
      return send(`${text}; ${this.#prelude}`);
    }
    if (!pooled) return send(text);
    if (this.#inTransaction) {
      this.#inTransaction = text !== "commit" && text !== "rollback";
      return send(text);
    }
    // The three are sent together. If the statement fails, the commit rolls back.
    const [, result] = await Promise.all([
      client.query({ ...options, text: `begin isolation level read committed; ${this.#prelude}` }),
      send(text),
      client.query("commit"),
    ]);
    return result;
  }

  /** Drops the connection without a goodbye, which a silent one would never answer. */
  destroy(): void {
    this.#closing.abort();
    this.#link?.client.connection.stream.destroy();
  }

  async end(done?: () => void): Promise<void> {
    this.#closing.abort();
    await this.#link?.client.end();
    done?.();
  }

  connect(done: (error?: unknown) => void): void {
    this.open().then(() => done(), done);
  }

  isConnected(): boolean {
    return this.#link !== undefined;
  }

  /** pg.Pool keeps a released connection only if this is true. */
  get _queryable(): boolean {
    return !this.#closing.signal.aborted;
  }
}
