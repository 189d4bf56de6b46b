import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";

export const State = {
  submitted: "TASK_STATE_SUBMITTED",
  working: "TASK_STATE_WORKING",
  completed: "TASK_STATE_COMPLETED",
  failed: "TASK_STATE_FAILED",
  canceled: "TASK_STATE_CANCELED",
  rejected: "TASK_STATE_REJECTED",
  inputRequired: "TASK_STATE_INPUT_REQUIRED",
  authRequired: "TASK_STATE_AUTH_REQUIRED",
} as const satisfies Record<string, TaskState>;

export function isTerminal(state: TaskState): boolean {
  return state === State.completed || state === State.failed || state === State.canceled || state === State.rejected;
}

/** A parked task waits for input or permission. It is stored, and none of its code is running. */
export function isParked(state: TaskState): boolean {
  return state === State.inputRequired || state === State.authRequired;
}

/** Returns a state's readable name, such as "input required". */
export function stateName(state: TaskState): string {
  return state.replace("TASK_STATE_", "").replace("_", " ").toLowerCase();
}
