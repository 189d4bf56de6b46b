/** When a stream of a task's events ends. */
import { isApproval } from "../core/decision.js";
import { isJsonObject } from "../core/json.js";
import type { TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { dataOf } from "./parts.js";
import { isTerminal, State } from "./states.js";

export type StreamKind = "send" | "subscription";

/** Whether a task waits only for approvals, and so will continue without a message from its caller. */
export function waitsForOthers(status: TaskStatus | undefined): boolean {
  if (status?.state !== State.authRequired) return false;
  const { needs, freshToken } = dataOf(status.message?.parts ?? []).find(isJsonObject) ?? {};
  const isForOthers = (proof: unknown): boolean => typeof proof === "string" && isApproval(proof);
  return freshToken !== true && Array.isArray(needs) && needs.length > 0 && needs.every(isForOthers);
}

/**
 * Whether a change to `status` is a stream's last event. A sender who has to act, for example by getting a scope, reads
 * until the stream closes. So that stream must end, or the sender would never get to act.
 */
export function endsStream(kind: StreamKind, status: TaskStatus | undefined): boolean {
  if (status?.state === State.authRequired) return kind === "send" && !waitsForOthers(status);
  return status !== undefined && (isTerminal(status.state) || status.state === State.inputRequired);
}
