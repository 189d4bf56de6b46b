/**
 * The thread that keeps a replica's lease, on the database's clock. Skills cannot block it, so a busy process is not taken
 * for a dead one. The lease decides who recovers a task; the event log decides who may write.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, workerData } from "node:worker_threads";
import type pg from "pg";
import { messageOf } from "../../core/errors.js";
import { parseAddress } from "./address.js";
import { Dialer } from "./dialer.js";
import { Session, storeMark } from "./session.js";
import { leaseMs, databaseTime as now } from "./settings.js";

export interface LeaseSettings {
  readonly url: string;
  readonly worker: string;
  readonly blockedSeconds: number;
}

export type LeaseReport =
  | { readonly slot: number }
  | { readonly evicted: readonly string[] }
  | { readonly error: string }
  | { readonly blocked: true };

interface WorkerRow {
  readonly id: string;
  readonly slot: number;
  readonly lease_until: number;
}

const beatMs = 1000;
const answerMs = 2000;
/** A longer gap between this replica's renewals may have been an outage, in which nobody could renew. */
const outageMs = 2500;

const renew = `update workers set lease_until = ${now} + ${leaseMs} where id = $1 returning slot, lease_until`;
const join = `insert into workers (slot, id, lease_until)
  select min(free), $1, ${now} + ${leaseMs} from generate_series(0, (select count(*) from workers)::integer) as free
  where free not in (select slot from workers) on conflict do nothing returning slot, lease_until`;
/**
 * A replica that stops halfway through sending a statement keeps its locks, and no time-out applies to it. Only a
 * transaction of this store has its mark.
 */
const endStuckTransactions = `select pg_terminate_backend(pid) from pg_stat_activity
  where strpos(application_name, $1) > 0 and datname = current_database() and usename = session_user
    and backend_xid is not null and wait_event = 'ClientRead' and state_change < clock_timestamp() - interval '5 s'`;

const { url, worker, blockedSeconds } = workerData as LeaseSettings;
const report = (what: LeaseReport): void => parentPort?.postMessage(what);
const leaving = new AbortController();
const dialer = new Dialer(parseAddress(url));
let session: Session | undefined;
let slot: number | undefined;
/** On the database's clock: the last renewal, and the first of those that have followed each other without an outage. */
let renewedAt = 0;
let steadySince = 0;
/** Beats since the main thread last reported. Beats are counted instead of time, so a freeze of the whole process adds none. */
let unheard = 0;

/** Any failure drops the connection, since it may be one that has gone silent. */
async function query(text: string, values: unknown[] = []): Promise<WorkerRow[]> {
  try {
    session ??= await new Session(dialer).open(slot === undefined ? undefined : answerMs);
    return (await session.query<WorkerRow>(text, values, { query_timeout: answerMs })).rows;
  } catch (error) {
    // Where the database's default isolation is stricter, a statement that loses a race has to be sent again.
    if ((error as pg.DatabaseError).code === "40001") return query(text, values);
    session?.destroy();
    session = undefined;
    throw error;
  }
}

async function beat(): Promise<void> {
  let [lease] = await query(renew, [worker]);
  if (!lease) {
    // Replicas that join together may pick the same slot, and then all but one try again.
    while (!lease) [lease] = await query(join, [worker]);
    slot = undefined;
  }
  if (lease.slot !== slot) report({ slot: lease.slot });
  slot = lease.slot;
  const time = lease.lease_until - leaseMs;
  if (Math.abs(time - renewedAt) > outageMs) steadySince = time;
  renewedAt = time;
  if (session && time - steadySince >= outageMs) await query(endStuckTransactions, [storeMark(session.link)]);
  // After an outage the others get a whole lease to come back. The time is that of the renewal, and not of this statement,
  // which may itself be held up by the next outage.
  if (time - steadySince < leaseMs) return;
  const evicted = await query("delete from workers where lease_until < $1 returning id", [time]);
  if (evicted.length > 0) report({ evicted: evicted.map(({ id }) => id) });
}

parentPort?.on("message", (message: "alive" | "leave") => {
  unheard = 0;
  if (message === "leave") leaving.abort();
});

const maxUnheard = Math.ceil((blockedSeconds * 1000) / beatMs);
while (!leaving.signal.aborted) {
  if (unheard <= maxUnheard) await beat().catch((error) => report({ error: messageOf(error) }));
  if (++unheard === maxUnheard + 1) report({ blocked: true });
  await sleep(beatMs, undefined, leaving).catch(() => {});
}
// If the database is away, the lease runs out by itself.
await query("delete from workers where id = $1", [worker]).catch(() => {});
await session?.end();
parentPort?.close();
