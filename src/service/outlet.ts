import type { Limits } from "../core/limits.js";
import { exhausted } from "../core/limits.js";
import { patientTimeout } from "../core/patient-timeout.js";
import type { StreamResponse } from "../gen/lf/a2a/v1/a2a.js";
import { measureParts } from "../protocol/parts.js";
import { outOfMemory, type Reservation } from "../runtime/capacity/memory.js";
import type { Sink } from "./call.js";

/** Counted as limits.taskBytes counts it, so that a fast skill alone cannot get a healthy reader cut off. */
function sizeOf({ payload }: StreamResponse): number {
  if (payload?.$case === "artifactUpdate") return measureParts(payload.value.artifact?.parts ?? []);
  if (payload?.$case !== "task")
    return 200 + measureParts((payload?.$case === "statusUpdate" && payload.value.status?.message?.parts) || []);
  return [...payload.value.artifacts, ...payload.value.history].reduce(
    (bytes, { parts }) => bytes + measureParts(parts),
    200,
  );
}

/** About what a binding buffers before it says that its reader is behind. */
const bufferedBytes = 64 * 1024;

/** Feeds one reader at its own pace, and cuts it off if it stalls or falls too far behind. */
export class Outlet {
  readonly #sink: Sink;
  readonly #limits: Limits;
  readonly #memory: Reservation;
  readonly #ended: (error?: Error) => void;
  #queue: StreamResponse[] = [];
  #head = 0;
  #bytes = 0;
  /** What the binding holds that the reader has not taken. */
  #unread = 0;
  /** Set while the reader is behind. It cancels the time-out. */
  #stall: (() => void) | undefined;
  #finishing = false;
  #over = false;

  constructor(sink: Sink, limits: Limits, memory: Reservation, ended: (error?: Error) => void) {
    this.#sink = sink;
    this.#limits = limits;
    this.#memory = memory;
    this.#ended = ended;
  }

  push(event: StreamResponse): void {
    if (this.#over || this.#finishing) return;
    const bytes = sizeOf(event);
    // The first event was counted when it was loaded, and a small one for a reader who keeps up costs nothing.
    const costs = event.payload?.$case !== "task" && (this.#stall !== undefined || bytes > bufferedBytes);
    if (costs && !this.#memory.grow(this.#unread + this.#bytes + bytes)) {
      this.cut(outOfMemory());
    } else if (!this.#stall) {
      this.#write(event, bytes);
    } else {
      this.#queue.push(event);
      this.#bytes += bytes;
      if (this.#bytes > this.#limits.streamBufferBytes)
        this.cut(exhausted("The reader fell too far behind; subscribe again", "streamBufferBytes"));
    }
  }

  /** Ends once the reader has had what is queued. */
  finish(): void {
    this.#finishing = true;
    if (this.#head === this.#queue.length) this.cut();
  }

  /** Ends now, dropping what is queued. */
  cut(error?: Error): void {
    if (this.#over) return;
    this.#over = true;
    this.#queue = [];
    this.#stall?.();
    this.#memory.resize(this.#unread);
    this.#ended(error);
  }

  #write(event: StreamResponse, bytes: number): void {
    const keepsUp = this.#sink.write(event);
    this.#unread = keepsUp ? 0 : bytes + bufferedBytes;
    this.#memory.resize(this.#unread + this.#bytes);
    if (keepsUp || this.#over) return;
    const giveUp = (): void => this.cut(exhausted("The reader has stalled; subscribe again", "stallSeconds"));
    this.#stall = patientTimeout(this.#limits.stallSeconds * 1000, giveUp);
    this.#sink.onDrain(() => this.#drain());
  }

  #drain(): void {
    this.#stall?.();
    this.#stall = undefined;
    this.#unread = 0;
    while (!this.#stall && this.#head < this.#queue.length) {
      const event = this.#queue[this.#head++] as StreamResponse;
      const bytes = sizeOf(event);
      this.#bytes -= bytes;
      this.#write(event, bytes);
    }
    this.#memory.resize(this.#over ? 0 : this.#unread + this.#bytes);
    if (this.#head > this.#queue.length / 2) {
      this.#queue = this.#queue.slice(this.#head);
      this.#head = 0;
    }
    if (this.#finishing) this.finish();
  }
}
