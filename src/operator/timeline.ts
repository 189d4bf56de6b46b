/**
 * Turns a task's events and audit records into lines for an operator. Each line is built from named fields that hold no
 * content: no message, artifact, result, details, thrown error's message or approver's words.
 */

import type { AuditRecord } from "../core/audit-record.js";
import type { Target } from "../core/decision.js";
import type { TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { textOf } from "../protocol/parts.js";
import { State, stateName } from "../protocol/states.js";
import type { LogEvent } from "../store/events.js";
import type { Entry, StepResult, Wait } from "../task/entries.js";
import { needsOf } from "../task/notices.js";
import { entryOf } from "../task/summary.js";

export interface Happening {
  readonly kind: "task" | "message" | "state" | "decision" | "grant" | "step" | "call" | "wait" | "artifact" | "error";
  readonly text: string;
}

export const quoted = (name: string): string => JSON.stringify(name);
const listTargets = (targets: readonly Target[]): string =>
  targets.map(({ action, resource, classification }) => `${action} ${resource} (${classification})`).join(", ");

export function describeWait(wait: Wait): string {
  const { question, requests, relayed = [], freshToken, until } = wait;
  const parts = [
    ...(question === undefined ? [] : [question ? `an answer to ${quoted(question)}` : "the rest of its input"]),
    ...needsOf(wait),
    ...(freshToken ? ["a current token"] : []),
    ...relayed.map(({ agent }) => `the agent ${agent}`),
  ];
  const open = requests.map(({ id, role }) => `; request ${id} to ${role}`).join("");
  return `${parts.join(", ") || "permission"}, until ${new Date(until).toISOString()}${open}`;
}

function describeResult(result: StepResult): string {
  if (!("error" in result)) return "finished";
  // A skill may put anything in an error's name and code, so they are shown only if they look like identifiers.
  const labels = [result.error.name, result.error.code].filter((label) =>
    /^[A-Za-z_]{1,40}$|^\d{1,4}$/.test(String(label ?? "")),
  );
  return `threw ${labels.join(" ") || "an error"}`;
}

function describeEntry(entry: Entry): Happening | undefined {
  switch (entry.kind) {
    case "opened":
      return { kind: "task", text: entry.retry ? `made as a retry of ${entry.retry.of}, with its log` : "made" };
    case "run":
      return { kind: "task", text: `runs on worker ${entry.worker}` };
    case "released":
      return entry.crashed ? { kind: "error", text: "its worker crashed" } : { kind: "task", text: "handed over" };
    case "granted":
      return { kind: "grant", text: listTargets(entry.grants) };
    case "received":
      return { kind: "grant", text: `received ${listTargets(entry.targets)}` };
    case "step": {
      const how = entry.redo ? "is to run again" : `began${entry.repeatable ? " (repeatable)" : ""}`;
      return { kind: "step", text: `${quoted(entry.name)} ${how}` };
    }
    case "stepped":
      return {
        kind: "error" in entry.result ? "error" : "step",
        text: `${quoted(entry.name)} ${describeResult(entry.result)}`,
      };
    case "call": {
      const { agent, taskId, unconfirmed, ended } = entry.state;
      const stage = ended ? "ended" : unconfirmed ? "is sending" : taskId ? "was received" : "is not sent";
      return { kind: "call", text: `${quoted(entry.name)} to ${agent} ${stage}${taskId ? `, task ${taskId}` : ""}` };
    }
    case "parked":
      return { kind: "wait", text: `for ${describeWait(entry.wait)}` };
    default:
      return undefined;
  }
}

/** The server writes the message of every failure itself. A skill may have written that of any other status. */
export function failureIn({ state, message }: TaskStatus): string | undefined {
  return state === State.failed ? textOf(message?.parts ?? []) : undefined;
}

/** `before` is the task's status before the event. */
export function describeEvent(event: LogEvent, before: TaskStatus): Happening | undefined {
  if (event.$case === "entry") return describeEntry(entryOf(event));
  if (event.$case === "message") return { kind: "message", text: "from the owner" };
  if (event.$case === "chunk")
    return event.value.last
      ? { kind: "artifact", text: `${quoted(event.value.artifact?.artifactId ?? "")} written` }
      : undefined;
  const failure = failureIn(event.value);
  if (failure) return { kind: "error", text: `failed: ${failure}` };
  return event.value.state === before.state ? undefined : { kind: "state", text: stateName(event.value.state) };
}

/** The time of an event, for those that record one. */
export function timeOf(event: LogEvent): number | undefined {
  if (event.$case === "status") return event.value.timestamp?.getTime();
  const entry = event.$case === "entry" ? entryOf(event) : undefined;
  return entry && "at" in entry ? entry.at : undefined;
}

export function describeDecision(record: AuditRecord): Happening {
  const { id, kind, outcome, verdict, operator, user, workload, checks = [], reason } = record;
  const objections = checks
    .filter((check) => check.outcome !== "allow")
    .map(({ target, needs, rules, cause }) =>
      [target ? listTargets([target]) : "the skill", ...needs.map((proof) => `needs ${proof}`), ...rules, cause]
        .filter(Boolean)
        .join(" "),
    );
  const isApproversWords = verdict === "approved" || verdict === "rejected";
  const parts = [
    `${kind} ${verdict ?? outcome}`,
    operator ?? user ?? workload,
    ...objections,
    !isApproversWords && reason,
    id,
  ];
  return { kind: "decision", text: parts.filter(Boolean).join("; ") };
}
