/** Every reason for refusing a call, with its code in each binding. */
export const errorKinds = {
  TASK_NOT_FOUND: { status: "NOT_FOUND", http: 404, jsonRpc: -32001 },
  TASK_NOT_CANCELABLE: { status: "FAILED_PRECONDITION", http: 400, jsonRpc: -32002 },
  PUSH_NOTIFICATION_NOT_SUPPORTED: { status: "FAILED_PRECONDITION", http: 400, jsonRpc: -32003 },
  UNSUPPORTED_OPERATION: { status: "FAILED_PRECONDITION", http: 400, jsonRpc: -32004 },
  CONTENT_TYPE_NOT_SUPPORTED: { status: "INVALID_ARGUMENT", http: 400, jsonRpc: -32005 },
  INVALID_AGENT_RESPONSE: { status: "INTERNAL", http: 500, jsonRpc: -32006 },
  EXTENDED_AGENT_CARD_NOT_CONFIGURED: { status: "FAILED_PRECONDITION", http: 400, jsonRpc: -32007 },
  EXTENSION_SUPPORT_REQUIRED: { status: "FAILED_PRECONDITION", http: 400, jsonRpc: -32008 },
  VERSION_NOT_SUPPORTED: { status: "FAILED_PRECONDITION", http: 400, jsonRpc: -32009 },
  INVALID_ARGUMENT: { status: "INVALID_ARGUMENT", http: 400, jsonRpc: -32602 },
  INTERNAL: { status: "INTERNAL", http: 500, jsonRpc: -32603 },
  // A2A defines no code for these. They share JSON-RPC's general server error code and differ only by reason.
  UNAUTHENTICATED: { status: "UNAUTHENTICATED", http: 401, jsonRpc: -32000 },
  PERMISSION_DENIED: { status: "PERMISSION_DENIED", http: 403, jsonRpc: -32000 },
  NOT_FOUND: { status: "NOT_FOUND", http: 404, jsonRpc: -32000 },
  ALREADY_EXISTS: { status: "ALREADY_EXISTS", http: 409, jsonRpc: -32000 },
  RESOURCE_EXHAUSTED: { status: "RESOURCE_EXHAUSTED", http: 429, jsonRpc: -32000 },
  UNAVAILABLE: { status: "UNAVAILABLE", http: 503, jsonRpc: -32000 },
} as const;

export type Reason = keyof typeof errorKinds;

export interface FieldViolation {
  readonly field: string;
  readonly description: string;
}

export interface ErrorDetails {
  /** Sent as `google.rpc.ErrorInfo.metadata`. */
  readonly metadata?: Readonly<Record<string, string>>;
  /** Sent as `google.rpc.BadRequest`. */
  readonly violations?: readonly FieldViolation[];
  /** Sent as `google.rpc.RetryInfo`. */
  readonly retryAfterMs?: number;
  /** The cause is logged, and never sent to the caller. */
  readonly cause?: unknown;
}

/**
 * A call that was refused or that broke. The server sends the message of this error to the caller, and masks every
 * other kind of error.
 *
 * @example
 * ```ts
 * try {
 *   await legal.call("review-contract", { contractId: "merger" });
 * } catch (error) {
 *   if (!(error instanceof WardenError) || error.reason !== "PERMISSION_DENIED") throw error;
 *   console.log("Denied by decision", error.details.metadata?.decisionId);
 * }
 * ```
 */
export class WardenError extends Error {
  override readonly name: string = "WardenError";
  /** Why the call failed, such as `PERMISSION_DENIED` or `UNAVAILABLE`. */
  readonly reason: Reason;
  readonly details: ErrorDetails;

  constructor(reason: Reason, message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.reason = reason;
    this.details = details;
  }
}

export function describeViolations(violations: readonly FieldViolation[]): string {
  return violations.map(({ field, description }) => `${field}: ${description}`).join("; ");
}

export function invalidFields(violations: readonly FieldViolation[]): WardenError {
  return new WardenError("INVALID_ARGUMENT", describeViolations(violations), { violations });
}

export function invalidField(field: string, description: string): WardenError {
  return invalidFields([{ field, description }]);
}

/** The same error is used for a task that does not exist and for someone else's task, so a caller cannot tell which. */
export function taskNotFound(): WardenError {
  return new WardenError("TASK_NOT_FOUND", "Task not found");
}

/**
 * A denial by the policy. The caller gets the decision id and, if a token with more proofs would be allowed, those
 * proofs.
 */
export function permissionDenied(
  decisionId: string,
  needs?: readonly string[],
  what = "Permission denied",
): WardenError {
  const hint = needs ? `; it takes a token with ${needs.join(" and ")}` : "";
  const metadata = { decisionId, ...(needs && { needs: needs.join(" ") }) };
  return new WardenError("PERMISSION_DENIED", `${what} (decision ${decisionId})${hint}`, { metadata });
}

/** A refusal by the identity gate. The message goes to the caller and the audit log, so it must not quote the token. */
export function unauthenticated(message: string): WardenError {
  return new WardenError("UNAUTHENTICATED", message);
}

export function unavailable(message: string, cause?: unknown): WardenError {
  return new WardenError("UNAVAILABLE", message, { retryAfterMs: 1000, cause });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Joins the messages of an error and its causes. `fetch` only says that it failed, and puts the reason in a cause. */
export function causesOf(error: unknown): string {
  const { cause, code = "" } = Object(error) as { cause?: unknown; code?: string };
  // A host with several addresses fails with a code and no message.
  const message = messageOf(error) || code;
  return cause instanceof Error ? `${message}: ${causesOf(cause)}` : message;
}
