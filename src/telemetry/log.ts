import { type Context, isSpanContextValid, trace } from "@opentelemetry/api";
import { type DestinationStream, type Logger, levels, pino } from "pino";
import { printable } from "../core/printable.js";
import { loggedError } from "./errors.js";
import { standardError } from "./log-output.js";

/** Returns a child logger that reduces errors with `loggedError`, however the given logger is configured. */
export function withSafeErrors(log: Logger): Logger {
  return log.child({}, { serializers: { err: (error: unknown) => loggedError(error) } });
}

/** Returns the trace id and the span id, under the field names that OpenTelemetry uses in logs. */
export function traceIds(context: Context): { trace_id?: string; span_id?: string } {
  const span = trace.getSpanContext(context);
  return span && isSpanContextValid(span) ? { trace_id: span.traceId, span_id: span.spanId } : {};
}

/** Creates a logger that writes one line of JSON for each entry, by default to standard error. */
export function openLog(destination: DestinationStream = standardError): Logger {
  const level = process.env.WARDEN_LOG_LEVEL?.trim().toLowerCase() || "info";
  const known = [...Object.keys(levels.values), "silent"];
  if (!known.includes(level)) throw new Error(`WARDEN_LOG_LEVEL must be one of ${known.join(", ")}`);
  return withSafeErrors(pino({ level, hooks: { streamWrite: printable } }, destination));
}
