import type { Http2ServerRequest, ServerHttp2Session } from "node:http2";
import { Server, type Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { clock } from "../../core/time/clock.js";

type Connection = ServerHttp2Session | Socket;

interface Use {
  /** One function for each call under way, which tells the call that its connection has closed. */
  readonly calls: Set<() => void>;
  cancelIdleTimer?: () => void;
}

/** Proxies commonly keep an idle connection for 60 s. This is longer, so that the proxy closes it first. */
const idleMs = 75_000;

/** Closes connections that have no call under way: after `idleMs`, or at once when the server is shutting down. */
export class HttpConnections {
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();
  readonly #uses = new Map<Connection, Use>();
  #finishing = false;

  constructor(server: Server) {
    this.#server = server;
    server.on("connection", (socket: Socket) => {
      this.#sockets.add(socket.once("close", () => this.#sockets.delete(socket)));
    });
    server.on("session", (session: ServerHttp2Session) => this.#watch(session));
    server.on("secureConnection", (socket: TLSSocket) => {
      if (socket.alpnProtocol !== "h2") this.#watch(socket);
    });
    server.on("http1Connection", (socket: Socket) => this.#watch(socket));
  }

  /** Counts a call as under way until the function returned is called. */
  begin(request: Http2ServerRequest, lost: () => void): () => void {
    const connection = (request.httpVersionMajor === 2 ? request.stream.session : request.socket) as Connection;
    const use = this.#uses.get(connection);
    use?.calls.add(lost);
    return () => {
      if (!use?.calls.delete(lost) || use.calls.size > 0) return;
      if (this.#finishing) this.#dismiss(connection);
      else this.#restartIdleTimer(connection);
    };
  }

  /** Stops accepting connections, and resolves when the open ones have finished their calls and closed. */
  finish(): Promise<void> {
    this.#finishing = true;
    // The server's own `close` would destroy an HTTP/1.1 connection whose last answer is still being sent.
    const closed = new Promise<void>((resolve) => Server.prototype.close.call(this.#server, () => resolve()));
    for (const connection of this.#uses.keys()) this.#dismiss(connection);
    return closed;
  }

  /** Closes every connection now, even in the middle of a call. */
  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
    this.#server.close();
  }

  #watch(connection: Connection): void {
    const use: Use = { calls: new Set() };
    this.#uses.set(connection, use);
    this.#restartIdleTimer(connection);
    connection.once("close", () => {
      this.#uses.delete(connection);
      for (const lost of use.calls) lost();
      use.cancelIdleTimer?.();
    });
    if (this.#finishing) this.#dismiss(connection);
  }

  #restartIdleTimer(connection: Connection): void {
    const use = this.#uses.get(connection);
    if (!use) return;
    use.cancelIdleTimer?.();
    use.cancelIdleTimer = clock.setTimer(idleMs, () => use.calls.size === 0 && connection.destroy(), true);
  }

  /** An h2 session gets a GOAWAY, and closes by itself after its last call. An HTTP/1.1 socket is closed if it is idle. */
  #dismiss(connection: Connection): void {
    if ("goaway" in connection) connection.close();
    else if (this.#uses.get(connection)?.calls.size === 0) connection.destroySoon();
  }
}
