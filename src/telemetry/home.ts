/**
 * A task's home is the span of the call that made it. All later work on the task goes into that trace,
 * whenever and wherever it runs, and what set it off from another trace is a link.
 */
import { type Context, isSpanContextValid, type Link, ROOT_CONTEXT, type SpanContext, trace } from "@opentelemetry/api";
import type { Telemetry } from "./telemetry.js";

/** In the form of a W3C `traceparent`, to be stored with the task. */
export function traceparentOf(context: Context): string | undefined {
  const span = trace.getSpanContext(context);
  return span && isSpanContextValid(span) ? `00-${span.traceId}-${span.spanId}-0${span.traceFlags & 1}` : undefined;
}

function spanAt(home: string): SpanContext {
  const [, traceId = "", spanId = "", flags] = home.split("-");
  return { traceId, spanId, traceFlags: Number(flags), isRemote: true };
}

/** The link to a task's home from `span`, unless the two are in one trace. */
export function linkHome(home: string | undefined, span: SpanContext): Link | undefined {
  return home === undefined || home.startsWith(span.traceId, 3) ? undefined : { context: spanAt(home) };
}

/**
 * Where a span of the task goes: under its `cause` if that is in the task's trace, or else at home with a link.
 * A span from the `past` began before its cause, which therefore cannot be its parent.
 */
export function placeInTrace(
  { root = ROOT_CONTEXT }: Telemetry,
  home: string | undefined,
  cause: Context,
  past = false,
): { parent: Context; links?: Link[] } {
  const from = trace.getSpanContext(cause);
  if (home === undefined || (from && !past && !linkHome(home, from))) return { parent: cause };
  const links = from && isSpanContextValid(from) ? [{ context: from }] : undefined;
  return { parent: trace.setSpanContext(root, spanAt(home)), links };
}
