/**
 * The entries of a task's log, which callers never see. They are stored as JSON, so you may add kinds and fields, but
 * must not rename one or change its meaning.
 */

import type { Caller } from "../core/caller.js";
import type { Target } from "../core/decision.js";
import type { FieldViolation } from "../core/errors.js";
import type { Json, JsonObject } from "../core/json.js";
import type { StoredFile } from "../protocol/files.js";
import type { ModelUsage } from "../protocol/usage.js";

/** A target that the task was allowed, with the proofs that were held then. */
export interface Grant extends Target {
  readonly proofs: readonly string[];
  /** Set if the grant came with the content of another task. */
  readonly copied?: true;
}

/** What an approver is shown, beside the task with its input, the skill and the targets. */
export interface ApprovalContent {
  /** The questions answered so far. The answers are in the task's messages and, like its input, no longer change. */
  readonly answered: readonly string[];
  readonly details?: Json;
  /** The owner's answers to another agent's questions, as they are passed on to it. */
  readonly passedOn?: JsonObject;
}

/** The value that a schema produced from the owner's messages: the skill's input, or the answer to a question. */
export interface KeptValue {
  /** The value as an approver sees it. */
  readonly value: Json;
  /** True if `value` is the exact value, and false if it only describes something that JSON cannot represent. */
  readonly exact: boolean;
  /** When `exact` is false, the exact value in the format of the devalue library, if devalue can represent it. */
  readonly encoded?: string;
  /** The fingerprint of the skill whose schema made it. */
  readonly code: string;
}

/**
 * Records that a step finished after a request for these targets had begun to park the task. The step's result may have
 * been affected by that interruption.
 */
export interface Overlap {
  readonly kind: "overlap";
  readonly step: string;
  readonly targets: readonly Target[];
}

/** A request to one gate for which proofs were missing. */
export interface Pending {
  readonly gate: "skill" | "data";
  readonly targets: readonly Target[];
  readonly shown: ApprovalContent;
  /**
   * A digest of everything shown to the approver and of the call that asked. An approval is valid for one binding only.
   */
  readonly binding: string;
  /** Requests of a run that together allow one action share this value. */
  readonly action?: string;
  /** The step of the model's tool call that the request is for, if there is one. */
  readonly tool?: string;
  readonly needs: readonly string[];
  /** Set if the skill made the request while it ran. The gates recompute all other requests when the task resumes. */
  readonly byRun?: true;
  /** Set if a rule names a claim that was not kept with the task, so the owner must call again. */
  readonly freshToken?: true;
}

export interface ApprovalRequest {
  readonly id: string;
  /** The role whose holders decide, or `confirmation` if the requester does. */
  readonly role: string;
  /** How many different people must approve, if that is more than one. */
  readonly quorum?: number;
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
  readonly approvals: readonly { readonly id: string; readonly role: string; readonly url?: string }[];
  /** The callee's status text. It is set only if the callee names no proof. */
  readonly words?: string;
  /** Where the owner connects an account at the callee's console. */
  readonly connectUrl?: string;
}

/** How far a call to another agent has come. */
export interface CallState {
  readonly agent: string;
  /** Absent in format 1, which did not record the classification of what a call returned. */
  readonly skill?: string;
  readonly taskId?: string;
  /** How many messages are known to have arrived. The next message's id is derived from this count. */
  readonly sent: number;
  /** Set if the next message may have arrived too, but the callee has not confirmed it. */
  readonly unconfirmed?: true;
  /** The OAuth scopes that the callee has needed so far. */
  readonly scopes: readonly string[];
  readonly ended?: true;
}

