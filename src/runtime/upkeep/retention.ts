/** Deletes the tasks that ended long enough ago. It runs only where the configuration asks for it. */

import { clock } from "../../core/clock.js";
import { messageKey, ownerKey } from "../../core/owner.js";
import { repeat } from "../../core/repeat.js";
import type { Position } from "../../store/task-reader.js";
import { loadTasks, shownDetail } from "../../task/loader.js";
import type { TaskRecord } from "../../task/record.js";
import type { Host } from "../host.js";

type Parts = Pick<Host, "store" | "telemetry">;

/** The batch is small because other writes wait for the transaction that deletes it. */
const tasksAtOnce = 100;

function messageKeysOf({ owner, history, ignored }: TaskRecord): string[] {
  const key = ownerKey(owner);
  const sent = history.filter(({ role }) => role === "ROLE_USER").map(({ messageId }) => messageId);
  return [...sent, ...ignored.keys()].map((messageId) => messageKey(key, messageId));
}

async function remove(host: Parts, tasks: readonly Position[]): Promise<void> {
  const { store } = host;
  const ids = tasks.map(({ id }) => id);
  const keys: string[] = [];
  const unread = new Set(ids);
  // The message keys are recomputed here, so that calls need not maintain an index from tasks to their messages.
  for await (const record of loadTasks(host, tasks, shownDetail({ artifacts: false }))) {
    for (const key of messageKeysOf(record)) keys.push(key);
    if (!record.damaged) unread.delete(record.id);
  }
  const damaged = unread.size > 0 ? [store.expiry.removeMessagesOf([...unread])] : [];
  await store.commit({ queries: [...store.expiry.remove(ids, keys, store.replica.slot), ...damaged] });
}

/** Starts deleting expired tasks periodically, and returns the function that stops doing so. */
export function enforceRetention(host: Parts, days: number): () => Promise<void> {
  const { store, telemetry } = host;
  const keepMs = Math.round(days * 86_400_000);
  const stopped = new AbortController();
  const pass = async (): Promise<void> => {
    const before = new Date(clock.now() - keepMs);
    let deleted = 0;
    for (let after: string | undefined = ""; after !== undefined && !stopped.signal.aborted; ) {
      const tasks: Position[] = await store.expiry.find(before, after, tasksAtOnce);
      if (tasks.length > 0) await remove(host, tasks);
      deleted += tasks.length;
      after = tasks[tasksAtOnce - 1]?.id;
    }
    if (deleted === 0) return;
    telemetry.log.info({ deleted, before }, "Tasks past their retention were deleted");
    await store.files.sweep(stopped.signal);
  };
  const stop = repeat(Math.min(60_000, Math.max(500, keepMs)), pass, (error) =>
    telemetry.log.warn({ err: error }, "Tasks past their retention could not be deleted"),
  );
  return () => {
    stopped.abort();
    return stop();
  };
}
