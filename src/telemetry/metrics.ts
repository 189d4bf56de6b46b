/** The metrics of calls and tasks. Each label comes from a fixed set, or from the agent's own definition. */

import type { Counter, Histogram, Meter, MetricOptions, ObservableResult } from "@opentelemetry/api";
import type { Outcome } from "../core/decision.js";
import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { State } from "../protocol/states.js";
import type { ModelUsage } from "../protocol/usage.js";
import { standardError } from "./log-output.js";
import { attribute, other } from "./names.js";
import { Tally } from "./tally.js";

const gates = ["identity", "skill", "data"] as const;
export type GateLabel = (typeof gates)[number];

const maxModels = 50;
const callSeconds = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
const waitSeconds = [1, 10, 60, 300, 900, 3600, 4 * 3600, 24 * 3600, 7 * 24 * 3600];

/** Creates a histogram of durations in seconds. The SDK's default buckets are meant for milliseconds. */
export function secondsHistogram(meter: Meter, name: string, description: string, buckets = callSeconds): Histogram {
  return meter.createHistogram(name, { unit: "s", description, advice: { explicitBucketBoundaries: buckets } });
}

/** Reports `read()` at each collection. Returns the function that stops it. */
export function gauge(meter: Meter, name: string, options: MetricOptions, read: () => number): () => void {
  const instrument = meter.createObservableGauge(name, options);
  const observe = (result: ObservableResult): void => result.observe(read());
  instrument.addCallback(observe);
  return () => instrument.removeCallback(observe);
}

/** Returns the function that stops the reports. */
export function reportLoad(
  meter: Meter,
  load: () => { streams: number; tasks: number; writes: number; bytes: number },
): () => void {
  const stops = [
    gauge(meter, "warden.streams.open", { description: "Calls that follow a task" }, () => load().streams),
    gauge(meter, "warden.tasks.running", { description: "Tasks that run in this process" }, () => load().tasks),
    gauge(meter, "warden.store.queue.depth", { description: "Writes that wait for a commit" }, () => load().writes),
    gauge(
      meter,
      "warden.memory.in_flight",
      { unit: "By", description: "Requests, running tasks and unread answers" },
      () => load().bytes,
    ),
  ];
  const dropped = meter.createObservableCounter("warden.log.dropped", {
    description: "Log lines that could not be written",
  });
  const observeDropped = (result: ObservableResult): void => result.observe(standardError.dropped);
  dropped.addCallback(observeDropped);
  return () => {
    dropped.removeCallback(observeDropped);
    for (const stop of stops) stop();
  };
}

export class Metrics {
  readonly calls: Histogram;
  readonly #decisions: Tally;
  readonly #tasks: Tally;
  readonly #waits: Histogram;
  readonly #tokens: Counter;
  /**
   * The model names used as labels. Their number is capped, because a skill may report a name that its caller chose.
   */
  readonly #models = new Set<string>();

  constructor(meter: Meter, skills: readonly { readonly id: string }[]) {
    this.calls = secondsHistogram(meter, "rpc.server.call.duration", "Calls, on every binding");
    this.#decisions = new Tally(meter, "warden.decisions", "Answers of the gates", [
      attribute.gate,
      attribute.decisionOutcome,
    ]);
    this.#tasks = new Tally(meter, "warden.tasks", "Tasks that entered a state", [
      attribute.skill,
      attribute.taskState,
    ]);
    this.#waits = secondsHistogram(meter, "warden.task.wait.duration", "Waits that have ended", waitSeconds);
    this.#tokens = meter.createCounter("warden.tokens", { description: "Model tokens that skills reported" });
    // Start these series at 0. If a series began at 1, Prometheus's `increase` would miss the first denial or failure.
    for (const gate of gates) for (const outcome of ["allow", "deny"] as const) this.decided(gate, outcome, 0);
    for (const { id } of skills) for (const state of [State.completed, State.failed]) this.entered(id, state, 0);
  }

  decided(gate: GateLabel, outcome: Outcome | "error", count = 1): void {
    this.#decisions.add(gate, outcome, count);
  }

  entered(skill: string, state: TaskState, count = 1): void {
    this.#tasks.add(skill, state, count);
  }

  waited(skill: string, state: TaskState, seconds: number): void {
    this.#waits.record(seconds, { [attribute.skill]: skill, [attribute.taskState]: state });
  }

  used(skill: string, { model, inputTokens, outputTokens }: ModelUsage): void {
    if (this.#models.size < maxModels) this.#models.add(model);
    const labels = { [attribute.skill]: skill, [attribute.model]: this.#models.has(model) ? model : other };
    this.#tokens.add(inputTokens, { ...labels, [attribute.tokenType]: "input" });
    this.#tokens.add(outputTokens, { ...labels, [attribute.tokenType]: "output" });
  }
}
