/**
 * Collects spans in memory and prints their traces, so that no collector is needed. It is for development, and keeps
 * only recent traces.
 */
import { SpanKind } from "@opentelemetry/api";
import type { ReadableSpan, SpanProcessor } from "@opentelemetry/sdk-trace-base";
import { LRUCache } from "lru-cache";
import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { isParked } from "../protocol/states.js";
import { drawTrace } from "./drawing.js";
import { openLog } from "./log.js";
import { attribute } from "./names.js";
import { readable } from "./readable-log.js";
import type { TelemetryOptions } from "./start.js";

const maxSpans = 2000;
const quietMs = 100;

/** Whether all spans have ended, apart from streams of a parked task, which stay open while the task waits. */
function isIdle(spans: readonly ReadableSpan[]): boolean {
  const open = spans.filter((span) => !span.ended);
  return open.every(
    ({ kind, attributes }) => kind === SpanKind.SERVER && isParked(attributes[attribute.taskState] as TaskState),
  );
}

/** A span processor that prints traces. Pass it to `startTelemetry` as the `watcher` of one or more servers. */
export class Waterfalls implements SpanProcessor {
  readonly #traces = new LRUCache<string, ReadableSpan[]>({ max: 200 });
  readonly #timers = new Map<string, NodeJS.Timeout>();
  /**
   * The traces in which no span has started since they were printed. They are not printed again when a stream closes.
   */
  readonly #printed = new WeakSet<ReadableSpan[]>();
  readonly #print: (waterfall: string) => void;

  /** `print` is called with the drawing of a trace each time that the trace becomes idle. */
  constructor(print: (waterfall: string) => void) {
    this.#print = print;
  }

  onStart(span: ReadableSpan): void {
    const { traceId } = span.spanContext();
    const spans = this.#traces.get(traceId) ?? [];
    if (spans.length < maxSpans) spans.push(span);
    this.#traces.set(traceId, spans);
    this.#printed.delete(spans);
  }

  onEnd(span: ReadableSpan): void {
    const { traceId } = span.spanContext();
    clearTimeout(this.#timers.get(traceId));
    this.#timers.set(traceId, setTimeout(() => this.#printIfIdle(traceId), quietMs).unref());
  }

  /** Prints the idle traces now, without waiting for their timers. */
  async forceFlush(): Promise<void> {
    for (const traceId of this.#timers.keys()) this.#printIfIdle(traceId);
  }

  shutdown(): Promise<void> {
    return this.forceFlush();
  }

  #printIfIdle(traceId: string): void {
    clearTimeout(this.#timers.get(traceId));
    this.#timers.delete(traceId);
    const spans = this.#traces.peek(traceId);
    if (!spans || this.#printed.has(spans) || !isIdle(spans)) return;
    this.#printed.add(spans);
    this.#print(drawTrace(spans));
  }
}

/** Options for a terminal: a readable log on standard error, and each trace on standard output. */
export function onScreen(): TelemetryOptions {
  return {
    log: openLog(readable((line) => process.stderr.write(`${line}\n`))),
    watcher: new Waterfalls((waterfall) => process.stdout.write(`\n${waterfall}\n`)),
  };
}
