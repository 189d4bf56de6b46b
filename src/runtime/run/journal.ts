/** Stores what a run adds to its task's log, and keeps that within the limits on size and memory. */
import { setTimeout as sleep } from "node:timers/promises";
import { hasReason } from "../../client/call-error.js";
import type { Limits } from "../../core/limits.js";
import type { TaskLog } from "../../task/log.js";
import type { Reservation } from "../capacity/memory.js";
import type { RunControl } from "./control.js";
import { type RunWriter, retryMs } from "./writer.js";

/** A skill that gets this far ahead of the store waits for it. */
const maxUncommitted = { events: 512, bytes: 256 * 1024 };

export class Journal {
  /** The size of what the run has loaded beside its record: step results to replay, other tasks, and uploads. */
  loadedBytes: number;
  /** How many progress reports the skill has made in this run, outside steps. */
  progressReports = 0;
  /** A step that finished after the skill had been told that the run is stopping. */
  lateStep: string | undefined;
  readonly #log: TaskLog;
  readonly #writer: RunWriter;
  readonly #control: RunControl;
  readonly #memory: Reservation;
  readonly #limits: Limits;

  constructor(log: TaskLog, writer: RunWriter, control: RunControl, memory: Reservation, limits: Limits) {
    this.#log = log;
    this.#writer = writer;
    this.#control = control;
    this.#memory = memory;
    this.#limits = limits;
    this.loadedBytes = log.record.unloadedBytes;
  }

  /** Resolves once the log is committed. It throws if the run is over by then. */
  async commit(): Promise<void> {
    await this.#writer.flush().catch(() => {});
    this.#control.throwIfOver();
    if (this.#memory.isCounted) this.#memory.resize(this.#heldBytes);
  }

  /** Commits in the background. */
  commitSoon(): void {
    this.#writer.flushSoon();
  }

  /**
   * Commits in the background, unless the skill is so far ahead that it has to wait. With `mayShare`, the commit may
   * wait a few milliseconds for more tokens.
   */
  keepUp(mayShare = false): Promise<void> | undefined {
    const { waiting, uncommittedBytes } = this.#log;
    if (waiting >= maxUncommitted.events || uncommittedBytes > maxUncommitted.bytes) return this.commit();
    if (mayShare) this.#writer.flushShortly();
    else this.commitSoon();
    return undefined;
  }

  /** Runs `query`, and retries it for as long as the store is unavailable and the run is not over. */
  async read<T>(query: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await query();
      } catch (error) {
        if (!hasReason(error, "UNAVAILABLE")) throw error;
      }
      await sleep(retryMs);
      this.#control.throwIfOver();
    }
  }

  /** Fails the task unless there is memory for it to hold `bytes` more. */
  checkMemory(bytes: number): void {
    if (!this.#memory.grow(this.#heldBytes + bytes))
      throw this.#control.fail("The tenant's running tasks hold too much output (limits.memoryBytes)");
  }

  /** Fails the task unless its record can take `bytes` more. */
  checkRecordRoom(bytes: number): void {
    const { recordBytes } = this.#limits;
    if (this.#log.record.storedBytes + bytes > recordBytes)
      throw this.#control.fail(`The task's record is past limits.recordBytes (${recordBytes})`);
  }

  get #heldBytes(): number {
    return this.#log.record.heldBytes + this.loadedBytes + this.#log.uncommittedBytes;
  }
}
