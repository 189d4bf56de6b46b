import type { Http2SecureServer, Http2ServerRequest, ServerHttp2Session } from "node:http2";
import { Server, type Socket } from "node:net";
import type { TLSSocket } from "node:tls";

type Connection = ServerHttp2Session | TLSSocket;

interface Use {
  /** How to tell each call under way that its connection has gone. */
  readonly calls: Set<() => void>;
  readonly idle: NodeJS.Timeout;
}

/** Longer than the 60 s for which proxies commonly keep a connection, so that it is they who close it. */
const idleMs = 75_000;

/** Closes each connection that has no call under way: after a while, or at once when the server is finishing. */
export class HttpConnections {
  readonly #server: Http2SecureServer;
  readonly #sockets = new Set<Socket>();
  readonly #uses = new Map<Connection, Use>();
  #finishing = false;

  constructor(server: Http2SecureServer) {
    this.#server = server;
    server.on("connection", (socket: Socket) => {
      this.#sockets.add(socket.once("close", () => this.#sockets.delete(socket)));
    });
    server.on("session", (session) => this.#watch(session));
    server.on("secureConnection", (socket) => {
      if (socket.alpnProtocol !== "h2") this.#watch(socket);
    });
  }

  /** Counts a call as under way until the function returned is called. */
  begin(request: Http2ServerRequest, lost: () => void): () => void {
    const connection = (request.httpVersionMajor === 2 ? request.stream.session : request.socket) as Connection;
    const use = this.#uses.get(connection);
    use?.calls.add(lost);
    return () => {
      if (!use?.calls.delete(lost) || use.calls.size > 0) return;
      if (this.#finishing) this.#dismiss(connection);
      else use.idle.refresh();
    };
  }

  finish(): Promise<void> {
    this.#finishing = true;
    // The server's own `close` would destroy an HTTP/1.1 connection whose last answer is still being sent.
    const closed = new Promise<void>((resolve) => Server.prototype.close.call(this.#server, () => resolve()));
    for (const connection of this.#uses.keys()) this.#dismiss(connection);
    return closed;
  }

  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
    this.#server.close();
  }

  #watch(connection: Connection): void {
    const calls = new Set<() => void>();
    const idle = setTimeout(() => calls.size === 0 && connection.destroy(), idleMs).unref();
    this.#uses.set(connection, { calls, idle });
    connection.once("close", () => {
      this.#uses.delete(connection);
      for (const lost of calls) lost();
      clearTimeout(idle);
    });
    if (this.#finishing) this.#dismiss(connection);
  }

  /** An h2 session is told to send no more, and closes by itself after its last call. */
  #dismiss(connection: Connection): void {
    if ("goaway" in connection) connection.close();
    else if (this.#uses.get(connection)?.calls.size === 0) connection.destroySoon();
  }
}
