/** Deletes tasks with all their content. Retention and `warden erase` both do so through this file. */

import type { AuditRecord } from "../../core/audit-record.js";
import { messageKey, ownerKey, retryKey } from "../../core/owner.js";
import type { Query } from "../../store/driver.js";
import { type LoaderHost, loadTasks, shownDetail } from "../../task/loader.js";
import type { TaskRecord } from "../../task/record.js";

/** The batch is small because other writes wait for the transaction that deletes it. */
export const tasksAtOnce = 100;

export interface Deletion {
  /** Keeps the digests of the tasks' message ids, so that a resent message does not run again. */
  readonly leaveTombstones?: boolean;
  /** Committed together with the deletion. */
  readonly audit?: readonly AuditRecord[];
}

function messageKeysOf({ opened, owner, history, ignored }: TaskRecord): string[] {
  const key = ownerKey(owner);
  const sent = history.filter(({ role }) => role === "ROLE_USER").map(({ messageId }) => messageId);
  const keys = [...sent, ...ignored.keys()].map((messageId) => messageKey(key, messageId));
  return opened.retry ? [...keys, retryKey(opened.retry.of)] : keys;
}

/** The message keys are recomputed here, so that calls need not maintain an index from tasks to their messages. */
async function forgetMessages(host: LoaderHost, ids: readonly string[]): Promise<Query[]> {
  const { expiry } = host.store;
  const keys: string[] = [];
  const unread = new Set(ids);
  const wanted = ids.map((id) => ({ id }));
  for await (const record of loadTasks(host, wanted, shownDetail({ artifacts: false }))) {
    for (const key of messageKeysOf(record)) keys.push(key);
    if (!record.damaged) unread.delete(record.id);
  }
  return [...expiry.removeMessages(ids, keys), ...(unread.size > 0 ? [expiry.removeMessagesOf([...unread])] : [])];
}

/** Deletes up to `tasksAtOnce` tasks, which must have ended, in one transaction. `store.files.sweep` then removes their files' bytes. */
export async function deleteTasks(
  host: LoaderHost,
  ids: readonly string[],
  { leaveTombstones, audit }: Deletion = {},
): Promise<void> {
  const { store } = host;
  const messages = leaveTombstones ? [] : await forgetMessages(host, ids);
  await store.commit({ audit, queries: [...store.expiry.remove(ids, store.replica.slot), ...messages] });
}
