import { setTimeout as sleep } from "node:timers/promises";
import { context, metrics, propagation, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { getBooleanFromEnv } from "@opentelemetry/core";
import { NodeSDK } from "@opentelemetry/sdk-node";
import type { SpanProcessor } from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";
import { manifest } from "../core/manifest.js";
import { openLog } from "./log.js";
import { startMetering } from "./metering.js";
import type { Telemetry } from "./telemetry.js";
import { startTracing } from "./tracing.js";
import { collectorWaitMs, type ServiceIdentity } from "./variables.js";

export interface StartedTelemetry extends Telemetry {
  /** Exports the remaining data, but does not wait long for a collector. */
  close(): Promise<void>;
}

export interface TelemetryOptions {
  readonly log?: Logger;
  /** Receives every span, unless the host program has its own tracer provider. */
  readonly watcher?: SpanProcessor;
}

/**
 * Registers a context manager and a propagator, unless the host program already has. They hold no state of any server,
 * so they are never removed. The providers are set up separately, because they shut down with their server.
 */
function ensureContextPropagation(): void {
  const probe = ROOT_CONTEXT.setValue(Symbol(), true);
  const hasContextManager = context.with(probe, () => context.active() === probe);
  if (hasContextManager && propagation.fields().length > 0) return;
  new NodeSDK({ spanProcessors: [], metricReaders: [], logRecordProcessors: [], autoDetectResources: false }).start();
}

/** Sets up from the `OTEL_*` variables whatever part of OpenTelemetry the program has not set up itself. */
export async function startTelemetry(
  service: ServiceIdentity,
  { log = openLog(), watcher }: TelemetryOptions = {},
): Promise<StartedTelemetry> {
  const { name, version } = manifest;
  // Servers in one process share a meter provider, and their scopes keep their gauges apart.
  const scope = `${name}/${service.name}`;
  if (getBooleanFromEnv("OTEL_SDK_DISABLED"))
    return {
      tracer: trace.getTracer(name, version),
      meter: metrics.getMeter(scope, version),
      log,
      close: async () => {},
    };

  ensureContextPropagation();
  const stopMetering = await startMetering(service, log);
  const tracing = await startTracing(service, log, watcher).catch(async (error) => {
    await stopMetering();
    throw error;
  });
  let closing: Promise<unknown> | undefined;
  return {
    tracer: tracing.provider.getTracer(name, version),
    meter: metrics.getMeter(scope, version),
    log,
    root: tracing.root,
    async close(): Promise<void> {
      closing ??= Promise.allSettled([tracing.close(), stopMetering()]);
      await Promise.race([closing, sleep(collectorWaitMs, undefined, { ref: false })]);
    },
  };
}
