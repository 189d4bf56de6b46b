import { type Context, isSpanContextValid, trace } from "@opentelemetry/api";
import { type DestinationStream, type Logger, levels, pino } from "pino";
import { printable } from "../core/printable.js";
import { loggedError } from "./errors.js";
import { standardError } from "./log-output.js";

/** The same log, with errors cut down to `loggedError`, however its owner has set it up. */
export function withSafeErrors(log: Logger): Logger {
  return log.child({}, { serializers: { err: (error: unknown) => loggedError(error) } });
}

/** Under the names that OpenTelemetry gives them in logs. */
export function traceIds(context: Context): { trace_id?: string; span_id?: string } {
  const span = trace.getSpanContext(context);
  return span && isSpanContextValid(span) ? { trace_id: span.traceId, span_id: span.spanId } : {};
}

/** A line of JSON for each entry, by default on standard error. */
export function openLog(destination: DestinationStream = standardError): Logger {
  const level = process.env.WARDEN_LOG_LEVEL?.trim().toLowerCase() || "info";
  const known = [...Object.keys(levels.values), "silent"];
  if (!known.includes(level)) throw new Error(`WARDEN_LOG_LEVEL must be one of ${known.join(", ")}`);
  return withSafeErrors(pino({ level, hooks: { streamWrite: printable } }, destination));
}
