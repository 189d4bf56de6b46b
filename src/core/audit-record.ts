import type { Caller } from "./caller.js";
import type { Check, Outcome, Target } from "./decision.js";

/** What was being decided. */
export type AuditKind =
  /** Gate 1 refused a call. */
  | "identity"
  /** A message asked to start work. */
  | "invoke"
  /** A parked or recovered task asked to go on. */
  | "resume"
  /** A running skill asked for targets: `authorize`, `permitted` or `call`. */
  | "authorize"
  | "read"
  | "cancel"
  | "approval"
  /** A cancel could not be passed on to another agent. */
  | "call"
  /** A caller went past a limit. */
  | "limit"
  /** A webhook was given up. */
  | "webhook";

/** Evidence of one decision. It holds no secret, and no content of a task. */
export interface AuditRecord extends Partial<Caller> {
  /** The decision id. */
  readonly id: string;
  /** ISO 8601. */
  readonly time: string;
  readonly kind: AuditKind;
  readonly outcome: Outcome;
  readonly skill?: string;
  /** Each question that gates 2 and 3 were asked, in order. */
  readonly checks?: readonly Check[];
  readonly policyHash?: string;
  readonly taskId?: string;
  readonly contextId?: string;
  readonly traceId?: string;
  /** For an approval: the request, the role that decides it, and what it is for. */
  readonly approvalId?: string;
  readonly role?: string;
  readonly targets?: readonly Target[];
  /** How an approval request was closed. Absent for an attempt that was refused. */
  readonly verdict?: "approved" | "rejected" | "expired";
  /** Who asked for the approval. */
  readonly requester?: Pick<Caller, "user" | "workload" | "actors">;
  /** The SHA-256 of what the approver was shown, in its RFC 8785 form. */
  readonly shownDigest?: string;
  /** Why, where no check says it: in the approver's words for their decision, and otherwise in the server's. */
  readonly reason?: string;
  /** How many like refusals this record stands for, when more than one. */
  readonly count?: number;
}
