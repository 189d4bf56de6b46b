/** Each server has a tracer provider of its own, unless the program that it runs in has set one up. */
import {
  type Context,
  context,
  createContextKey,
  ProxyTracer,
  ProxyTracerProvider,
  type Tracer,
  type TracerOptions,
  type TracerProvider,
  trace,
} from "@opentelemetry/api";
import { BasicTracerProvider, type SpanProcessor } from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";
import { LinkedContext } from "./linked-context.js";
import { openSpanProcessors } from "./span-export.js";
import { resourceOf, type ServiceIdentity } from "./variables.js";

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

export async function startTracing(service: ServiceIdentity, log: Logger, watcher?: SpanProcessor): Promise<Tracing> {
  const routing = routingProvider();
  if (!routing) return { provider: trace.getTracerProvider(), close: async () => {} };
  const spanProcessors = await openSpanProcessors(log);
  // Spans are created even without an exporter, because their ids go into the log, the audit log and outgoing calls.
  const provider = new BasicTracerProvider({
    resource: resourceOf(service),
    spanProcessors: watcher ? [...spanProcessors, watcher] : spanProcessors,
  });
  routing.servers.push(provider);
  return {
    provider,
    root: new LinkedContext(providerKey, provider),
    close(): Promise<void> {
      routing.servers.splice(routing.servers.indexOf(provider), 1);
      return provider.shutdown();
    },
  };
}
