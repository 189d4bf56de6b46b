/** Servers of one agent that report to one meter: side by side in a program, or one after another. */
import { AggregationTemporality, MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { expect, test } from "vitest";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";
import { quietTelemetry } from "../support/telemetry.js";

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}

  async completed() {
    const all = (await this.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
    const points = all.find(({ descriptor }) => descriptor.name === "warden.tasks")?.dataPoints;
    return points?.find(({ attributes }) => attributes["a2a.task.state"] === "TASK_STATE_COMPLETED")?.value;
  }
}

const world = await createWorld();

test.each([
  ["CUMULATIVE", [3, 5, 5]],
  ["DELTA", [3, 2, 0]],
] as const)("their %s counts add up", async (temporality, expected) => {
  const reader = new Reader({ aggregationTemporalitySelector: () => AggregationTemporality[temporality] });
  const meter = new MeterProvider({ readers: [reader] }).getMeter("test");
  const complete = async (tasks: number) => {
    const server = await world.site().serve(agentOf(skill("idle", () => {})), { ...quietTelemetry(), meter });
    const sam = await server.as("sam");
    await Promise.all(Array.from({ length: tasks }, () => sam.send("idle")));
    await server.close();
    return reader.completed();
  };
  expect([await complete(3), await complete(2), await reader.completed()]).toEqual(expected);
});
