/** The ways in which a call stops waiting: its time-out, its signal, or its withdrawal. */

import { WardenError } from "../core/errors.js";
import { Undelivered } from "./call-error.js";
import type { LinkCall } from "./link.js";

const lingerMs = 100;

export class TimedOut extends WardenError {
  constructor(ms: number) {
    super("UNAVAILABLE", `The agent did not answer within ${ms / 1000} s`);
  }
}

/**
 * An exchange's responses, for as long as each comes within `ms`. No first one is an error. Later silence just
 * ends the stream: the task may be quiet or the connection dead, and subscribing again tells which.
 */
export async function* withinTimeout(
  exchange: LinkCall,
  ms: number | undefined,
  signal?: AbortSignal,
): AsyncGenerator<unknown> {
  let answered = false;
  let waiting = true;
  let silent = false;
  const expire = (): void => {
    silent = waiting;
    if (silent) exchange.cancel();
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
    if (!silent || (!answered && error instanceof Undelivered)) throw error;
    if (!answered) throw new TimedOut(ms as number);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", exchange.cancel);
    if (!waiting) void letEnd(exchange);
  }
}

/** A reader leaves at a task's last event, just ahead of the stream's end. Cancelling would cost an HTTP socket. */
async function letEnd({ responses, cancel }: LinkCall): Promise<void> {
  const timer = setTimeout(cancel, lingerMs);
  const next = await responses.next().catch(() => undefined);
  clearTimeout(timer);
  if (!next?.done) cancel();
}

/** Stops waiting for work that others share, and so cannot be stopped itself. */
export function unlessAborted<T>(work: T | Promise<T>, signal: AbortSignal | undefined): T | Promise<T> {
  if (!signal || !(work instanceof Promise)) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Waits for something that a message needs before it can leave. Once it is withdrawn, that is the only outcome. */
export async function unlessWithdrawn<T>(work: Promise<T>, withdrawn: AbortSignal | undefined): Promise<T> {
  try {
    const result = await unlessAborted(work, withdrawn);
    withdrawn?.throwIfAborted();
    return result;
  } catch (error) {
    throw withdrawn?.aborted ? new Undelivered("UNAVAILABLE", "The message was withdrawn before it left") : error;
  }
}
