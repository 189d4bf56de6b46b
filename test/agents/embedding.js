/** A program that runs servers itself. Usage: embedding.js <own|twice> <configuration>... It takes a line to go on. */
import { createInterface } from "node:readline";
import { context, metrics, propagation, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { startServer } from "a2a-warden";
import agent from "./traced.js";

const [mode, ...files] = process.argv.slice(2);
const input = createInterface(process.stdin);
const lines = input[Symbol.asyncIterator]();

async function serve(...names) {
  const servers = await Promise.all(names.map((name) => startServer(files.shift(), { agent: { ...agent, name } })));
  console.log(JSON.stringify(servers.map(({ ports }) => ports)));
  await lines.next();
  await Promise.all(servers.map((server) => server.close()));
}

if (mode === "own") {
  const spans = new InMemorySpanExporter();
  const reader = new (class extends MetricReader {})();
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  propagation.setGlobalPropagator(new W3CTraceContextPropagator());
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }));
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  await serve("Guest");
  trace.getTracer("program").startSpan("afterwards").end();
  const { scopeMetrics } = (await reader.collect()).resourceMetrics;
  const names = (list) => list.map((each) => each.name ?? each.descriptor.name);
  console.log(JSON.stringify([...names(spans.getFinishedSpans()), ...names(scopeMetrics[0].metrics)]));
} else {
  await serve("One", "Two");
  await serve("Three");
}
input.close();
