import { exhausted } from "../core/limits.js";
import { recentEntries } from "../core/recent-entries.js";
import { clock } from "../core/time/clock.js";

/** A token bucket for each caller, holding one second's worth of calls. */
export class RateLimit {
  readonly #perSecond: number;
  readonly #buckets = recentEntries<{ tokens: number; at: number }>(100_000);

  constructor(perSecond: number) {
    this.#perSecond = perSecond;
  }

  /** Counts one call. If the bucket is empty, throws RESOURCE_EXHAUSTED with the time until the next call is allowed. */
  take(owner: string): void {
    const now = clock.monotonic();
    const full = Math.max(1, this.#perSecond);
    const known = this.#buckets.get(owner);
    const bucket = known ?? { tokens: full, at: now };
    if (!known) this.#buckets.set(owner, bucket);
    bucket.tokens = Math.min(full, bucket.tokens + ((now - bucket.at) / 1000) * this.#perSecond);
    bucket.at = now;
    if (bucket.tokens < 1) {
      throw exhausted(
        "This caller is calling too often",
        "callsPerSecond",
        Math.ceil(((1 - bucket.tokens) / this.#perSecond) * 1000),
      );
    }
    bucket.tokens--;
  }
}
