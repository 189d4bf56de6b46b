/**
 * Encodes spans as OTLP protobuf, in one pass. The output is the same, byte for byte, as that of OpenTelemetry's own
 * serializer, which walks each span twice and would cost a sixth of a call.
 *
 * The field numbers are from opentelemetry-proto's `trace.proto`, `common.proto` and `resource.proto`.
 */
import type { Attributes, HrTime, Link, SpanContext } from "@opentelemetry/api";
import { globalErrorHandler, type InstrumentationScope } from "@opentelemetry/core";
import type { Resource } from "@opentelemetry/resources";
import type { ReadableSpan, TimedEvent } from "@opentelemetry/sdk-trace-base";
import { groupBy } from "../core/get-or-add.js";
import { WireWriter } from "../protocol/wire.js";
import { attribute } from "./names.js";

/** Protobuf's wire types. */
const [varint, fixed64, delimited, fixed32] = [0, 1, 2, 5];

const shared = new WireWriter();

const writeKey = (key: string, writer: WireWriter): WireWriter =>
  writer.tag(1, delimited).string(key).tag(2, delimited);

/** The start of a `KeyValue` for each of the server's own attributes. */
const encodedKeys = new Map<string, Buffer>(
  Object.values(attribute).map((key) => [key, Buffer.from(shared.encode(writeKey, key))]),
);

/** An `AnyValue`. An array may hold nulls, which are left empty. */
function writeValue(value: unknown, writer: WireWriter): WireWriter {
  writer.fork();
  if (typeof value === "string") writer.tag(1, delimited).string(value);
  else if (typeof value === "boolean") writer.tag(2, varint).bool(value);
  else if (typeof value === "number") {
    if (Number.isInteger(value) && value >= -(2 ** 63) && value < 2 ** 63) writer.tag(3, varint).int64(value);
    else writer.tag(4, fixed64).double(value);
  } else if (Array.isArray(value)) {
    writer.tag(5, delimited).fork();
    for (const item of value) writeValue(item, writer.tag(1, delimited));
    writer.join();
  }
  return writer.join();
}

function writeAttributes(field: number, attributes: Attributes | undefined, writer: WireWriter): void {
  for (const key in attributes) {
    const encodedKey = encodedKeys.get(key);
    writer.tag(field, delimited).fork();
    writeValue(attributes[key], encodedKey ? writer.raw(encodedKey) : writeKey(key, writer)).join();
  }
}

/** Nanoseconds since 1970 do not fit in a double, so the two halves of the number are worked out apart. */
function writeTime(field: number, [seconds, nanos]: HrTime, writer: WireWriter): void {
  const upper = Math.floor(seconds / 2 ** 16) * 1e9;
  const lower = (upper % 2 ** 16) * 2 ** 16 + (seconds & 0xffff) * 1e9 + nanos;
  const high = Math.floor(upper / 2 ** 16) + Math.floor(lower / 2 ** 32);
  writer
    .tag(field, fixed64)
    .fixed32(lower >>> 0)
    .fixed32(high >>> 0);
}

/** A `Span` and a `Link` begin with the same three fields. */
function writeIds({ traceId, spanId, traceState }: SpanContext, writer: WireWriter): void {
  writer.tag(1, delimited).hex(traceId).tag(2, delimited).hex(spanId);
  const state = traceState?.serialize();
  if (state) writer.tag(3, delimited).string(state);
}

/** Bit 8 says that bit 9 is known, and bit 9 that the parent, or the linked span, is in another process. */
const flagsOf = (traceFlags: number, isRemote = false): number => (traceFlags & 0xff) | 0x100 | (isRemote ? 0x200 : 0);

function writeEvent({ time, name, attributes, droppedAttributesCount = 0 }: TimedEvent, writer: WireWriter): void {
  writeTime(1, time, writer.tag(11, delimited).fork());
  writeAttributes(3, attributes, writer.tag(2, delimited).string(name));
  writer.tag(4, varint).uint32(droppedAttributesCount).join();
}

