/**
 * Notices connections that have gone silent, as they do after a failover or when a firewall forgets them. TCP would take
 * minutes. A time-out on each query would not do, because a query may rightly take long. So a connection of its own asks
 * the database twice a second which sessions are at work.
 */
import type { Socket } from "node:net";
import pg from "pg";
import type { Logger } from "pino";
import { patientTimeout, withTimeout } from "../../core/patient-timeout.js";
import { repeat } from "../../core/repeat.js";
import { createPool } from "./pool.js";
import { clientSettings } from "./settings.js";

const probeMs = 500;
const notReadyMs = 750;
const silentMs = 2000;
/** A connection that is in use and has moved no bytes for this many probes is asked about. */
const quietProbes = 4;

/** The session's process at the server. pg has it, but leaves it out of its types. */
const pidOf = (client: pg.Client): number => (client as pg.Client & { processID?: number }).processID ?? 0;

function bytesMovedBy({ connection }: pg.Client): number {
  const { bytesRead, bytesWritten, writableLength } = connection.stream as Socket;
  return bytesRead + bytesWritten - writableLength;
}

export class Watchdog {
  /** A pg.Client whose connections are watched. */
  readonly Client: new (
    settings?: pg.ClientConfig,
  ) => pg.Client;
  responds = true;
  readonly #url: string;
  readonly #log: Logger;
  readonly #clients = new Set<pg.Client>();
  /** Those that are in use, with how long each has been quiet. */
  readonly #inUse = new Map<pg.Client, { bytes: number; probes: number }>();
  /** The sessions of connections that were dropped. One that was in a transaction still holds its locks. */
  #abandoned: number[] = [];
  readonly #probe: pg.Pool;
  #stop: (() => Promise<void>) | undefined;

  constructor(url: string, log: Logger) {
    const clients = this.#clients;
    this.Client = class extends pg.Client {
      constructor(settings: pg.ClientConfig = clientSettings(url)) {
        super(settings);
        clients.add(this);
        this.once("end", () => clients.delete(this));
      }
    };
    this.#url = url;
    this.#log = log;
    this.#probe = createPool(url, { max: 1, Client: this.Client });
  }

  createPool(settings: pg.PoolConfig = {}): pg.Pool {
    return createPool(this.#url, { ...settings, Client: this.Client })
      .on("acquire", (client) => this.#inUse.set(client as pg.PoolClient & pg.Client, { bytes: -1, probes: 0 }))
      .on("release", (_error, client) => this.#inUse.delete(client as pg.PoolClient & pg.Client));
  }

  start(): void {
    const failed = (): void => {
      this.responds = false;
    };
    this.#stop = repeat(probeMs, () => this.#check(), failed);
  }

  async close(): Promise<void> {
    await this.#stop?.();
    await this.#probe.end();
  }

  async #check(): Promise<void> {
    const quiet = this.#quietClients();
    const cancel = patientTimeout(notReadyMs, () => {
      this.responds = false;
    });
    const working = await withTimeout(this.#ask(quiet.map(pidOf)), silentMs, () => undefined).finally(cancel);
    if (!working)
      return this.#drop([...this.#clients], "The database does not answer; every connection to it is made anew");
    // A session that has just finished its work is not at work either, so it is dropped only if it stays quiet.
    const idle = quiet.filter((client) => !working.includes(pidOf(client)));
    this.responds = idle.length === 0;
    const silent = idle.filter(
      (client) => (this.#inUse.get(client)?.probes ?? 0) > quietProbes && this.#isQuiet(client),
    );
    for (const client of quiet) {
      const use = this.#inUse.get(client);
      if (use && !idle.includes(client)) use.probes = quietProbes - 1;
    }
    if (silent.length === 0) return;
    // Whatever silenced these may have silenced the idle ones too, and each of those would cost a call as long again.
    const unused = [...this.#clients].filter((client) => !this.#inUse.has(client));
    this.#drop([...silent, ...unused], "A connection to the database has gone silent, and is made anew");
  }

  #isQuiet(client: pg.Client): boolean {
    return this.#inUse.get(client)?.bytes === bytesMovedBy(client);
  }

  #quietClients(): pg.Client[] {
    for (const [client, use] of this.#inUse) {
      use.probes = this.#isQuiet(client) ? use.probes + 1 : 0;
      use.bytes = bytesMovedBy(client);
    }
    return [...this.#inUse].filter(([, { probes }]) => probes >= quietProbes).map(([client]) => client);
  }

  /** Ends the abandoned sessions. Returns those of `pids` that are running a query, and are not waiting for this process. */
  async #ask(pids: readonly number[]): Promise<number[]> {
    const sessions =
      "from pg_stat_activity where pid = any($1) and application_name = current_setting('application_name')";
    const abandoned = this.#abandoned;
    if (abandoned.length > 0) {
      await this.#probe.query(`select pg_terminate_backend(pid) ${sessions} and pid != pg_backend_pid()`, [abandoned]);
      if (this.#abandoned === abandoned) this.#abandoned = [];
    }
    const atWork = `select pid ${sessions} and state = 'active' and wait_event_type is distinct from 'Client'`;
    const { rows } = await (pids.length > 0
      ? this.#probe.query(atWork, [pids])
      : this.#probe.query("select where false"));
    return rows.map(({ pid }) => pid);
  }

  #drop(clients: readonly pg.Client[], why: string): void {
    if (clients.some(pidOf)) this.#log.warn({ connections: clients.length }, why);
    this.#abandoned = [...this.#abandoned, ...clients.map(pidOf).filter(Boolean)];
    for (const { connection } of clients) connection.stream.destroy();
  }
}
