/**
 * A time-out that does not count the time for which this process was blocked. When a skill holds the event loop, every
 * ordinary timer fires the moment that it lets go, before the answers that arrived meanwhile have been read.
 */
import { clock } from "./clock.js";

const tickMs = 250;
/** A tick that is later than this means that the loop was blocked. */
const graceMs = 500;

let ticker: NodeJS.Timeout | undefined;
let lastTick = 0;
let blockedBefore = 0;

/** How long the event loop has been blocked in all. */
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

/** Settles as `work` does, or with what `late` gives or throws once a patient time-out has expired. */
export function withinTime<T, Late>(work: Promise<T>, ms: number, late: () => Late): Promise<T | Late> {
  return new Promise((resolve, reject) => {
    const cancel = patientTimeout(ms, () => resolve(Promise.resolve().then(late)));
    work.then(resolve, reject).then(cancel);
  });
}
