import { setTimeout as sleep } from "node:timers/promises";
import { Conflict } from "../../store/conflict.js";
import type { Store } from "../../store/store.js";
import type { Write } from "../../store/write.js";
import type { TaskLog } from "../../task/log.js";
import { afterSharedWait } from "./shared-wait.js";

export const retryMs = 250;

export interface WriterListener {
  /** The store is away; the writer keeps trying. */
  stalled(error: unknown): void;
  /** Someone else has written to the task. Nothing more of this run will be stored. */
  lost(): void;
}

/** Commits a running task's log, one write at a time. It outlasts an outage, so that no finished step is forgotten. */
export class RunWriter {
  readonly #store: Store;
  readonly #log: TaskLog;
  readonly #listener: WriterListener;
  #last: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #soon: NodeJS.Immediate | undefined;
  #isWaiting = false;
  #abandoned = false;

  constructor(store: Store, log: TaskLog, listener: WriterListener) {
    this.#store = store;
    this.#log = log;
    this.#listener = listener;
  }

  /** Resolves once all that is in the log is committed. Once it has rejected, it always does. */
  flush(): Promise<void> {
    clearImmediate(this.#soon);
    this.#soon = undefined;
    if (!this.#next) {
      this.#next = this.#last.then(() => this.#write());
      this.#last = this.#next;
    }
    return this.#next;
  }

  /** Commits in the background, together with whatever else this turn of the event loop adds. */
  flushSoon(): void {
    this.#soon ??= setImmediate(() => this.flush().catch(() => {}));
  }

  /** Commits in the background, after a short wait in which other runs' tokens may join the commit. */
  flushShortly(): void {
    if (this.#isWaiting) return;
    this.#isWaiting = true;
    afterSharedWait(() => {
      this.#isWaiting = false;
      this.flush().catch(() => {});
    });
  }

  /** Commits the write that claims the task, in one attempt. No later write goes out unless it succeeds. */
  claim(): Promise<void> {
    this.#last = this.#log.commit();
    return this.#last;
  }

  abandon(): void {
    this.#abandoned = true;
  }

  async #write(): Promise<void> {
    this.#next = undefined;
    if (this.#abandoned) throw new Conflict();
    const write = this.#log.take();
    if (!write) return;
    await this.#store.commit(write).catch((error) => this.#persist(write, error));
    this.#log.markCommitted(write);
  }

  async #persist(write: Write, first: unknown): Promise<void> {
    for (let error = first; !(error instanceof Conflict) && !this.#abandoned; ) {
      this.#listener.stalled(error);
      await sleep(retryMs);
      try {
        return await this.#retry(write);
      } catch (again) {
        error = again;
      }
    }
    this.#listener.lost();
    throw new Conflict();
  }

  async #retry(write: Write): Promise<void> {
    if (this.#abandoned) throw new Conflict();
    try {
      await this.#store.commit(write);
    } catch (error) {
      // If an earlier attempt was stored and only its acknowledgement was lost, the write conflicts with itself.
      if (!(error instanceof Conflict && write.task && (await this.#store.tasks.holds(write.task.row.id, write.task))))
        throw error;
      this.#store.feed.catchUp(write.task.row.id);
    }
  }
}
