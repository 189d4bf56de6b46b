/** Collects spans in the process, to show traces with no tooling. It is for development: nothing is kept for long. */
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

/** A stream stays open while its task is parked, and is not waited for then. */
function isAtRest(spans: readonly ReadableSpan[]): boolean {
  const open = spans.filter((span) => !span.ended);
  return open.every(
    ({ kind, attributes }) => kind === SpanKind.SERVER && isParked(attributes[attribute.taskState] as TaskState),
  );
}

/** Give it to `startTelemetry` as the `watcher` of one server or several. */
export class Waterfalls implements SpanProcessor {
  readonly #traces = new LRUCache<string, ReadableSpan[]>({ max: 200 });
  readonly #timers = new Map<string, NodeJS.Timeout>();
  /** The traces in which no span has begun since they were printed. A stream that merely closes is no news. */
  readonly #printed = new WeakSet<ReadableSpan[]>();
  readonly #print: (waterfall: string) => void;

  /** `print` gets a trace each time that it comes to rest. */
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
    this.#timers.set(traceId, setTimeout(() => this.#offer(traceId), quietMs).unref());
  }

  /** Prints now what would be printed in a moment. */
  async forceFlush(): Promise<void> {
    for (const traceId of this.#timers.keys()) this.#offer(traceId);
  }

  shutdown(): Promise<void> {
    return this.forceFlush();
  }

  #offer(traceId: string): void {
    clearTimeout(this.#timers.get(traceId));
    this.#timers.delete(traceId);
    const spans = this.#traces.peek(traceId);
    if (!spans || this.#printed.has(spans) || !isAtRest(spans)) return;
    this.#printed.add(spans);
    this.#print(drawTrace(spans));
  }
}

/** For someone at a terminal: the log in words on standard error, and each trace on standard output. */
export function onScreen(): TelemetryOptions {
  return {
    log: openLog(readable((line) => process.stderr.write(`${line}\n`))),
    watcher: new Waterfalls((waterfall) => process.stdout.write(`\n${waterfall}\n`)),
  };
}
