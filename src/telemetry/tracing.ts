/** Each server has a tracer provider of its own, unless the program that it runs in has set one up. */
import {
  type Context,
  context,
  createContextKey,
  metrics,
  ProxyTracer,
  ProxyTracerProvider,
  ROOT_CONTEXT,
  type Tracer,
  type TracerOptions,
  type TracerProvider,
  trace,
} from "@opentelemetry/api";
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  ConsoleSpanExporter,
  type SpanExporter,
  type SpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";
import { loggingSpanExporter } from "./export-failures.js";
import { exportersFor, otlpOptions, positive, protocolFor, resourceOf, type ServiceIdentity } from "./variables.js";

export interface Tracing {
  readonly provider: TracerProvider;
  readonly root?: Context;
  close(): Promise<void>;
}

const providerKey = createContextKey("a2a-warden tracer provider");

/**
 * The process's provider, for the spans of skills and their libraries. They keep the first tracer that they
 * get, so it hands each span to the server whose call it is in: one of several, or one that has been started since.
 */
class RoutingProvider implements TracerProvider {
  readonly servers: TracerProvider[] = [];

  getTracer(name: string, version?: string, options?: TracerOptions): Tracer {
    const idle = new ProxyTracer(new ProxyTracerProvider(), name);
    const within = (parent: Context = context.active()): Tracer => {
      const provider = (parent.getValue(providerKey) as TracerProvider | undefined) ?? this.servers.at(-1);
      return provider?.getTracer(name, version, options) ?? idle;
    };
    return {
      startSpan: (span, settings, parent) => within(parent).startSpan(span, settings, parent),
      startActiveSpan: (...given: unknown[]) => {
        const tracer = within(given.length > 3 ? (given[2] as Context) : undefined);
        return Reflect.apply(tracer.startActiveSpan, tracer, given);
      },
    };
  }
}

/** Undefined where the program has a provider of its own. */
function routingProvider(): RoutingProvider | undefined {
  const proxy = trace.getTracerProvider() as ProxyTracerProvider;
  if (!proxy.getDelegateTracer("")) trace.setGlobalTracerProvider(new RoutingProvider());
  const registered = (trace.getTracerProvider() as ProxyTracerProvider).getDelegate();
  return registered instanceof RoutingProvider ? registered : undefined;
}

const exporters: Record<string, () => Promise<SpanExporter>> = {
  otlp: async () => {
    const { OTLPTraceExporter } = await protocolFor<
      () => Promise<{ OTLPTraceExporter: new (options: object) => SpanExporter }>
    >("TRACES", {
      grpc: () => import("@opentelemetry/exporter-trace-otlp-grpc"),
      "http/protobuf": () => import("@opentelemetry/exporter-trace-otlp-proto"),
      "http/json": () => import("@opentelemetry/exporter-trace-otlp-http"),
    })();
    return new OTLPTraceExporter(otlpOptions("TRACES"));
  },
  zipkin: async () => new (await import("@opentelemetry/exporter-zipkin")).ZipkinExporter(),
  console: async () => new ConsoleSpanExporter(),
};

/** One batch is under way at a time. The SDK's own sizes would drop spans at a few thousand calls a second. */
function batched(exporter: SpanExporter): SpanProcessor {
  const maxQueueSize = positive("OTEL_BSP_MAX_QUEUE_SIZE", 32_768);
  const settings = {
    maxQueueSize,
    maxExportBatchSize: Math.min(maxQueueSize, positive("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 2048)),
    // What is still here when the process is killed is lost.
    scheduledDelayMillis: positive("OTEL_BSP_SCHEDULE_DELAY", 1000),
    selfObsMeterProvider: metrics.getMeterProvider(),
  };
  return new BatchSpanProcessor(exporter, settings);
}

export async function startTracing(service: ServiceIdentity, log: Logger, watcher?: SpanProcessor): Promise<Tracing> {
  const routing = routingProvider();
  if (!routing) return { provider: trace.getTracerProvider(), close: async () => {} };
  const opening = exportersFor("TRACES", exporters);
  const spanProcessors = (await Promise.all(opening.map((open) => open()))).map((exporter) =>
    batched(loggingSpanExporter(exporter, log)),
  );
  // With nothing to export to there are still spans, whose ids go into the log, the audit log and calls to others.
  const provider = new BasicTracerProvider({
    resource: resourceOf(service),
    spanProcessors: watcher ? [...spanProcessors, watcher] : spanProcessors,
  });
  routing.servers.push(provider);
  return {
    provider,
    root: ROOT_CONTEXT.setValue(providerKey, provider),
    close(): Promise<void> {
      routing.servers.splice(routing.servers.indexOf(provider), 1);
      return provider.shutdown();
    },
  };
}
