import type { Limits } from "../core/limits.js";
import { exhausted } from "../core/limits.js";
import { patientTimeout } from "../core/time/patient-timeout.js";
import type { StreamResponse } from "../gen/lf/a2a/v1/a2a.js";
import { measureParts } from "../protocol/parts.js";
import { outOfMemory, type Reservation } from "../runtime/capacity/memory.js";
import type { Sink } from "./call.js";

/**
 * Measures an event in the same way as `limits.taskBytes`, so that a fast skill alone cannot get a healthy reader
 * disconnected.
 */
function sizeOf({ payload }: StreamResponse): number {
  if (payload?.$case === "artifactUpdate") return measureParts(payload.value.artifact?.parts ?? []);
  if (payload?.$case !== "task")
    return 200 + measureParts((payload?.$case === "statusUpdate" && payload.value.status?.message?.parts) || []);
  return [...payload.value.artifacts, ...payload.value.history].reduce(
    (bytes, { parts }) => bytes + measureParts(parts),
    200,
  );
}

/** Roughly how much a binding buffers before it reports that its reader is behind. */
const bufferedBytes = 64 * 1024;

/** Feeds one reader at its own pace, and cuts it off if it stalls or falls too far behind. */
export class Outlet {
  readonly #sink: Sink;
  readonly #limits: Limits;
  readonly #memory: Reservation;
  readonly #ended: (error?: Error) => void;
  #queue: StreamResponse[] = [];
  #head = 0;
  #queuedBytes = 0;
  /** The bytes in the binding's buffer that the reader has not read yet. */
  #unreadBytes = 0;
  /** Set while the reader is behind. Calling it cancels the stall timeout. */
  #cancelStallTimer: (() => void) | undefined;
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
    // The first event (the task) was counted when it was loaded. A small event for a reader who keeps up needs no
    // reservation.
    const needsMemory =
      event.payload?.$case !== "task" && (this.#cancelStallTimer !== undefined || bytes > bufferedBytes);
    if (needsMemory && !this.#memory.grow(this.#unreadBytes + this.#queuedBytes + bytes)) {
      this.cut(outOfMemory());
    } else if (!this.#cancelStallTimer) {
      this.#write(event, bytes);
    } else {
      this.#queue.push(event);
      this.#queuedBytes += bytes;
      if (this.#queuedBytes > this.#limits.streamBufferBytes)
        this.cut(exhausted("The reader fell too far behind; subscribe again", "streamBufferBytes"));
    }
  }

  /** Ends the stream once all queued events have been written. */
  finish(): void {
    this.#finishing = true;
    if (this.#head === this.#queue.length) this.cut();
  }

  /** Ends now, dropping what is queued. */
  cut(error?: Error): void {
    if (this.#over) return;
    this.#over = true;
    this.#queue = [];
    this.#cancelStallTimer?.();
    this.#memory.resize(this.#unreadBytes);
    this.#ended(error);
  }

  #write(event: StreamResponse, bytes: number): void {
    const keepsUp = this.#sink.write(event);
    this.#unreadBytes = keepsUp ? 0 : bytes + bufferedBytes;
    this.#memory.resize(this.#unreadBytes + this.#queuedBytes);
    if (keepsUp || this.#over) return;
    const giveUp = (): void => this.cut(exhausted("The reader has stalled; subscribe again", "stallSeconds"));
    this.#cancelStallTimer = patientTimeout(this.#limits.stallSeconds * 1000, giveUp);
    this.#sink.onDrain(() => this.#drain());
  }

  #drain(): void {
    this.#cancelStallTimer?.();
    this.#cancelStallTimer = undefined;
    this.#unreadBytes = 0;
    while (!this.#cancelStallTimer && this.#head < this.#queue.length) {
      const event = this.#queue[this.#head++] as StreamResponse;
      const bytes = sizeOf(event);
      this.#queuedBytes -= bytes;
      this.#write(event, bytes);
    }
    this.#memory.resize(this.#over ? 0 : this.#unreadBytes + this.#queuedBytes);
    if (this.#head > this.#queue.length / 2) {
      this.#queue = this.#queue.slice(this.#head);
      this.#head = 0;
    }
    if (this.#finishing) this.finish();
  }
}
