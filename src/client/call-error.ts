import { type ErrorDetails, errorKinds, messageOf, type Reason, WardenError } from "../core/errors.js";

/**
 * A call that failed before anything was sent, so it is safe to repeat. After any other error, the agent may have acted
 * on the call.
 *
 * @example
 * ```ts
 * try {
 *   await legal.call("review-contract", { contractId: "nda-northwind" });
 * } catch (error) {
 *   if (!(error instanceof Undelivered)) throw error;
 *   console.log("Nothing was sent:", error.message);
 * }
 * ```
 */
export class Undelivered extends WardenError {
  override readonly name: string = "Undelivered";
}

/**
 * Wraps an error that occurred while preparing a call. An error that is not a `WardenError` comes from the token
 * source.
 */
export function undelivered(error: unknown): Undelivered {
  return error instanceof WardenError
    ? new Undelivered(error.reason, error.message, error.details)
    : new Undelivered("UNAUTHENTICATED", `No token could be had: ${messageOf(error)}`, { cause: error });
}

/**
 * Rewords a TLS error. OpenSSL's message hides the reason among file names, and does not say whose certificate failed.
 */
function plainTlsCause(cause: string): string {
  const reason = /:SSL routines:\w*:([^:]+)/.exec(cause)?.[1] ?? cause;
  if (reason.includes("certificate required")) return "it requires a client certificate";
  if (/alert (unknown ca|.*certificate)/.test(reason)) return `it refused the client certificate (${reason})`;
  if (/self.signed|unable to (verify|get local)/.test(reason))
    return `its certificate is from no trusted CA (${reason})`;
  return reason;
}

export function unreachable(address: string, cause: unknown): Undelivered {
  const words = causeOf(cause);
  const metadata = /certificate/.test(words) ? { cause: "certificate" } : undefined;
  return new Undelivered("UNAVAILABLE", `${address} cannot be reached: ${words}`, { metadata });
}

/**
 * Whether a retry cannot help: a certificate was refused, or a limit has no retry delay, which means it is a size
 * limit.
 */
export function isPermanent({ reason, details }: WardenError): boolean {
  return reason === "RESOURCE_EXHAUSTED"
    ? details.retryAfterMs === undefined
    : details.metadata?.cause === "certificate";
}

/** Returns the message of the innermost cause, because Node often wraps a network error in a less useful one. */
export function causeOf(error: unknown): string {
  const inner = error instanceof AggregateError ? error.errors.at(-1) : (error as Error | undefined)?.cause;
  return inner instanceof Error ? causeOf(inner) : plainTlsCause(messageOf(error).trim());
}

export function hasReason(error: unknown, ...reasons: Reason[]): error is WardenError {
  return error instanceof WardenError && reasons.includes(error.reason);
}

export function isReason(text: unknown): text is Reason {
  return typeof text === "string" && Object.hasOwn(errorKinds, text);
}

export function invalidResponse(message: string, details?: ErrorDetails): WardenError {
  return new WardenError("INVALID_AGENT_RESPONSE", message, details);
}

/** An answer that cannot be understood. The message names the field, and quotes nothing that the agent sent. */
export class Unreadable extends WardenError {}

export function unreadable(message: string, details?: ErrorDetails): Unreadable {
  return new Unreadable("INVALID_AGENT_RESPONSE", message, details);
}

/** Adds the agent's address to an `Unreadable` error, and returns any other error unchanged. */
export function namingPeer(address: string, error: unknown): unknown {
  if (!(error instanceof Unreadable) || error.details.metadata?.peer) return error;
  return unreadable(`${error.message}, from ${address}`, { ...error.details, metadata: { peer: address } });
}
