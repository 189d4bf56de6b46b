/** Builds the processors that queue finished spans and export them, as the `OTEL_*` variables ask. */
import { metrics, TraceFlags } from "@opentelemetry/api";
import {
  BatchSpanProcessor,
  ConsoleSpanExporter,
  type ReadableSpan,
  type SpanExporter,
  type SpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";
import { loggingSpanExporter } from "./export-failures.js";
import { QueuedSpan } from "./otlp-spans.js";
import { exportersFor, otlpOptions, positive, protocolFor } from "./variables.js";

/**
 * Only one batch is exported at a time, so the SDK's default sizes would drop spans at a few thousand calls a second.
 */
function batchSettings(): ConstructorParameters<typeof BatchSpanProcessor>[1] {
  const maxQueueSize = positive("OTEL_BSP_MAX_QUEUE_SIZE", 32_768);
  const settings = {
    maxQueueSize,
    maxExportBatchSize: Math.min(maxQueueSize, positive("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 2048)),
    // The delay is short because queued spans are lost if the process is killed.
    scheduledDelayMillis: positive("OTEL_BSP_SCHEDULE_DELAY", 1000),
    selfObsMeterProvider: metrics.getMeterProvider(),
  };
  return settings;
}

const spansEncodedTogether = 64;

/**
 * Encodes spans soon after they end. The queue then holds a few bytes in place of many objects that the garbage collector
 * would have to move, and no call waits while a whole batch is encoded. Encoding a few dozen in a row keeps the encoder
 * in the CPU's cache.
 */
class EncodingProcessor extends BatchSpanProcessor {
  readonly #fresh: QueuedSpan[] = [];

  override onEnd(span: ReadableSpan): void {
    if ((span.spanContext().traceFlags & TraceFlags.SAMPLED) === 0) return;
    const queued = new QueuedSpan(span);
    super.onEnd(queued as unknown as ReadableSpan);
    if (this.#fresh.push(queued) === spansEncodedTogether) for (const each of this.#fresh.splice(0)) each.encode();
  }
}

type Opener = (log: Logger) => Promise<SpanProcessor>;

function opener(open: () => Promise<SpanExporter>, Processor = BatchSpanProcessor): Opener {
  return async (log) => new Processor(loggingSpanExporter(await open(), log), batchSettings());
}

const otlp = {
  grpc: opener(async () => (await import("./otlp-exporters.js")).grpcExporter(), EncodingProcessor),
  "http/protobuf": opener(async () => (await import("./otlp-exporters.js")).httpExporter(), EncodingProcessor),
  "http/json": opener(async () => {
    const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-http");
    return new OTLPTraceExporter(otlpOptions("TRACES"));
  }),
};

const openers: Record<string, Opener> = {
  otlp: (log) => protocolFor("TRACES", otlp)(log),
  zipkin: opener(async () => new (await import("@opentelemetry/exporter-zipkin")).ZipkinExporter()),
  console: opener(async () => new ConsoleSpanExporter()),
};

export async function openSpanProcessors(log: Logger): Promise<SpanProcessor[]> {
  return Promise.all(exportersFor("TRACES", openers).map((open) => open(log)));
}
