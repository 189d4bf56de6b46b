/** The HTTP port without TLS, for `identity.forwardedBy: sidecar`. */
import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createH2Server, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import type { Socket } from "node:net";
import type { Limits } from "../../core/limits.js";
import { countResets } from "../stream-resets.js";
import { cutUnreadBodies, h2Limits, http1Limits } from "./tls.js";

/** How an h2 connection begins (RFC 9113, section 3.4). No HTTP/1.1 request begins so. */
const h2Preface = Buffer.from("PRI ");

/**
 * Creates a server for both h2 and HTTP/1.1, because a mesh may send either. Without TLS there is no ALPN to tell them
 * apart, so the first bytes decide. It emits `session` for an h2 connection and `http1Connection` for the other kind.
 */
export function createPlaintextServer(
  listener: (request: Http2ServerRequest, response: Http2ServerResponse) => void,
  limits: Limits,
): Server {
  const http1 = http1Limits(limits);
  const server = createServer(http1, listener as unknown as RequestListener);
  server.maxHeadersCount = http1.maxHeadersCount;
  server.on("request", cutUnreadBodies(limits) as unknown as RequestListener);
  const h2 = createH2Server(h2Limits(limits), listener)
    .on("stream", countResets)
    .on("session", (session) => server.emit("session", session));
  const [serveHttp1] = server.listeners("connection") as [(socket: Socket) => void];

  return server.removeAllListeners("connection").on("connection", (socket) => {
    const drop = (): void => void socket.destroy();
    const dispatch = (): void => {
      const start: Buffer | null = socket.read(h2Preface.length);
      // Fewer bytes are given only at the end of the connection, which drops it.
      if (start?.length !== h2Preface.length) return;
      socket.off("readable", dispatch).off("end", drop).setTimeout(0, drop);
      socket.unshift(start);
      if (start.equals(h2Preface)) {
        // An HTTP/1.1 server leaves its sockets half open, but an h2 session ends only when its socket closes.
        socket.allowHalfOpen = false;
        h2.emit("connection", socket);
      } else {
        server.emit("http1Connection", socket);
        serveHttp1.call(server, socket);
      }
    };
    socket.on("error", drop).on("end", drop).on("readable", dispatch).setTimeout(http1.headersTimeout, drop);
  });
}
