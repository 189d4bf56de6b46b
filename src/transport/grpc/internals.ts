/**
 * The one file that uses private parts of grpc-js. Its public API cannot reload TLS files, name a call's connection, tell
 * a request's size early, or let go of a call's bytes. package.json therefore allows one minor version only, and
 * test/transport/grpc/internals.test.ts fails if any of these parts changes.
 */
import { constants, type ServerHttp2Stream } from "node:http2";
import { type Server, ServerCredentials, type ServerInterceptingCallInterface } from "@grpc/grpc-js";
import { getLogger, setLogger } from "@grpc/grpc-js/build/src/logging.js";
import type { Limits } from "../../core/limits.js";
import type { Identity } from "../../identity/identity.js";
import type { Peer } from "../../identity/peer.js";
import { retireOldSession } from "../connection-age.js";
import { countResets, resetLimits } from "../stream-resets.js";

/** How long a connection may be silent before the server checks that its client is still there. */
export const keepaliveMs = 60_000;

let filteringLogger: Partial<Console> | undefined;

/**
 * grpc-js drops a header that is not plain ASCII, and prints it. It could hold a token, and anyone who can connect could
 * write to the log in this way. Its other messages still go to the logger that it had.
 */
export function keepHeadersOutOfLog(): void {
  const logger = getLogger();
  if (logger === filteringLogger) return;
  const error = (message: unknown, ...rest: unknown[]): void => {
    if (!String(message).startsWith("Failed to add metadata entry")) logger.error?.(message, ...rest);
  };
  filteringLogger = { error, info: logger.info?.bind(logger), debug: logger.debug?.bind(logger) };
  setLogger(filteringLogger);
}

class ReloadingCredentials extends ServerCredentials {
  constructor({ tls, requires }: Identity, limits: Limits) {
    super(
      { ...resetLimits(limits), requestCert: tls.trust !== undefined, rejectUnauthorized: requires !== "token" },
      tls.options,
    );
    tls.onChange((options) => this.updateSecureContextOptions(options));
  }

  override _equals(other: ServerCredentials): boolean {
    return other === this;
  }
}

/** Credentials that follow the TLS files. Where a certificate is required, the handshake fails without a good one. */
export function grpcCredentials(identity: Identity, limits: Limits): ServerCredentials {
  return new ReloadingCredentials(identity, limits);
}

/** Credentials for a server behind a sidecar. They cannot carry options, so the limits are set on the server itself. */
export function plaintextCredentials(server: Server, limits: Limits): ServerCredentials {
  Object.assign((server as unknown as { commonServerOptions: object }).commonServerOptions, resetLimits(limits));
  return ServerCredentials.createInsecure();
}

/** Each interceptor wraps the next call, and the innermost holds the stream. */
interface InnerCall {
  readonly nextCall?: InnerCall;
  readonly stream: ServerHttp2Stream;
  decoder: { readPartialMessage: Buffer[]; write(bytes: Buffer): Buffer[] };
  readonly deadlineTimer: NodeJS.Timeout | null;
}

function innermost(call: ServerInterceptingCallInterface): InnerCall {
  let inner = call as unknown as InnerCall;
  while (inner.nextCall) inner = inner.nextCall;
  return inner;
}

/** The call's verified certificate. The public `getAuthContext` would parse it anew on every call. */
export function grpcPeer(call: ServerInterceptingCallInterface, identity: Identity): Peer | undefined {
  const { session } = innermost(call).stream;
  return session && identity.peers.of(session);
}

/** grpc-js keeps a time-out in 32 bits, so one of 25 days or more can come out as long past, and end the call at once. */
export function dropOverflowedDeadline(call: ServerInterceptingCallInterface): void {
  const { deadlineTimer } = innermost(call);
  if (deadlineTimer && Number(call.getDeadline()) < Date.now() - 1000) clearTimeout(deadlineTimer);
}

/** grpc-js keeps the pieces of a message until the next one begins. Call this once the request has ended. */
export function forgetRequest(call: ServerInterceptingCallInterface): void {
  innermost(call).decoder.readPartialMessage = [];
}

const maxDeflateRatio = 1032;

/** Tells the most that the request can take, from its first bytes and long before grpc-js has gathered all of it. */
export function onRequestSize(call: ServerInterceptingCallInterface, listener: (bytes: number) => void): void {
  // A message begins with a flag for compression and its length. If even those come apart, it may be of any size.
  innermost(call).stream.prependOnceListener("data", (first: Buffer) =>
    listener(first.length >= 5 ? first.readUInt32BE(1) * (first[0] === 0 ? 1 : maxDeflateRatio) : Infinity),
  );
}

/**
 * Throws away the rest of a refused request, which grpc-js would otherwise go on buffering. The stream is not reset: with
 * many large requests under way, that ended other calls with INTERNAL_ERROR in the benchmark's `flood` row.
 */
export function discardRequest(call: ServerInterceptingCallInterface): void {
  const inner = innermost(call);
  inner.stream.removeAllListeners("data");
  // grpc-js is still given the bytes that have just come, and would inflate a compressed message in them.
  inner.decoder = { readPartialMessage: [], write: () => [] };
}

export function protectFromResets(call: ServerInterceptingCallInterface): void {
  countResets(innermost(call).stream);
}

/**
 * Retires the call's connection if it is old. Node cannot ping a session that is closing, and grpc-js takes a failed
 * ping for a dead client, so it would cut the streams that are still open. An empty SETTINGS frame, which a client must
 * also acknowledge, takes the place of the ping.
 */
export function retireIfOld(call: ServerInterceptingCallInterface, limits: Limits): void {
  const { session } = innermost(call).stream;
  if (!session || !retireOldSession(session, limits)) return;
  session.ping = ((answered: (error: Error | null) => void): boolean => {
    session.settings({}, answered);
    return true;
  }) as typeof session.ping;
}

/** Resets the call's stream, which drops whatever it has not sent. */
export function cutOff(call: ServerInterceptingCallInterface): void {
  innermost(call).stream.close(constants.NGHTTP2_CANCEL);
}
