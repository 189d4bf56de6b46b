/**
 * Notices connections that have gone silent, as they do after a failover or when a firewall forgets them. TCP would take
 * minutes. A time-out on each query would not do, because a query may rightly take long. So a connection of its own asks
 * the database twice a second which sessions are at work.
 */
import type pg from "pg";
import type { Logger } from "pino";
import { patientTimeout, withTimeout } from "../../core/time/patient-timeout.js";
import { repeat } from "../../core/time/repeat.js";
import { type Dialer, sessionId } from "./dialer.js";
import { asSession, createPool, withSession } from "./pool.js";
import { Session } from "./session.js";

const probeMs = 500;
const notReadyMs = 750;
const silentMs = 2000;
/** A connection that is in use and has moved no bytes for this many probes is asked about. */
const quietProbes = 4;

const endSessions = `select pg_terminate_backend(pid) from pg_stat_activity where ${sessionId} = any($1)`;
const sessionsAtWork = `select key from pg_stat_activity, unnest($1::text[]) as key
  where key in (${sessionId}, application_name) and state = 'active' and wait_event_type is distinct from 'Client'`;

export class Watchdog {
  responds = true;
  readonly #dialer: Dialer;
  readonly #log: Logger;
  readonly #clients = new Set<Session>();
  /** Those that are in use, with how long each has been quiet. */
  readonly #inUse = new Map<Session, { bytes: number; probes: number }>();
  /** The sessions of connections that were dropped. One that was in a transaction still holds its locks. */
  #abandoned: string[] = [];
  readonly #probe: pg.Pool;
  #stop: (() => Promise<void>) | undefined;

  constructor(dialer: Dialer, log: Logger) {
    this.#dialer = dialer;
    this.#log = log;
    this.#probe = createPool(dialer, { max: 1, onSession: (client) => this.#watch(client) });
  }

  createSession(): Session {
    return this.#watch(new Session(this.#dialer));
  }

  createPool(max?: number): pg.Pool {
    return createPool(this.#dialer, { max, onSession: (client) => this.#watch(client) })
      .on("acquire", (client) => this.#inUse.set(asSession(client), { bytes: -1, probes: 0 }))
      .on("release", (_error, client) => this.#inUse.delete(asSession(client)));
  }

  #watch(client: Session): Session {
    this.#clients.add(client);
    return client.once("end", () => this.#clients.delete(client));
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
    const working = await withTimeout(this.#ask(quiet.map(({ key }) => key)), silentMs, () => undefined).finally(
      cancel,
    );
    if (!working)
      return this.#drop([...this.#clients], "The database does not answer; every connection to it is made anew");
    // A session that has just finished its work is not at work either, so it is dropped only if it stays quiet.
    const idle = quiet.filter((client) => !working.includes(client.key));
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

  #isQuiet(client: Session): boolean {
    return this.#inUse.get(client)?.bytes === client.bytesMoved;
  }

  #quietClients(): Session[] {
    for (const [client, use] of this.#inUse) {
      use.probes = this.#isQuiet(client) ? use.probes + 1 : 0;
      use.bytes = client.bytesMoved;
    }
    return [...this.#inUse].filter(([, { probes }]) => probes >= quietProbes).map(([client]) => client);
  }

  /** Ends the abandoned sessions. Returns those of `keys` that are running a query, and are not waiting for this process. */
  #ask(keys: readonly string[]): Promise<string[]> {
    return withSession(this.#probe, async (probe) => {
      const abandoned = this.#abandoned;
      if (abandoned.length > 0) {
        await probe.query(endSessions, [abandoned]);
        if (this.#abandoned === abandoned) this.#abandoned = [];
      }
      const { rows } = await (keys.length > 0
        ? probe.query(sessionsAtWork, [keys])
        : probe.query("select where false"));
      return rows.map(({ key }) => key);
    });
  }

  #drop(clients: readonly Session[], why: string): void {
    const open = clients.filter((client) => client.isConnected());
    if (open.length > 0) this.#log.warn({ connections: clients.length }, why);
    // A pooler may already have lent such a session to another program, so there the time-outs end a transaction instead.
    this.#abandoned = [...this.#abandoned, ...open.filter(({ link }) => !link.pooled).map(({ key }) => key)];
    for (const client of clients) client.destroy();
  }
}
