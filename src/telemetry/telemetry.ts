import { type Context, type Meter, metrics, type Tracer, trace } from "@opentelemetry/api";
import { type Logger, pino } from "pino";
import { manifest } from "../core/manifest.js";

/** The tracer, meter and logger of a server. No task content, token or key may be written to any of them. */
export interface Telemetry {
  readonly tracer: Tracer;
  readonly meter: Meter;
  readonly log: Logger;
  /** The context that each call's context is derived from. It is empty by default. */
  readonly root?: Context;
}

/** Telemetry for components that are used outside a server. It starts no exporter, and by default logs nothing. */
export function silentTelemetry(log: Logger = pino({ enabled: false })): Telemetry {
  return { tracer: trace.getTracer(manifest.name), meter: metrics.getMeter(manifest.name), log };
}
