/**
 * A task's "home" is the span of the call that created it. All later work on the task goes into that span's trace,
 * whenever and wherever it runs. If a call from another trace triggered the work, the new span links to that call.
 */
import { type Context, isSpanContextValid, type Link, ROOT_CONTEXT, type SpanContext, trace } from "@opentelemetry/api";
import type { Telemetry } from "./telemetry.js";

/** Returns the context's span as a W3C `traceparent`, which is stored with the task. */
export function traceparentOf(context: Context): string | undefined {
  const span = trace.getSpanContext(context);
  return span && isSpanContextValid(span) ? `00-${span.traceId}-${span.spanId}-0${span.traceFlags & 1}` : undefined;
}

function spanAt(home: string): SpanContext {
  const [, traceId = "", spanId = "", flags] = home.split("-");
  return { traceId, spanId, traceFlags: Number(flags), isRemote: true };
}

/** Returns a link from `span` to the task's home, or undefined if both are in the same trace. */
export function linkHome(home: string | undefined, span: SpanContext): Link | undefined {
  return home === undefined || home.startsWith(span.traceId, 3) ? undefined : { context: spanAt(home) };
}

/**
 * Chooses the parent of a new span of the task. The parent is `cause` if that is in the task's trace. Otherwise it is
 * the task's home, and the span links to `cause`. With `startedEarlier`, the span began before its cause, which
 * therefore cannot be its parent.
 */
export function placeInTrace(
  { root = ROOT_CONTEXT }: Telemetry,
  home: string | undefined,
  cause: Context,
  startedEarlier = false,
): { parent: Context; links?: Link[] } {
  const from = trace.getSpanContext(cause);
  if (home === undefined || (from && !startedEarlier && !linkHome(home, from))) return { parent: cause };
  const links = from && isSpanContextValid(from) ? [{ context: from }] : undefined;
  return { parent: trace.setSpanContext(root, spanAt(home)), links };
}
