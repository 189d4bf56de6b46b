import { clock } from "../core/clock.js";
import { unauthenticated } from "../core/errors.js";

const sweepMs = 250;

/** Why some credentials no longer hold at this time, if so. */
export type Objection = (now: number) => string | undefined;

/**
 * Tells open streams when their credentials lapse. One timer asks the question that every call asks,
 * once for all the streams of a session, so there is no cause of a lapse that it could miss.
 */
export class Lapses {
  readonly #watchers = new Map<Objection, Set<{ lapsed(error: Error): void }>>();
  readonly #failed: (error: unknown) => void;
  #timer: NodeJS.Timeout | undefined;

  /** `failed` hears of a watcher that throws, which must not keep the others' streams open. */
  constructor(failed: (error: unknown) => void) {
    this.#failed = failed;
  }

  watch(objection: Objection, lapsed: (error: Error) => void): () => void {
    const watcher = { lapsed };
    const watchers = this.#watchers.get(objection) ?? new Set();
    this.#watchers.set(objection, watchers.add(watcher));
    this.#timer ??= setInterval(() => this.#sweep(), sweepMs).unref();
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(objection);
    };
  }

  close(): void {
    clearInterval(this.#timer);
    this.#watchers.clear();
  }

  #sweep(): void {
    const now = clock.now();
    this.#watchers.forEach((watchers, objection) => {
      const reason = objection(now);
      if (reason === undefined) return;
      const error = unauthenticated(reason);
      this.#watchers.delete(objection);
      for (const watcher of watchers) {
        watchers.delete(watcher);
        try {
          watcher.lapsed(error);
        } catch (failure) {
          this.#failed(failure);
        }
      }
    });
  }
}
