import { createTraceState, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { AlwaysOnSampler, BasicTracerProvider } from "@opentelemetry/sdk-trace-base";
import fc from "fast-check";
import { expect, test } from "vitest";
import { LinkedContext } from "../../src/telemetry/linked-context.js";
import { attribute } from "../../src/telemetry/names.js";
import { encodeRequest, QueuedSpan } from "../../src/telemetry/otlp-spans.js";

const hex = (bytes) => Buffer.from(bytes).toString("hex");
const text = fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: "grapheme", minLength: 100, maxLength: 300 }));
const number = fc.oneof(fc.maxSafeInteger(), fc.double({ noNaN: true }), fc.constantFrom(2 ** 63, -(2 ** 63), 2 ** 32));
const value = fc.oneof(
  ...[text, number, fc.boolean()].flatMap((one) => [one, fc.array(fc.option(one), { maxLength: 3 })]),
);
const attributes = fc.dictionary(fc.oneof(text, fc.constantFrom(...Object.values(attribute))), value, { maxKeys: 6 });
const id = (bytes) => fc.uint8Array({ minLength: bytes, maxLength: bytes }).map(hex);
const time = fc.tuple(fc.nat(2 ** 32 - 1), fc.nat(999_999_999));
const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const context = fc.record({
  traceId: id(16),
  spanId: id(8),
  traceFlags: fc.nat(3),
  isRemote: optional(fc.boolean()),
  traceState: optional(fc.constantFrom("", "a=1,b=2").map(createTraceState)),
});
const plan = fc.record({
  provider: fc.nat(1),
  scope: fc.constantFrom(["one"], ["two", "2.0", { schemaUrl: "https://schemas.test/2" }]),
  name: text,
  options: fc.record({
    kind: fc.nat(4),
    attributes,
    startTime: time,
    links: fc.array(fc.record({ context, attributes: optional(attributes) }), { maxLength: 3 }),
  }),
  parent: optional(context),
  events: fc.array(fc.tuple(text, attributes, time), { maxLength: 3 }),
  status: fc.record({ code: fc.nat(2), message: optional(text) }),
  end: time,
});

/** Low limits, so that spans also have dropped attributes, events and links. */
const spanLimits = {
  attributeCountLimit: 4,
  eventCountLimit: 2,
  linkCountLimit: 2,
  attributePerEventCountLimit: 2,
  attributePerLinkCountLimit: 2,
};
const providers = [
  resourceFromAttributes({ "service.name": "légal", "process.pid": 7 }),
  resourceFromAttributes({}, { schemaUrl: "https://schemas.test/1" }),
].map((resource) => new BasicTracerProvider({ resource, spanLimits, sampler: new AlwaysOnSampler() }));

function spanOf({ provider, scope, name, options, parent, events, status, end }) {
  const within = parent ? trace.setSpanContext(ROOT_CONTEXT, parent) : ROOT_CONTEXT;
  const span = providers[provider].getTracer(...scope).startSpan(name, options, within);
  for (const event of events) span.addEvent(...event);
  span.setStatus(status).end(end);
  return span;
}

test("a batch of spans is encoded as OpenTelemetry's own serializer encodes it", () => {
  fc.assert(
    fc.property(fc.array(plan, { maxLength: 5 }), fc.nat(5), (plans, early) => {
      const spans = plans.map(spanOf);
      const queued = spans.map((span) => new QueuedSpan(span));
      for (const span of queued.slice(0, early)) span.encode();
      expect(hex(encodeRequest(queued))).toBe(hex(ProtobufTraceSerializer.serializeRequest(spans)));
    }),
    { seed: 11, numRuns: 300 },
  );
});

test("a span that cannot be encoded is left out, and the rest of its batch is sent", () => {
  const tracer = providers[0].getTracer("one");
  const spans = [{}, { links: [{ context: {} }] }, {}].map((options) => tracer.startSpan("work", options));
  expect(hex(encodeRequest(spans.map((span) => new QueuedSpan(span))))).toBe(
    hex(ProtobufTraceSerializer.serializeRequest([spans[0], spans[2]])),
  );
});

test("a linked context holds what the API's own would, and never changes", () => {
  const keys = [Symbol("a"), Symbol("b"), Symbol("c")];
  const change = fc.record({ from: fc.nat(), key: fc.constantFrom(...keys), value: optional(fc.nat()) });
  fc.assert(
    fc.property(fc.array(change, { maxLength: 20 }), (changes) => {
      const pairs = [[new LinkedContext(keys[0], -1), ROOT_CONTEXT.setValue(keys[0], -1)]];
      for (const { from, key, value } of changes)
        pairs.push(
          pairs[from % pairs.length].map((each) =>
            value === undefined ? each.deleteValue(key) : each.setValue(key, value),
          ),
        );
      for (const [ours, theirs] of pairs)
        expect(keys.map((key) => ours.getValue(key))).toEqual(keys.map((key) => theirs.getValue(key)));
    }),
    { seed: 2, numRuns: 200 },
  );
});
