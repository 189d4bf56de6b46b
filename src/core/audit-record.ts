import type { Caller } from "./caller.js";
import type { Check, Outcome, Target } from "./decision.js";

/** What was being decided. */
export type AuditKind =
  /** Gate 1 refused a call. */
  | "identity"
  /** A message asked to start work. */
  | "invoke"
  /** A parked or recovered task asked to continue. */
  | "resume"
  /** A running skill asked for targets: `authorize`, `permitted` or `call`. */
  | "authorize"
  | "read"
  /** A caller sent a file. A download is a `read`. */
  | "upload"
  | "cancel"
  | "approval"
  /** A person's account at another service was connected, used, declined, disconnected or found revoked. */
  | "connection"
  /** A cancel could not be passed on to another agent. */
  | "call"
  /** A caller exceeded a limit. */
  | "limit"
  /** The server stopped delivering to a webhook, or gave up a notification. */
  | "webhook"
  /** An operator retried a failed task. */
  | "retry"
  /** An operator erased a task or a connection. */
  | "erase";

/**
 * The audit log's record of one decision. It contains no secret and no task content.
 *
 * @example
 * ```ts
 * const records: AuditRecord[] = await agent.audit(waiting);
 * assert.ok(records.some(({ kind, outcome }) => kind === "invoke" && outcome === "needs"));
 * ```
 */
export interface AuditRecord extends Partial<Caller> {
  /** The decision id. */
  readonly id: string;
  /** ISO 8601. */
  readonly time: string;
  readonly kind: AuditKind;
  readonly outcome: Outcome;
  readonly skill?: string;
  /** Each check that the skill gate (gate 2) and the data gate (gate 3) made, in order. */
  readonly checks?: readonly Check[];
  readonly policyHash?: string;
  readonly taskId?: string;
  readonly contextId?: string;
  readonly traceId?: string;
  /** For an upload or a download, the last part of the file's URL. */
  readonly fileId?: string;
  /** The name of the connection that the record is about. */
  readonly connection?: string;
  /** For an approval, this and the next two fields give the request, the role that decides it, and its targets. */
  readonly approvalId?: string;
  readonly role?: string;
  readonly targets?: readonly Target[];
  /** For a verdict, the data that the task held beside `targets`. `holdsMore` is set if the list was cut short. */
  readonly holds?: Check["holds"];
  readonly holdsMore?: true;
  /** How an approval request was closed. Absent for an attempt that was refused. */
  readonly verdict?: "approved" | "rejected" | "expired";
  /** Who asked for the approval. */
  readonly requester?: Pick<Caller, "user" | "workload" | "actors">;
  /** The SHA-256 of what the approver was shown, in its RFC 8785 form. */
  readonly shownDigest?: string;
  /** The reason, if no check gives one. The approver writes it for an approval decision, and the server otherwise. */
  readonly reason?: string;
  /** For an operator's command, the account and machine that ran it. The caller's fields then name the task's owner. */
  readonly operator?: string;
  /** The number of similar refusals that this record represents, if it is more than one. */
  readonly count?: number;
}
