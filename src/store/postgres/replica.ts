/** This process's place among the replicas: its lease, which a thread keeps, and the notices between them. */
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { Kysely } from "kysely";
import type { Logger } from "pino";
import { newId } from "../../core/id.js";
import { packageFile } from "../../core/manifest.js";
import type { Replica, ReplicaListener } from "../driver.js";
import { read } from "../fault.js";
import { readFirstKeyId } from "../migrations.js";
import type { Tables } from "../schema.js";
import { Absences } from "./absences.js";
import type { LeaseReport, LeaseSettings } from "./lease-thread.js";
import { openNotices } from "./notices.js";
import type { Watchdog } from "./watchdog.js";

const aliveMs = 500;

export interface ReplicaParts {
  readonly url: string;
  readonly db: Kysely<Tables>;
  readonly watchdog: Watchdog;
  readonly listener: ReplicaListener;
  readonly blockedSeconds: number;
  readonly log: Logger;
}

export async function joinReplicas({
  url,
  db,
  watchdog,
  listener,
  blockedSeconds,
  log,
}: ReplicaParts): Promise<Replica> {
  const worker = newId();
  const keyId = (await readFirstKeyId(db)) as string;
  const notices = await openNotices(() => watchdog.createSession(), keyId, listener);
  const workerData: LeaseSettings = { url, worker, blockedSeconds };
  // An error in the thread is left unhandled: a replica that cannot keep its lease should end.
  const thread = new Worker(packageFile("dist/store/postgres/lease-thread.js"), { workerData, execArgv: [] });
  const exited = new Promise((resolve) => thread.once("exit", resolve));
  const alive = setInterval(() => thread.postMessage("alive"), aliveMs).unref();
  const leave = async (): Promise<void> => {
    clearInterval(alive);
    thread.postMessage("leave");
    await Promise.all([exited, notices.close()]);
  };

  const [first] = (await once(thread, "message").catch((error) => [{ error: String(error) }])) as [LeaseReport];
  if (!("slot" in first)) {
    await leave();
    throw new Error("error" in first ? first.error : "The lease could not be taken");
  }
  let { slot } = first;
  const absences = new Absences();
  thread.on("message", (report: LeaseReport) => {
    if ("evicted" in report) {
      for (const each of report.evicted) absences.evicted(each);
      return;
    }
    if ("error" in report) return log.debug({ cause: report.error }, "The lease could not be renewed");
    if ("blocked" in report)
      return log.error("The event loop was blocked past limits.blockedSeconds, so the lease was given up");
    log.warn("This replica's lease ran out, and others may have taken its tasks; it joins again");
    slot = report.slot;
  });

  return {
    worker,
    get slot(): number {
      return slot;
    },
    async gone(workers): Promise<string[]> {
      const rows = await read(db.selectFrom("workers").select("id"));
      // This replica's own row may be missing for a moment, as after a failover.
      return absences.gone(workers, [worker, ...rows.map(({ id }) => id)]);
    },
    notify: notices.notify,
    leave,
  };
}
