/** The part of a task's log that callers never see. It is stored as JSON: add to it, but change no meaning. */

import type { Caller } from "../core/caller.js";
import type { Target } from "../core/decision.js";
import type { FieldViolation } from "../core/errors.js";
import type { Json, JsonObject } from "../core/json.js";
import type { ModelUsage } from "../protocol/usage.js";

/** A target that the task was allowed, with the proofs that were held then. */
export interface Grant extends Target {
  readonly proofs: readonly string[];
}

/** What an approver is shown, beside the task with its input, the skill and the targets. */
export interface ApprovalContent {
  /** The questions answered so far. The answers are in the task's messages and, like its input, no longer change. */
  readonly answered: readonly string[];
  readonly details?: Json;
  /** The owner's answers to another agent's questions, as they are passed on to it. */
  readonly passedOn?: JsonObject;
}

/** What a schema made of the owner's messages: the skill's input, or the answer to a question. */
export interface KeptValue {
  /** As an approver is shown it. */
  readonly value: Json;
  /** Whether that is the very value, and not a description of something that JSON cannot hold. */
  readonly exact: boolean;
  /** If it is not: the very value in the format of the devalue library, where that can hold it. */
  readonly encoded?: string;
  /** The fingerprint of the skill whose schema made it. */
  readonly code: string;
}

/** A step finished after a request for these targets had begun to park the task. Its result may rest on that interruption. */
export interface Overlap {
  readonly kind: "overlap";
  readonly step: string;
  readonly targets: readonly Target[];
}

/** A request to one gate that was short of proofs. */
export interface Pending {
  readonly gate: "skill" | "data";
  readonly targets: readonly Target[];
  readonly shown: ApprovalContent;
  /** A digest of all that is shown and of the call that asked. An approval serves one binding. */
  readonly binding: string;
  /** The same for requests of a run that together allow one action. */
  readonly action?: string;
  readonly needs: readonly string[];
  /** Set when the skill asked while it ran; the gates find all others again by themselves. */
  readonly byRun?: true;
}

export interface ApprovalRequest {
  readonly id: string;
  readonly role: string;
  readonly binding: string;
  readonly decisionId: string;
  readonly at: number;
  readonly until: number;
}

export interface Approved {
  readonly request: ApprovalRequest;
  readonly by: Caller;
  readonly reason: string;
  readonly until: number;
}

/** What another agent's task waits for, on this task's behalf. */
export interface Relayed {
  readonly agent: string;
  readonly needs: readonly string[];
  readonly approvals: readonly { readonly id: string; readonly role: string }[];
  /** What it said, where it names no proof. */
  readonly words?: string;
}

/** How far a call to another agent has come. */
export interface CallState {
  readonly agent: string;
  /** Absent in format 1, which did not record the classification of what a call returned. */
  readonly skill?: string;
  readonly taskId?: string;
  /** Messages that are known to have arrived. The next one's id derives from this count. */
  readonly sent: number;
  /** The next one may have arrived too. */
  readonly unconfirmed?: true;
  /** Those that the callee has needed so far. */
  readonly scopes: readonly string[];
  readonly ended?: true;
}

/** What a parked task waits for. */
export interface Wait {
  readonly until: number;
  /** The question that the next message answers; `inputQuestion` for the skill's own input. */
  readonly question?: string;
  /** Why the last answer was not taken. */
  readonly refused?: readonly FieldViolation[];
  readonly pending: readonly Pending[];
  readonly requests: readonly ApprovalRequest[];
  /** The owner's recorded claims are too old to go on with, or a call needs their token. */
  readonly freshToken?: true;
  readonly relayed?: readonly Relayed[];
  /** Its worker watches a callee's task, and so keeps the task although it is parked. */
  readonly watching?: boolean;
}

export const inputQuestion = "";

export type StepResult =
  | { readonly value?: Json }
  /** A value that JSON cannot hold, in the format of the devalue library. */
  | { readonly encoded: string }
  | { readonly error: { name: string; message: string; code?: string | number } };

export interface Opened {
  readonly kind: "opened";
  /** The store's format when the task was made. Absent for format 1. */
  readonly format?: 2;
  readonly skill: string;
  readonly contextId: string;
  readonly owner: Caller;
  readonly at: number;
  /** A digest of the skill's code, to notice that it has changed. */
  readonly code: string;
  /** The skill replies with a message, so the task stays out of sight unless it waits or fails. */
  readonly direct: boolean;
  readonly accepts: readonly string[];
  readonly extensions: readonly string[];
  /** Another agent's task made it, and needs to be told how its content is guarded. */
  readonly delegated?: true;
  /** The span of the call that made it, as a `traceparent`. */
  readonly trace?: string;
}

/** A report by the skill, or the total that a callee shows so far. */
export type UsageEntry =
  | { readonly kind: "usage"; readonly step?: string; readonly used: ModelUsage }
  | { readonly kind: "usage"; readonly call: string; readonly models: readonly ModelUsage[] };

/** The same for a report and its replay. */
export function reportKey({ step, used }: Extract<UsageEntry, { used: unknown }>): string {
  return `${used.model} ${used.inputTokens} ${used.outputTokens} ${step ?? ""}`;
}

export type Entry =
  | Opened
  | UsageEntry
  | Overlap
  /** The owner called again. */
  | { readonly kind: "claims"; readonly owner: Caller; readonly at: number }
  /** A follow-up that only brought a token. Its content is not kept. */
  | { readonly kind: "ignored"; readonly messageId: string; readonly digest: string }
  /** The gates allowed, and a worker runs the skill. */
  | { readonly kind: "run"; readonly worker: string; readonly targets: readonly Target[] }
  /** A worker begins to recover it. Should the gates' own code end the process, that is a crash like any other. */
  | { readonly kind: "taken"; readonly worker: string }
  /** A worker let go of it, or was found dead. */
  | { readonly kind: "released"; readonly crashed: boolean }
  | { readonly kind: "granted"; readonly grants: readonly Grant[] }
  /** The task holds what these agents returned: `read` on `agents/<name>/<skill>`, at the level of the content. */
  | { readonly kind: "received"; readonly targets: readonly Target[] }
  /** The task took in another's content, whose readers other than the owner need these. */
  | { readonly kind: "quoted"; readonly targets: readonly Target[] }
  /** The task took in content that was made with these `scope:` and `acr:` proofs, so its readers need them too. */
  | { readonly kind: "inherited"; readonly proofs: readonly string[] }
  /** The value of the input or of an answer. One that replaces another makes all earlier approvals void. */
  | ({ readonly kind: "value"; readonly question: string } & KeptValue)
  /** An approval was used while this artifact was streamed, so a replay has to run its source again. */
  | { readonly kind: "rerun"; readonly artifact: string }
  /** `progress`: how many progress reports a replay has to leave out. */
  | {
      readonly kind: "step";
      readonly name: string;
      readonly repeatable: boolean;
      readonly within?: string;
      readonly progress: number;
    }
  | { readonly kind: "stepped"; readonly name: string; readonly result: StepResult }
  | { readonly kind: "parked"; readonly wait: Wait; readonly progress: number }
  | { readonly kind: "call"; readonly name: string; readonly state: CallState }
  /** These artifacts came from a callee that has completed, whether or not it marked their last chunks. */
  | { readonly kind: "whole"; readonly names: readonly string[] }
  /** Stands in for an event that a failover lost, so that its number is not given to another. */
  | { readonly kind: "lost" }
  /** The skill has taken the answer to this question. */
  | { readonly kind: "answered"; readonly name: string }
  | { readonly kind: "approved"; readonly approval: Approved };
