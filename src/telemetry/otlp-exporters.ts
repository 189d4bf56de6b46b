/**
 * OpenTelemetry's OTLP exporters, put together from their own parts around our encoder. Addresses, headers,
 * certificates, compression and retries therefore work as they do in the stock exporters.
 */
import { type IOtlpExportDelegate, OTLPExporterBase } from "@opentelemetry/otlp-exporter-base";
import { convertLegacyHttpOptions, createOtlpHttpExportDelegate } from "@opentelemetry/otlp-exporter-base/node-http";
import { convertLegacyOtlpGrpcOptions, createOtlpGrpcExportDelegate } from "@opentelemetry/otlp-grpc-exporter-base";
import { ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import type { SpanExporter } from "@opentelemetry/sdk-trace-base";
import { encodeRequest, type QueuedSpan } from "./otlp-spans.js";
import { otlpOptions } from "./variables.js";

const serializer = { ...ProtobufTraceSerializer, serializeRequest: encodeRequest };
const counter = { name: "span", countItems: (spans: QueuedSpan[]): number => spans.length } as const;

/** The exporter must be given `QueuedSpan`s. */
function exporterOf(delegate: IOtlpExportDelegate<QueuedSpan[]>): SpanExporter {
  return new OTLPExporterBase(delegate) as unknown as SpanExporter;
}

export function httpExporter(): SpanExporter {
  const headers = { "Content-Type": "application/x-protobuf" };
  const options = convertLegacyHttpOptions(otlpOptions("TRACES"), "TRACES", "v1/traces", headers);
  return exporterOf(createOtlpHttpExportDelegate(options, serializer, "otlp_http_span_exporter", counter, undefined));
}

export function grpcExporter(): SpanExporter {
  return exporterOf(
    createOtlpGrpcExportDelegate(
      convertLegacyOtlpGrpcOptions(otlpOptions("TRACES"), "TRACES"),
      serializer,
      "otlp_grpc_span_exporter",
      counter,
      undefined,
      "TraceExportService",
      "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    ),
  );
}