function writeLink({ context, attributes, droppedAttributesCount = 0 }: Link, writer: WireWriter): void {
  writeIds(context, writer.tag(13, delimited).fork());
  writeAttributes(4, attributes, writer);
  writer.tag(5, varint).uint32(droppedAttributesCount);
  writer.tag(6, fixed32).fixed32(flagsOf(context.traceFlags, context.isRemote)).join();
}

/** Writes the span as an item of `ScopeSpans.spans`. */
function writeSpan(span: ReadableSpan, writer: WireWriter): void {
  const { parentSpanContext: parent, status } = span;
  writeIds(span.spanContext(), writer.tag(2, delimited).fork());
  if (parent?.spanId) writer.tag(4, delimited).hex(parent.spanId);
  writer.tag(5, delimited).string(span.name);
  // OTLP's kinds begin with "unspecified", which the API lacks.
  writer.tag(6, varint).uint32(span.kind + 1);
  writeTime(7, span.startTime, writer);
  writeTime(8, span.endTime, writer);
  writeAttributes(9, span.attributes, writer);
  writer.tag(10, varint).uint32(span.droppedAttributesCount);
  for (const event of span.events) writeEvent(event, writer);
  writer.tag(12, varint).uint32(span.droppedEventsCount);
  for (const link of span.links) writeLink(link, writer);
  writer.tag(14, varint).uint32(span.droppedLinksCount);
  writer.tag(15, delimited).fork();
  if (status.message) writer.tag(2, delimited).string(status.message);
  writer.tag(3, varint).uint32(status.code).join();
  writer.tag(16, fixed32).fixed32(flagsOf(span.spanContext().traceFlags, parent?.isRemote)).join();
}

/** A span as it waits to be exported. It has all that `BatchSpanProcessor` reads of a span. */
export class QueuedSpan implements Pick<ReadableSpan, "resource" | "instrumentationScope"> {
  readonly resource: Resource;
  readonly instrumentationScope: InstrumentationScope;
  readonly traceFlags: number;
  #content: ReadableSpan | Buffer;

  constructor(span: ReadableSpan) {
    this.resource = span.resource;
    this.instrumentationScope = span.instrumentationScope;
    this.traceFlags = span.spanContext().traceFlags;
    this.#content = span;
  }

  spanContext(): Pick<SpanContext, "traceFlags"> {
    return this;
  }

  /** Returns the span's bytes, and from then on keeps only those. A span too malformed to encode is left out. */
  encode(): Buffer {
    if (this.#content instanceof Buffer) return this.#content;
    try {
      this.#content = shared.encode(writeSpan, this.#content as ReadableSpan);
    } catch (error) {
      globalErrorHandler(error as Error);
      this.#content = Buffer.alloc(0);
    }
    return this.#content;
  }
}

function writeScopeSpans(scope: InstrumentationScope, spans: readonly QueuedSpan[], writer: WireWriter): void {
  writer.tag(2, delimited).fork();
  writer.tag(1, delimited).fork().tag(1, delimited).string(scope.name);
  if (scope.version) writer.tag(2, delimited).string(scope.version);
  writer.join();
  for (const span of spans) writer.raw(span.encode());
  if (scope.schemaUrl) writer.tag(3, delimited).string(scope.schemaUrl);
  writer.join();
}

function writeRequest(spans: readonly QueuedSpan[], writer: WireWriter): void {
  for (const [resource, ofResource] of groupBy(spans, (span) => span.resource)) {
    writeAttributes(1, resource.attributes, writer.tag(1, delimited).fork().tag(1, delimited).fork());
    writer.tag(2, varint).uint32(0).join();
    for (const [scope, ofScope] of groupBy(ofResource, (span) => span.instrumentationScope))
      writeScopeSpans(scope, ofScope, writer);
    if (resource.schemaUrl) writer.tag(3, delimited).string(resource.schemaUrl);
    writer.join();
  }
}

/** Returns an `ExportTraceServiceRequest`. */
export function encodeRequest(spans: readonly QueuedSpan[]): Buffer {
  return new WireWriter().encode(writeRequest, spans);
}
