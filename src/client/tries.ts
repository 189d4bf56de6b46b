import { setTimeout as sleep } from "node:timers/promises";
import { hasReason, isLasting, Undelivered } from "./call-error.js";
import type { CallOptions } from "./connection.js";

const firstPauseMs = 250;
/** An exchanged token ends with the one that it came from, so in their last second a new one is no better. */
const renewalPauseMs = 100;
const maxPauseMs = 10_000;

/** Rejects with the signal's own reason, as every call does. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Counts failures in a row, and waits longer after each. */
export class Tries {
  readonly #most: number;
  readonly #options: CallOptions;
  #failures = 0;
  #renewed = false;

  constructor(most: number, options: CallOptions) {
    this.#most = most;
    this.#options = options;
  }

  succeeded(): void {
    this.#failures = 0;
    this.#renewed = false;
  }

  /** Resolves when it is time for the next try. Throws `error` if there is to be none. */
  async failed(error: unknown): Promise<void> {
    const { token, signal } = this.#options;
    const renewable = typeof token === "object" && !this.#renewed && !(error instanceof Undelivered);
    if (renewable && hasReason(error, "UNAUTHENTICATED")) {
      this.#renewed = true;
      return pause(renewalPauseMs, signal);
    }
    if (!hasReason(error, "UNAVAILABLE", "RESOURCE_EXHAUSTED") || isLasting(error) || ++this.#failures >= this.#most)
      throw error;
    const { retryAfterMs } = error.details;
    const backoff = firstPauseMs * 2 ** (this.#failures - 1) * (1 + Math.random() / 2);
    await pause(Math.min(maxPauseMs, Math.max(backoff, retryAfterMs ?? 0)), signal);
  }
}

/** For a call that does no harm when it is made twice. */
export async function retried<T>(most: number, options: CallOptions, call: () => Promise<T>): Promise<T> {
  const tries = new Tries(most, options);
  for (;;) {
    try {
      return await call();
    } catch (error) {
      await tries.failed(error);
    }
  }
}