/** What a parked task waits for. */
export interface Wait {
  readonly until: number;
  /** The question that the next message answers; `inputQuestion` for the skill's own input. */
  readonly question?: string;
  /** Why the last answer was refused. */
  readonly refused?: readonly FieldViolation[];
  readonly pending: readonly Pending[];
  readonly requests: readonly ApprovalRequest[];
  /** Set if the owner's recorded claims are too old to use, or if a call to another agent needs the owner's token. */
  readonly freshToken?: true;
  /** The accounts that the owner has to connect. */
  readonly connections?: readonly string[];
  /** The connection to the own issuer, if it would do in place of a fresh token. */
  readonly offered?: string;
  readonly relayed?: readonly Relayed[];
  /**
   * True if the worker is watching a callee's task. The worker then stays assigned to this task although it is parked.
   */
  readonly watching?: boolean;
  /** The id of a follow-up that came since the last wait, and whose content was not read. */
  readonly unread?: string;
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
  /** True if the skill replies with a message. Callers then do not see a task unless it waits or fails. */
  readonly direct: boolean;
  readonly accepts: readonly string[];
  readonly extensions: readonly string[];
  /** Set if another agent's task created this one. That agent must be told how this task's content is protected. */
  readonly delegated?: true;
  /** Set for a retry. `of` is the failed task, and `first` is the task that the owner's message made. */
  readonly retry?: { readonly of: string; readonly first: string };
  /** The span of the call that made it, as a `traceparent`. */
  readonly trace?: string;
}

/** A report by the skill, or the total that a callee shows so far. */
export type UsageEntry =
  | { readonly kind: "usage"; readonly step?: string; readonly used: ModelUsage }
  | { readonly kind: "usage"; readonly call: string; readonly models: readonly ModelUsage[] };

/** Returns a key that is equal for a usage report and its replay. */
export function reportKey({ step, used }: Extract<UsageEntry, { used: unknown }>): string {
  return `${used.model} ${used.inputTokens} ${used.outputTokens} ${step ?? ""}`;
}

export interface HeldFile extends StoredFile {
  /** Its URL at the agent that it was copied from. */
  readonly from?: string;
}

export type Entry =
  | Opened
  | UsageEntry
  | Overlap
  /** The owner called again. */
  | { readonly kind: "claims"; readonly owner: Caller; readonly at: number }
  /** A follow-up that only brought a token. Its content is not kept. `unread` is set if it said something new. */
  | { readonly kind: "ignored"; readonly messageId: string; readonly digest: string; readonly unread?: true }
  /** The gates allowed, and a worker runs the skill. */
  | { readonly kind: "run"; readonly worker: string; readonly targets: readonly Target[] }
  /**
   * A worker begins to recover the task. If code that the gates run then ends the process, that counts as a crash too.
   */
  | { readonly kind: "taken"; readonly worker: string }
  /** A worker released the task, or was found dead. */
  | { readonly kind: "released"; readonly crashed: boolean }
  /** The task holds a stored file. */
  | ({ readonly kind: "file" } & HeldFile)
  | { readonly kind: "granted"; readonly grants: readonly Grant[] }
  /** A request of the skill was allowed when the task had `held` holdings. Its replay is judged on those alone. */
  | { readonly kind: "judged"; readonly request: string; readonly held: number }
  /** The task holds what these agents returned: `read` on `agents/<name>/<skill>`, at the level of the content. */
  | { readonly kind: "received"; readonly targets: readonly Target[] }
  /** The task read another task's content. Readers other than the owner must be allowed these targets. */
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
      /** For a call of a language model, a digest of the last message of its prompt. */
      readonly request?: string;
      /** The step has not begun: a retry lets it run once more, even if it is not repeatable. */
      readonly redo?: true;
      readonly at?: number;
      readonly progress: number;
    }
  | { readonly kind: "stepped"; readonly name: string; readonly result: StepResult; readonly at?: number }
  | { readonly kind: "parked"; readonly wait: Wait; readonly progress: number }
  | { readonly kind: "call"; readonly name: string; readonly state: CallState }
  /** These artifacts came from a callee that has completed, whether or not it marked their last chunks. */
  | { readonly kind: "whole"; readonly names: readonly string[] }
  /** A placeholder for an event that a failover lost, so that its number is not reused. */
  | { readonly kind: "lost" }
  /** A failover lost every trace of a step that had begun and is not repeatable, and perhaps of earlier ones. */
  | { readonly kind: "lostStep"; readonly name: string }
  /** The skill has taken the answer to this question. */
  | { readonly kind: "answered"; readonly name: string }
  | { readonly kind: "approved"; readonly approval: Approved };
