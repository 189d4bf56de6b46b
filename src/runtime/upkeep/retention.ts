/** Deletes the tasks and the audit records that are old enough. It runs only where the configuration asks for it. */

import { clock } from "../../core/time/clock.js";
import { repeat } from "../../core/time/repeat.js";
import type { Position } from "../../store/task-reader.js";
import type { Host } from "../host.js";
import { deleteTasks, tasksAtOnce } from "./deletion.js";

type Parts = Pick<Host, "store" | "telemetry">;

export interface RetentionSettings {
  readonly days?: number;
  readonly auditDays?: number;
}

/** Deletes what is older than `before`, and yields the size of each batch. */
type Deleter = (host: Parts, before: Date, stopped: AbortSignal) => AsyncGenerator<number>;

async function* deleteOldTasks(host: Parts, before: Date, stopped: AbortSignal): AsyncGenerator<number> {
  let deleted = false;
  for (let after: string | undefined = ""; after !== undefined; ) {
    const tasks: Position[] = await host.store.expiry.find(before, after, tasksAtOnce);
    if (tasks.length > 0)
      await deleteTasks(
        host,
        tasks.map(({ id }) => id),
      );
    deleted ||= tasks.length > 0;
    yield tasks.length;
    after = tasks[tasksAtOnce - 1]?.id;
  }
  if (deleted) await host.store.files.sweep(stopped);
}

async function* deleteOldAuditRecords({ store, telemetry }: Parts, before: Date): AsyncGenerator<number> {
  for (const chain of await store.auditTrimmer.chains.numbers()) {
    for (;;) {
      const { records, queries, problem } = await store.auditTrimmer.plan(chain, before);
      if (records === 0) {
        if (problem)
          telemetry.log.error({ chain, problem }, "The audit log does not verify, so its old records are kept");
        break;
      }
      await store.commit({ queries });
      yield records;
    }
  }
}

function enforce(host: Parts, what: string, days: number, deleter: Deleter): () => Promise<void> {
  const { log } = host.telemetry;
  const keepMs = Math.round(days * 86_400_000);
  const stopped = new AbortController();
  const pass = async (): Promise<void> => {
    const before = new Date(Math.max(0, clock.now() - keepMs));
    let deleted = 0;
    for await (const batch of deleter(host, before, stopped.signal)) {
      deleted += batch;
      if (stopped.signal.aborted) break;
    }
    if (deleted > 0) log.info({ deleted, before }, `${what} past their retention were deleted`);
  };
  const stop = repeat(Math.min(60_000, Math.max(500, keepMs)), pass, (error) =>
    log.warn({ err: error }, `${what} past their retention could not be deleted`),
  );
  return () => {
    stopped.abort();
    return stop();
  };
}

/** Starts deleting periodically, and returns the function that stops doing so. */
export function enforceRetention(host: Parts, { days, auditDays }: RetentionSettings): () => Promise<void> {
  const stops = [
    days === undefined ? undefined : enforce(host, "Tasks", days, deleteOldTasks),
    auditDays === undefined ? undefined : enforce(host, "Audit records", auditDays, deleteOldAuditRecords),
  ];
  return async () => void (await Promise.all(stops.map((stop) => stop?.())));
}
