/**
 * Retires connections after `limits.connectionSeconds`. A load balancer that passes TCP through chooses a replica only
 * when a client connects, so without this a new replica would get none of the clients that were already there.
 *
 * The age is checked when a call arrives. That call and all others under way finish, however long they take.
 */
import type { ServerResponse } from "node:http";
import type { Http2ServerRequest, Http2ServerResponse, Http2Session } from "node:http2";
import type { Limits } from "../core/limits.js";
import { clock } from "../core/time/clock.js";

const retireAt = new WeakMap<object, number>();

/** True once for each connection. The age counts from its first call, and varies so that clients do not move together. */
function hasJustAged(connection: object, { connectionSeconds }: Limits): boolean {
  const [now, due] = [clock.monotonic(), retireAt.get(connection)];
  if (due === undefined) retireAt.set(connection, now + connectionSeconds * 1000 * (1 - Math.random() / 10));
  if (due === undefined || now < due) return false;
  retireAt.set(connection, Infinity);
  return true;
}

/** Tells an h2 client, with a GOAWAY, to make its next call on a new connection. Returns whether it did. */
export function retireOldSession(session: Http2Session | undefined, limits: Limits): boolean {
  if (!session || !hasJustAged(session, limits)) return false;
  // Requests that arrived together with this one are still being read, and must be accepted before the GOAWAY.
  setImmediate(() => session.close());
  return true;
}

export function retireOldConnection(request: Http2ServerRequest, response: Http2ServerResponse, limits: Limits): void {
  if (request.httpVersionMajor === 2) retireOldSession(request.stream.session, limits);
  else if (hasJustAged(request.socket, limits)) (response as unknown as ServerResponse).shouldKeepAlive = false;
}
