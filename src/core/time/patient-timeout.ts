/**
 * A timeout that does not count the time for which the event loop was blocked. After a skill has blocked the loop,
 * ordinary timers fire immediately, before the responses that arrived meanwhile have been read.
 */
import { clock } from "./clock.js";

const tickMs = 250;
/** A tick that is later than this means that the loop was blocked. */
const graceMs = 500;

let ticker: NodeJS.Timeout | undefined;
let lastTick = 0;
let blockedBefore = 0;

/** Returns the total time for which the event loop has been blocked. The first call starts the measurement. */
function blockedMs(): number {
  if (!ticker) {
    lastTick = performance.now();
    ticker = setInterval(() => {
      blockedBefore = blockedMs();
      lastTick = performance.now();
    }, tickMs).unref();
  }
  const late = performance.now() - lastTick - tickMs;
  return blockedBefore + (late > graceMs ? late : 0);
}

/** Calls `expired` after `ms` of time in which the process could work. Returns the function that cancels it. */
export function patientTimeout(ms: number, expired: () => void): () => void {
  let blocked = blockedMs();
  const check = (): void => {
    const now = blockedMs();
    const lost = now - blocked;
    blocked = now;
    if (lost > graceMs) cancel = clock.setTimer(Math.min(ms, lost), check);
    else expired();
  };
  let cancel = clock.setTimer(ms, check);
  return () => cancel();
}

/** Settles as `work` does. If the timeout expires first, it settles with what `late` returns or throws. */
export function withTimeout<T, Late>(work: Promise<T>, ms: number, late: () => Late): Promise<T | Late> {
  return new Promise((resolve, reject) => {
    const cancel = patientTimeout(ms, () => resolve(Promise.resolve().then(late)));
    work.then(resolve, reject).then(cancel);
  });
}
