import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { stateName } from "../protocol/states.js";
import type { KnownTask } from "./task-fold.js";
import { statusNeeds, statusWords, withheldNeeds } from "./waits.js";

/**
 * Thrown when a task does not complete: it failed, was rejected or canceled, or waits for something that this client
 * cannot give. A waiting task can be continued with `resume(error.task.id)`.
 *
 * @example
 * ```ts
 * try {
 *   await legal.call("review-contract", { contractId: "merger" }, { waitForApproval: false });
 * } catch (error) {
 *   if (!(error instanceof TaskError)) throw error;
 *   console.log(`Task ${error.task.id} is ${error.state}, and needs ${error.needs.join(", ")}`);
 * }
 * ```
 */
export class TaskError extends Error {
  override readonly name: string = "TaskError";
  /** The task as the client last saw it. */
  readonly task: KnownTask;
  readonly state: TaskState;
  /** The proofs that the task waits for, such as `scope:contracts.confidential`. */
  readonly needs: readonly string[];
  /** The page on which the user connects an account, so that the task can go on. */
  readonly connectUrl: string | undefined;

  constructor(task: KnownTask, options?: ErrorOptions) {
    const text = statusWords(task);
    super(`Task ${task.id}: ${stateName(task.status.state)}${text ? `. ${text}` : ""}`, options);
    this.task = task;
    this.state = task.status.state;
    const { proofs, connectUrl } = statusNeeds(task);
    this.connectUrl = connectUrl;
    this.needs = [...new Set([...proofs, ...withheldNeeds(task).proofs])];
  }
}
