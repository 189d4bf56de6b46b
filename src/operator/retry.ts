/** `warden tasks retry`: starts a new task for the owner of a failed one. */

import { ROOT_CONTEXT } from "@opentelemetry/api";
import { permissionDenied, taskNotFound, WardenError } from "../core/errors.js";
import { newId } from "../core/id.js";
import { retryKey } from "../core/owner.js";
import { accessTo } from "../gates/access.js";
import type { Policy } from "../policy/policy.js";
import { fileIdIn } from "../protocol/files.js";
import { State, stateName } from "../protocol/states.js";
import { Conflict } from "../store/conflict.js";
import { fullDetail, loadTask } from "../task/loader.js";
import { TaskLog } from "../task/log.js";
import { TaskRecord } from "../task/record.js";
import { eventsOf, openRetry, planRetry, type RetryPlan } from "../task/retry.js";
import { type Operator, operatorRecord } from "./operator.js";

export interface Retry extends RetryPlan {
  /** The new task. */
  readonly id: string;
  readonly retryOf: string;
}

async function refuseIfRetried({ store }: Operator, id: string): Promise<void> {
  const taskId = await store.tasks.taskOfMessage(retryKey(id));
  if (taskId)
    throw new WardenError("ALREADY_EXISTS", `The task has been retried already, as ${taskId}`, {
      metadata: { taskId },
    });
}

export async function retryTask(
  operator: Operator,
  policy: Policy,
  id: string,
  redo: readonly string[],
): Promise<Retry> {
  const failed = await loadTask(operator, id, fullDetail);
  if (!failed) throw taskNotFound();
  if (failed.state !== State.failed)
    throw new WardenError(
      "UNSUPPORTED_OPERATION",
      `The task is ${stateName(failed.state)}; only a failed task can be retried`,
    );
  if (failed.damaged)
    throw new WardenError("UNSUPPORTED_OPERATION", "The task's log is damaged, so it is not known which steps ran");
  await refuseIfRetried(operator, id);

  const { sees, checks } = accessTo(policy, failed.owner, failed);
  if (sees !== "all") {
    const reason = "the owner may no longer read the task";
    const refusal = operatorRecord("retry", "deny", failed, { checks, reason, policyHash: policy.hash });
    await operator.store.commit({ audit: [refusal] });
    throw permissionDenied(refusal.id, undefined, "The task's owner may no longer read it");
  }

  const events = await eventsOf(operator, id);
  const plan = planRetry(failed, events, redo);
  const log = new TaskLog(operator, new TaskRecord(newId()), ROOT_CONTEXT);
  openRetry(log, failed, events, plan);
  const { table } = operator.store.files;
  log.alongside(Array.from(failed.files?.keys() ?? [], (url) => table.link(log.record.id, fileIdIn(url) as string)));
  const redone = redo.length > 0 ? `, with --redo for ${redo.length} of its steps` : "";
  log.audit(
    operatorRecord("retry", "allow", failed, {
      reason: `retried as ${log.record.id}${redone}`,
      policyHash: policy.hash,
    }),
  );
  try {
    await log.commit();
  } catch (error) {
    if (error instanceof Conflict) await refuseIfRetried(operator, id);
    throw error;
  }
  return { id: log.record.id, retryOf: id, ...plan };
}
