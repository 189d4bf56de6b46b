/**
 * The SDK logs nothing when the collector is unreachable. These wrappers log when exports start to fail, and when they
 * work again.
 */
import { type ExportResult, ExportResultCode } from "@opentelemetry/core";
import type { PushMetricExporter } from "@opentelemetry/sdk-metrics";
import type { SpanExporter } from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";

type Export<Batch> = (batch: Batch, done: (result: ExportResult) => void) => void;

function loggedExport<Batch>(exporter: { export: Export<Batch> }, what: string, log: Logger): Export<Batch> {
  let failing = false;
  return (batch, done) =>
    exporter.export(batch, (result) => {
      const failed = result.code !== ExportResultCode.SUCCESS;
      if (failed && !failing) log.warn({ err: result.error }, `${what} cannot be exported, and are being dropped`);
      if (failing && !failed) log.info(`${what} are exported again`);
      failing = failed;
      done(result);
    });
}

export function loggingSpanExporter(exporter: SpanExporter, log: Logger): SpanExporter {
  return {
    export: loggedExport(exporter, "Spans", log),
    forceFlush: exporter.forceFlush?.bind(exporter),
    shutdown: () => exporter.shutdown(),
  };
}

export function loggingMetricExporter(exporter: PushMetricExporter, log: Logger): PushMetricExporter {
  return {
    export: loggedExport(exporter, "Metrics", log),
    forceFlush: () => exporter.forceFlush(),
    shutdown: () => exporter.shutdown(),
    selectAggregation: exporter.selectAggregation?.bind(exporter),
    selectAggregationTemporality: exporter.selectAggregationTemporality?.bind(exporter),
  };
}
