/**
 * To stop "rapid reset" attacks, nghttp2 ends a connection with an error once its client has canceled 1,000 streams in
 * a burst. A legitimate client that cancels many calls at once would then lose all its other calls. This file prevents
 * that.
 */
import type { Http2Session, ServerHttp2Stream } from "node:http2";
import type { Limits } from "../core/limits.js";

/**
 * Returns server options that let a client cancel every stream that it may have open, and then cancel as fast as it may
 * start calls. Node 20 ignores these options.
 */
export function resetLimits({ openStreams, runningTasks, callsPerSecond }: Limits): object {
  return { streamResetBurst: Math.ceil(openStreams + runningTasks), streamResetRate: Math.ceil(callsPerSecond) };
}

const canSetLimits = Number.parseInt(process.versions.node, 10) > 20;
/** The burst is slightly below nghttp2's own limit. `perSecond` is the rate at which the allowance refills. */
const allowance = { burst: 900, perSecond: 33 };
const allowances = new WeakMap<Http2Session, { left: number; at: number }>();

function onAborted(this: ServerHttp2Stream): void {
  const { session } = this;
  if (!session || session.destroyed || session.closed) return;
  const now = performance.now();
  const { left = allowance.burst, at = now } = allowances.get(session) ?? {};
  const remaining = Math.min(allowance.burst, left + ((now - at) / 1000) * allowance.perSecond) - 1;
  allowances.set(session, { left: remaining, at: now });
  if (remaining < 0) session.close();
}

/**
 * On Node 20, closes a connection gracefully just before nghttp2 would end it. That keeps nghttp2 from doing so: open calls
 * go on, and the client makes its new ones on a new connection.
 */
export function countResets(stream: ServerHttp2Stream): void {
  if (!canSetLimits) stream.on("aborted", onAborted);
}
