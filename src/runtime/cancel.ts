import type { Context } from "@opentelemetry/api";
import type { AuditRecord } from "../core/audit-record.js";
import { WardenError } from "../core/errors.js";
import { isTerminal, State, stateName } from "../protocol/states.js";
import { Conflict, retryOnConflict } from "../store/conflict.js";
import { changeState } from "../task/lifecycle.js";
import type { TaskRecord } from "../task/record.js";
import type { Runtime } from "./runtime.js";

/** Cancels a task on whichever replica runs it, even if its skill ignores the abort signal. */
export async function cancel(
  runtime: Runtime,
  taskId: string,
  audit: AuditRecord,
  cause: Context,
): Promise<TaskRecord> {
  const { store } = runtime.host;
  let audited = false;
  const attempt = (): Promise<TaskRecord> =>
    runtime.change(taskId, cause, async (log) => {
      const { record } = log;
      if (isTerminal(record.state)) {
        const reason = `The task is already ${stateName(record.state)}`;
        if (!audited) await store.commit({ audit: [{ ...audit, reason }] });
        if (record.state === State.canceled) return record;
        throw new WardenError("TASK_NOT_CANCELABLE", reason);
      }

      const run = runtime.runs.get(taskId);
      if (run) {
        run.cancel(audited ? undefined : audit);
        const settled = await run.outcome();
        if (settled?.state === State.canceled) return settled;
        throw new Conflict();
      }

      const runsElsewhere = record.state === State.working;
      if (runsElsewhere && !audited) {
        // A run that streams commits so often that this write could conflict on every attempt. So the replica that runs
        // the task is also asked to cancel it, and the audit record is stored first.
        await store.commit({ audit: [audit], queries: [store.cancelRequests.add(taskId)] });
        audited = true;
      }
      // The notice only saves time. A replica behind a pooler does not hear it, and finds the request at its next sweep.
      if (runsElsewhere) store.replica.notify({ kind: "cancel", taskId });
      if (!audited) log.audit(audit);
      changeState(log, State.canceled);
      await log.commit();
      return record;
    });

  const removeRequest = async (): Promise<void> => {
    // A request that is left behind does no harm, since its task has ended.
    if (audited) await store.commit({ queries: [store.cancelRequests.remove(taskId)] }).catch(() => {});
  };
  try {
    const canceled = await retryOnConflict(attempt);
    await removeRequest();
    return canceled;
  } catch (error) {
    if (error instanceof WardenError && error.reason === "TASK_NOT_CANCELABLE") await removeRequest();
    throw error;
  }
}
