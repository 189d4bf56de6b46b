/**
 * The time as the server sees it. Deadlines, expiries and periodic jobs use this clock, so that a test can replace it and
 * move it forward instead of waiting.
 */

export interface Clock {
  /** Milliseconds since 1970, like `Date.now`. */
  now(): number;
  /** Milliseconds since an arbitrary start, like `performance.now`. Setting the system's date does not change it. */
  monotonic(): number;
  /** Calls `fire` after `ms`, and returns the function that cancels it. A background timer lets the process end. */
  setTimer(ms: number, fire: () => void, isBackground?: boolean): () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  setTimer(ms, fire, isBackground) {
    const timer = setTimeout(fire, ms);
    if (isBackground) timer.unref();
    return () => clearTimeout(timer);
  },
};

export let clock: Clock = systemClock;

/** Replaces the clock of every server in this process. */
export function setClock(next: Clock): void {
  clock = next;
}

/** Calls `fire` every `ms`, like `setInterval`, and returns the function that stops it. For async work, use `repeat`. */
export function every(ms: number, fire: () => void, isBackground?: boolean): () => void {
  const tick = (): void => {
    // The next timer is set first, so that `fire` can cancel it.
    cancel = clock.setTimer(ms, tick, isBackground);
    fire();
  };
  let cancel = clock.setTimer(ms, tick, isBackground);
  return () => cancel();
}

/** Resolves after `ms`. It does not keep the process alive. */
export function backgroundDelay(ms: number): Promise<void> {
  return new Promise((resolve) => void clock.setTimer(ms, resolve, true));
}
