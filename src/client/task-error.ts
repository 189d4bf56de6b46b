import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { stateName } from "../protocol/states.js";
import type { KnownTask } from "./task-fold.js";
import { statusNeeds, statusText, withheldNeeds } from "./waits.js";

/** The task did not complete: it ended otherwise, or waits for something that this client cannot give. */
export class TaskError extends Error {
  override readonly name: string = "TaskError";
  readonly task: KnownTask;
  readonly state: TaskState;
  /** The proofs that it waits for, such as `scope:contracts.confidential`. */
  readonly needs: readonly string[];

  constructor(task: KnownTask, options?: ErrorOptions) {
    const text = statusText(task);
    super(`Task ${task.id}: ${stateName(task.status.state)}${text ? `. ${text}` : ""}`, options);
    this.task = task;
    this.state = task.status.state;
    this.needs = [...new Set([...statusNeeds(task).proofs, ...withheldNeeds(task).proofs])];
  }
}
