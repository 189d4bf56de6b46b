/** The servers of a process share one meter provider, since they share Prometheus's port. */
import { createNoopMeter, metrics } from "@opentelemetry/api";
import { getStringFromEnv } from "@opentelemetry/core";
import type { IMetricReader, MeterProvider, PushMetricExporter } from "@opentelemetry/sdk-metrics";
import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";
import { loggingMetricExporter } from "./export-failures.js";
import { exportersFor, otlpOptions, positive, protocolFor, resourceOf, type ServiceIdentity } from "./variables.js";

/**
 * The providers that this module created, with the number of servers that use each. The host program's are not listed.
 */
const ownProviders = new WeakMap<object, { servers: number }>();

async function periodic(exporter: PushMetricExporter, log: Logger): Promise<IMetricReader> {
  const { PeriodicExportingMetricReader } = await import("@opentelemetry/sdk-metrics");
  const exportIntervalMillis = positive("OTEL_METRIC_EXPORT_INTERVAL", 60_000);
  const exportTimeoutMillis = Math.min(exportIntervalMillis, positive("OTEL_METRIC_EXPORT_TIMEOUT", 30_000));
  return new PeriodicExportingMetricReader({
    exporter: loggingMetricExporter(exporter, log),
    exportIntervalMillis,
    exportTimeoutMillis,
  });
}

const readers: Record<string, (log: Logger) => Promise<IMetricReader & { startServer?(): Promise<void> }>> = {
  otlp: async (log) => {
    const { OTLPMetricExporter } = await protocolFor<
      () => Promise<{ OTLPMetricExporter: new (options: object) => PushMetricExporter }>
    >("METRICS", {
      grpc: () => import("@opentelemetry/exporter-metrics-otlp-grpc"),
      "http/protobuf": () => import("@opentelemetry/exporter-metrics-otlp-proto"),
      "http/json": () => import("@opentelemetry/exporter-metrics-otlp-http"),
    })();
    return periodic(new OTLPMetricExporter(otlpOptions("METRICS")), log);
  },
  prometheus: async () => {
    const { PrometheusExporter } = await import("@opentelemetry/exporter-prometheus");
    // The endpoint has no authentication, and by default the exporter would listen on every interface.
    const host = getStringFromEnv("OTEL_EXPORTER_PROMETHEUS_HOST") ?? "127.0.0.1";
    return new PrometheusExporter({ host, preventServerStart: true });
  },
  console: async (log) => periodic(new (await import("@opentelemetry/sdk-metrics")).ConsoleMetricExporter(), log),
};

const isUnset = (): boolean => metrics.getMeter("") === createNoopMeter();

async function register(service: ServiceIdentity, log: Logger): Promise<void> {
  const opened = await Promise.all(exportersFor("METRICS", readers).map((open) => open(log)));
  if (opened.length === 0) return;
  const { MeterProvider } = await import("@opentelemetry/sdk-metrics");
  // Another server may have started meanwhile.
  if (!isUnset()) return;
  const provider = new MeterProvider({ resource: resourceOf(service), readers: opened });
  ownProviders.set(provider, { servers: 0 });
  metrics.setGlobalMeterProvider(provider);
  await Promise.all(opened.map((reader) => reader.startServer?.())).catch((error) => {
    metrics.disable();
    provider.shutdown().catch(() => {});
    throw new Error(`Cannot listen for Prometheus: ${messageOf(error)}`);
  });
}

/** Sets up the process's meter provider, unless there already is one. Returns a function that releases it. */
export async function startMetering(service: ServiceIdentity, log: Logger): Promise<() => Promise<void>> {
  if (isUnset()) await register(service, log);
  const provider = metrics.getMeterProvider() as MeterProvider;
  const use = ownProviders.get(provider);
  if (!use) return async () => {};
  use.servers++;
  return () => {
    if (--use.servers > 0) return provider.forceFlush();
    metrics.disable();
    return provider.shutdown();
  };
}
