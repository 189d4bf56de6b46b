/** gRPC straight on HTTP/2. A full client costs as much as the servers do, and would be what is measured. */
import { once } from "node:events";
import { type ClientHttp2Session, type ClientHttp2Stream, connect, type IncomingHttpHeaders } from "node:http2";
import type { Rig } from "../rig/rig.js";
import type { Server } from "../rig/server.js";
import { range } from "../rig/users.js";

/** One for each call in flight. */
export const connectionCount = 64;

/** A method of a generated service definition. */
interface Method<Request, Response> {
  readonly path: string;
  requestSerialize(request: Request): Buffer;
  responseDeserialize(bytes: Buffer): Response;
}

/** Who makes a call, and on which connection. */
export interface Line {
  readonly lane: number;
  readonly token: string;
}

const prefixBytes = 5;

function frame(message: Buffer): Buffer {
  const prefix = Buffer.alloc(prefixBytes);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** Turns pieces of a response into its messages, copying a large one only once. */
function unframe(onMessage: (message: Buffer) => void): (piece: Buffer) => void {
  let pieces: Buffer[] = [];
  let held = 0;
  let needed = prefixBytes;
  return (piece) => {
    pieces.push(piece);
    held += piece.length;
    if (held < needed) return;
    let rest = pieces.length === 1 ? piece : Buffer.concat(pieces);
    for (;;) {
      needed = prefixBytes + (rest.length < prefixBytes ? 0 : rest.readUInt32BE(1));
      if (rest.length < needed) break;
      onMessage(rest.subarray(prefixBytes, needed));
      rest = rest.subarray(needed);
    }
    held = rest.length;
    pieces = held > 0 ? [rest] : [];
  };
}

export class GrpcClient {
  readonly #sessions: readonly ClientHttp2Session[];

  static async open(rig: Rig, { ports }: Server): Promise<GrpcClient> {
    // A lost connection fails the calls on it, which is where it is reported.
    const sessions = range(connectionCount).map(() =>
      connect(`https://127.0.0.1:${ports.grpc}`, rig.clientTls).on("error", () => {}),
    );
    const client = new GrpcClient(sessions);
    rig.defer(() => client.close());
    await Promise.all(sessions.map((session) => once(session, "connect")));
    return client;
  }

  private constructor(sessions: readonly ClientHttp2Session[]) {
    this.#sessions = sessions;
  }

  /** Resolves when the call has ended with OK. */
  stream<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    line: Line,
    onResponse: (response: Response) => void,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      const call = this.#open(method.path, line);
      let ending: IncomingHttpHeaders = {};
      const keep = (headers: IncomingHttpHeaders): void => {
        ending = headers;
      };
      const read = unframe((message) => onResponse(method.responseDeserialize(message)));
      call.on("response", keep).on("trailers", keep).on("data", read).on("error", reject);
      call.on("close", () => {
        const { "grpc-status": status, "grpc-message": message = "" } = ending;
        if (status === "0") resolve();
        else reject(new Error(`${method.path} ended with status ${status}: ${decodeURIComponent(String(message))}`));
      });
      call.end(frame(method.requestSerialize(request)));
    });
  }

  async unary<Request, Response>(method: Method<Request, Response>, request: Request, line: Line): Promise<Response> {
    const responses: Response[] = [];
    await this.stream(method, request, line, (response) => responses.push(response));
    if (responses.length !== 1) throw new Error(`${method.path} gave ${responses.length} responses`);
    return responses[0] as Response;
  }

  /** Makes a call and never reads its answer. Resolves once the server has begun to answer, or has refused. */
  async leaveUnread<Request>(
    method: Method<Request, unknown>,
    request: Request,
    line: Line,
  ): Promise<ClientHttp2Stream> {
    const call = this.#open(method.path, line).on("error", () => {});
    await once(call.end(frame(method.requestSerialize(request))), "response");
    return call;
  }

  #open(path: string, { lane, token }: Line): ClientHttp2Stream {
    return (this.#sessions[lane % connectionCount] as ClientHttp2Session).request({
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
      "a2a-version": "1.0",
      authorization: `Bearer ${token}`,
    });
  }

  close(): void {
    for (const session of this.#sessions) session.destroy();
  }
}
