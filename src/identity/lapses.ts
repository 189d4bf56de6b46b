import { unauthenticated } from "../core/errors.js";
import { clock, every } from "../core/time/clock.js";

const sweepMs = 250;

/** Returns the reason why a session's credentials are not valid at `now`, or undefined if they are valid. */
export type Objection = (now: number) => string | undefined;

/**
 * Tells open streams when their credentials stop being valid, for example because a token expires or a certificate is
 * revoked. A timer repeats the check that every new call goes through, so it finds every cause that a call would. The
 * check runs once for each session, however many streams the session has.
 */
export class Lapses {
  readonly #watchers = new Map<Objection, Set<{ lapsed(error: Error): void }>>();
  readonly #failed: (error: unknown) => void;
  #stopSweeping: (() => void) | undefined;

  /** If a watcher throws, `failed` gets the error, and the other watchers are still told. */
  constructor(failed: (error: unknown) => void) {
    this.#failed = failed;
  }

  /** Calls `lapsed` once, when `objection` first gives a reason. Returns the function that stops watching. */
  watch(objection: Objection, lapsed: (error: Error) => void): () => void {
    const watcher = { lapsed };
    const watchers = this.#watchers.get(objection) ?? new Set();
    this.#watchers.set(objection, watchers.add(watcher));
    this.#stopSweeping ??= every(sweepMs, () => this.#sweep(), true);
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(objection);
    };
  }

  close(): void {
    this.#stopSweeping?.();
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
