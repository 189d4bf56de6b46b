/** The three ways in which a call stops waiting: a timeout, an abort signal, or the withdrawal of its message. */

import { WardenError } from "../core/errors.js";
import { Undelivered } from "./call-error.js";
import type { LinkCall } from "./links/link.js";

const lingerMs = 100;

export class TimedOut extends WardenError {
  constructor(ms: number) {
    super("UNAVAILABLE", `The agent did not answer within ${ms / 1000} s`);
  }
}

/**
 * Yields a call's responses as long as each arrives within `ms`. A timeout before the first response is an error. A
 * later timeout only ends the stream: the task may be idle or the connection may be dead, and subscribing again shows
 * which.
 */
export async function* withinTimeout(
  exchange: LinkCall,
  ms: number | undefined,
  signal?: AbortSignal,
): AsyncGenerator<unknown> {
  let answered = false;
  let waiting = true;
  let timedOut = false;
  const expire = (): void => {
    timedOut = waiting;
    if (timedOut) exchange.cancel();
  };
  const timer = ms === undefined ? undefined : setTimeout(expire, ms);
  signal?.addEventListener("abort", exchange.cancel);
  const { responses } = exchange;
  try {
    for (let next = await responses.next(); !next.done; next = await responses.next()) {
      waiting = false;
      signal?.throwIfAborted();
      answered = true;
      yield next.value;
      waiting = true;
      timer?.refresh();
    }
  } catch (error) {
    exchange.cancel();
    signal?.throwIfAborted();
    if (!timedOut || (!answered && error instanceof Undelivered)) throw error;
    if (!answered) throw new TimedOut(ms as number);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", exchange.cancel);
    if (!waiting) void drainOrCancel(exchange);
  }
}

/**
 * Gives a stream a moment to end before cancelling it. A consumer stops at the task's last event, just before the
 * stream ends, and cancelling at that point would close a reusable HTTP socket.
 */
async function drainOrCancel({ responses, cancel }: LinkCall): Promise<void> {
  const timer = setTimeout(cancel, lingerMs);
  const next = await responses.next().catch(() => undefined);
  clearTimeout(timer);
  if (!next?.done) cancel();
}

/** Stops waiting for `work` when `signal` aborts. The work itself continues, because other calls may share it. */
export function unlessAborted<T>(work: T | Promise<T>, signal: AbortSignal | undefined): T | Promise<T> {
  if (!signal || !(work instanceof Promise)) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/**
 * Waits for something that is needed to send a message. If the message is withdrawn meanwhile, it throws `Undelivered`,
 * whatever the outcome of `work`.
 */
export async function unlessWithdrawn<T>(work: Promise<T>, withdrawn: AbortSignal | undefined): Promise<T> {
  try {
    const result = await unlessAborted(work, withdrawn);
    withdrawn?.throwIfAborted();
    return result;
  } catch (error) {
    throw withdrawn?.aborted ? new Undelivered("UNAVAILABLE", "The message was withdrawn before it left") : error;
  }
}
