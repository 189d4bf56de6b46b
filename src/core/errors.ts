/** Every way a call can be refused, and what each binding calls it. */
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
  // A2A numbers none of these, so they share JSON-RPC's general server error and differ by reason.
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
  /** For the log; never sent. */
  readonly cause?: unknown;
}

/** A refusal whose message is meant for the caller. Any other error is masked on the wire. */
export class WardenError extends Error {
  override readonly name: string = "WardenError";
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

/** The one answer for a task that does not exist and for one that is someone else's. */
export function taskNotFound(): WardenError {
  return new WardenError("TASK_NOT_FOUND", "Task not found");
}

/** A denial by the policy. The caller gets the decision's id and, if a better token would do, the proofs that it needs. */
export function permissionDenied(
  decisionId: string,
  needs?: readonly string[],
  what = "Permission denied",
): WardenError {
  const hint = needs ? `; it takes a token with ${needs.join(" and ")}` : "";
  const metadata = { decisionId, ...(needs && { needs: needs.join(" ") }) };
  return new WardenError("PERMISSION_DENIED", `${what} (decision ${decisionId})${hint}`, { metadata });
}

/** Gate 1's refusal. The message goes to the caller and the audit log, so it quotes nothing from the token. */
export function unauthenticated(message: string): WardenError {
  return new WardenError("UNAUTHENTICATED", message);
}

export function unavailable(message: string, cause?: unknown): WardenError {
  return new WardenError("UNAVAILABLE", message, { retryAfterMs: 1000, cause });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The message, then those of its causes: `fetch` says only that it failed, and keeps the reason among them. */
export function causesOf(error: unknown): string {
  const { cause, code = "" } = Object(error) as { cause?: unknown; code?: string };
  // A host with several addresses fails with a code and no message.
  const message = messageOf(error) || code;
  return cause instanceof Error ? `${message}: ${causesOf(cause)}` : message;
}
