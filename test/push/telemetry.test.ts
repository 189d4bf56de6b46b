import { subscribe } from "node:diagnostics_channel";
import { context, propagation } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { core, metrics, tracing } from "@opentelemetry/sdk-node";
import { expect, test } from "vitest";
import { message } from "../support/caller.js";
import { advance } from "../support/clock.js";
import { startReceiver } from "../support/receiver.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";
import { quietTelemetry } from "../support/telemetry.js";

propagation.setGlobalPropagator(new core.W3CTraceContextPropagator());
context.setGlobalContextManager(new AsyncLocalStorageContextManager());
const exporter = new tracing.InMemorySpanExporter();
const tracer = new tracing.BasicTracerProvider({
  spanProcessors: [new tracing.SimpleSpanProcessor(exporter)],
}).getTracer("test");
const reader = new (class extends metrics.MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
})();
const meter = new metrics.MeterProvider({ readers: [reader] }).getMeter("test");

const receiver = await startReceiver();
const world = await createWorld();
const push = { allow: [receiver.origin] };
const agent = agentOf(skill("idle", () => {}));
const site = world.site({ config: { push } });
const server = await site.serve(agent, { ...quietTelemetry(), tracer, meter });

async function lag() {
  const all = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
  return all.find(({ descriptor }) => descriptor.name === "warden.outbox.lag")?.dataPoints[0].value;
}

test("each attempt is a span in the task's trace, and the lag shows a receiver that is down", async () => {
  receiver.answers.set("/hush", () => 503);
  const configuration = { taskPushNotificationConfig: { url: `${receiver.origin}/hush`, token: "hush" } };
  const task = await (await server.as("sam")).request({ message: message("idle"), configuration });
  await expect.poll(() => server.logs.some(({ failure }) => failure === "HTTP 503")).toBe(true);
  advance(600);
  await expect.poll(lag).toBeGreaterThan(0.5);
  receiver.answers.clear();
  advance(500);
  await expect.poll(() => receiver.story("/hush").at(-1)).toBe("COMPLETED");
  await expect.poll(lag).toBe(0);

  const spans = exporter.getFinishedSpans();
  const attempts = spans.filter(({ name }) => name === "webhook attempt");
  const [{ traceId }] = await site.audit({ taskId: task.id });
  expect(attempts.map((span) => `00-${traceId}-${span.spanContext().spanId}-01`)).toEqual(
    receiver.deliveries.map(({ headers }) => headers.traceparent),
  );
  expect(attempts[0].attributes).toMatchObject({ "a2a.task.id": task.id, "error.type": "HTTP 503" });
  expect(JSON.stringify(attempts.map(({ attributes }) => attributes))).not.toContain("hush");
});

test("a program's own HTTP instrumentation does not record a webhook's URL", async () => {
  // As @opentelemetry/instrumentation-undici does it.
  subscribe("undici:request:create", ({ request }: any) => tracer.startSpan(`POST ${request.path}`).end());
  const configuration = { taskPushNotificationConfig: { url: `${receiver.origin}/secret?key` } };
  await (await server.as("sam")).request({ message: message("idle"), configuration });
  await expect.poll(() => receiver.story("/secret?key").at(-1)).toBe("COMPLETED");
  await fetch(`${receiver.origin}/own`, { method: "POST", body: "{}" });
  const names = exporter.getFinishedSpans().map(({ name }) => name);
  expect(names.filter((name) => /secret|own/.test(name))).toEqual(["POST /own"]);
});

test("the id of the decision to give a webhook up leads to the task's trace and the log", async () => {
  const place = world.site({ config: { push, limits: { webhookAttempts: 2 } } });
  const impatient = await place.serve(agent, { ...quietTelemetry(), tracer });
  receiver.answers.set("/gone", () => 410);
  const configuration = { taskPushNotificationConfig: { url: `${receiver.origin}/gone` } };
  const task = await (await impatient.as("sam")).request({ message: message("idle"), configuration });
  await expect.poll(() => impatient.logs.some(({ failure }) => failure === "HTTP 410")).toBe(true);
  advance(1100);
  const givenUp = () => exporter.getFinishedSpans().find(({ name }) => name === "webhook given up");
  await expect.poll(givenUp).toBeDefined();
  const [first, last] = await place.audit({ taskId: task.id });
  expect(givenUp()?.spanContext().traceId).toBe(first.traceId);
  expect(givenUp()?.attributes).toEqual({
    "a2a.task.id": task.id,
    "warden.decision.id": last.id,
    "warden.decision.cause": `2 attempts at ${receiver.origin} failed, the last with HTTP 410`,
  });
  expect(impatient.logs.filter(({ msg }) => msg.startsWith("A webhook"))).toMatchObject([
    { trace_id: first.traceId, taskId: task.id },
    { trace_id: first.traceId, taskId: task.id, decisionId: last.id },
  ]);
});
