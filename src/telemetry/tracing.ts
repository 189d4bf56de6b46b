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
 * The global tracer provider, which skills and their libraries use. They keep the first tracer that they get, but the
 * process may run several servers, or start a new one later. So the tracer routes each span to the server that is
 * handling the current call, or else to the newest server.
 */
class RoutingProvider implements TracerProvider {
  readonly servers: TracerProvider[] = [];

  getTracer(name: string, version?: string, options?: TracerOptions): Tracer {
    const noopTracer = new ProxyTracer(new ProxyTracerProvider(), name);
    const tracerFor = (parent: Context = context.active()): Tracer => {
      const provider = (parent.getValue(providerKey) as TracerProvider | undefined) ?? this.servers.at(-1);
      return provider?.getTracer(name, version, options) ?? noopTracer;
    };
    return {
      startSpan: (span, settings, parent) => tracerFor(parent).startSpan(span, settings, parent),
      startActiveSpan: (...given: unknown[]) => {
        const tracer = tracerFor(given.length > 3 ? (given[2] as Context) : undefined);
        return Reflect.apply(tracer.startActiveSpan, tracer, given);
      },
    };
  }
}

/**
 * Returns the global routing provider, and registers it if needed. Undefined if the host program has its own provider.
 */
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

/**
 * Only one batch is exported at a time, so the SDK's default sizes would drop spans at a few thousand calls a second.
 */
function batched(exporter: SpanExporter): SpanProcessor {
  const maxQueueSize = positive("OTEL_BSP_MAX_QUEUE_SIZE", 32_768);
  const settings = {
    maxQueueSize,
    maxExportBatchSize: Math.min(maxQueueSize, positive("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 2048)),
    // The delay is short because queued spans are lost if the process is killed.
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
  // Spans are created even without an exporter, because their ids go into the log, the audit log and outgoing calls.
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
