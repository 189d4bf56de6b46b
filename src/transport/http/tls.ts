import type { ServerOptions as Http1Options, IncomingMessage } from "node:http";
import {
  createSecureServer,
  type Http2SecureServer,
  type Http2ServerRequest,
  type Http2ServerResponse,
  type ServerOptions,
} from "node:http2";
import type { TLSSocket } from "node:tls";
import type { Limits } from "../../core/limits.js";
import { clock } from "../../core/time/clock.js";
import type { Identity } from "../../identity/identity.js";
import type { Peer } from "../../identity/peer.js";
import { countResets, resetLimits } from "../stream-resets.js";

export function h2Limits(limits: Limits): ServerOptions {
  return {
    ...resetLimits(limits),
    // In MB. Past the default of 10, three large answers in flight would make Node refuse the next call.
    maxSessionMemory: 256,
    settings: { maxConcurrentStreams: limits.openStreams + limits.runningTasks },
  };
}

export function http1Limits({
  requestSeconds,
}: Limits): Http1Options & { headersTimeout: number; maxHeadersCount: number } {
  const requestMs = Math.ceil(requestSeconds * 1000);
  return {
    headersTimeout: requestMs,
    // An upload may take any time. Whatever reads a body limits the time for it, and `cutUnreadBody` does afterwards.
    requestTimeout: 0,
    connectionsCheckingInterval: 1000,
    // `HttpConnections` closes idle connections. Node 24 would do so after 6 s.
    keepAliveTimeout: 0,
    // Node would silently drop the headers past its usual count, and so the one in which a proxy names its caller. Their
    // total size is still limited.
    maxHeadersCount: 0,
  };
}

/** Returns a listener for `request` that stops an HTTP/1.1 client which keeps sending a body after its answer. */
export function cutUnreadBodies({
  requestSeconds,
}: Limits): (request: Http2ServerRequest, response: Http2ServerResponse) => void {
  return (request, response) => {
    if (request.httpVersionMajor === 1)
      response.once("finish", () => cutUnreadBody(request, 2 * Math.ceil(requestSeconds * 1000)));
  };
}

/**
 * Creates an h2 and HTTP/1.1 server that reloads its TLS files when they change. It accepts connections without a valid
 * client certificate, because the card and the probes are public. Every other route must authenticate the caller
 * itself.
 */
export function createHttpsServer(
  { tls }: Identity,
  listener: (request: Http2ServerRequest, response: Http2ServerResponse) => void,
  limits: Limits,
  { requestCert = tls.trust !== undefined }: { readonly requestCert?: boolean } = {},
): Http2SecureServer {
  const http1 = http1Limits(limits);
  const server = createSecureServer(
    {
      ...tls.options,
      ...h2Limits(limits),
      allowHTTP1: true,
      requestCert,
      rejectUnauthorized: false,
      handshakeTimeout: http1.headersTimeout,
      noDelay: true,
    },
    listener,
  );
  // These limits cannot be passed to `createSecureServer`.
  Object.assign(server, http1);
  server.on("stream", countResets);
  server.on("request", cutUnreadBodies(limits));
  tls.onChange((options) => server.setSecureContext(options));
  return server;
}

/** Disconnects an HTTP/1.1 client that is still sending a body `ms` after it was answered. */
function cutUnreadBody(request: Http2ServerRequest, ms: number): void {
  if (!request.complete) clock.setTimer(ms, () => request.complete || request.socket.destroy(), true);
}

/** The request's certificate, if it has one that TLS verified. */
export function httpsPeer(request: Http2ServerRequest | IncomingMessage, identity: Identity): Peer | undefined {
  const connection = "stream" in request ? request.stream.session : (request.socket as TLSSocket | null);
  return connection ? identity.peers.of(connection) : undefined;
}
