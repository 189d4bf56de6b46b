/** Retries with exponential backoff. */

import { setTimeout as sleep } from "node:timers/promises";
import { hasReason, isPermanent, Undelivered } from "./call-error.js";
import type { CallOptions } from "./connection.js";

const firstPauseMs = 250;
/**
 * The pause before a retry with a new token. An exchanged token expires together with the original token, so in their
 * last second a new one would be refused too.
 */
const renewalPauseMs = 100;
const maxPauseMs = 10_000;

/** Sleeps for `ms`. If `signal` aborts, it rejects with the signal's reason, as every call does. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Counts failures in a row, and waits longer after each. */
export class Tries {
  readonly #maxTries: number;
  readonly #options: CallOptions;
  #failures = 0;
  #renewed = false;

  constructor(maxTries: number, options: CallOptions) {
    this.#maxTries = maxTries;
    this.#options = options;
  }

  succeeded(): void {
    this.#failures = 0;
    this.#renewed = false;
  }

  /** Resolves when it is time for the next try. Throws `error` if the call should not be retried. */
  async failed(error: unknown): Promise<void> {
    const { token, signal } = this.#options;
    const renewable = typeof token === "object" && !this.#renewed && !(error instanceof Undelivered);
    if (renewable && hasReason(error, "UNAUTHENTICATED")) {
      this.#renewed = true;
      return pause(renewalPauseMs, signal);
    }
    if (
      !hasReason(error, "UNAVAILABLE", "RESOURCE_EXHAUSTED") ||
      isPermanent(error) ||
      ++this.#failures >= this.#maxTries
    )
      throw error;
    const { retryAfterMs } = error.details;
    const backoff = firstPauseMs * 2 ** (this.#failures - 1) * (1 + Math.random() / 2);
    await pause(Math.min(maxPauseMs, Math.max(backoff, retryAfterMs ?? 0)), signal);
  }
}

/** Runs `call` with retries. Use it only for calls that are safe to repeat. */
export async function withRetries<T>(maxTries: number, options: CallOptions, call: () => Promise<T>): Promise<T> {
  const tries = new Tries(maxTries, options);
  for (;;) {
    try {
      return await call();
    } catch (error) {
      await tries.failed(error);
    }
  }
}
