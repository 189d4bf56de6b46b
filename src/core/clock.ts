/**
 * The time as the server sees it. Every deadline, expiry and periodic job asks this clock, so a test can put another in its
 * place and move it forward, and need not wait.
 */

export interface Clock {
  /** Milliseconds since 1970, like `Date.now`. */
  now(): number;
  /** Calls `fire` after `ms`, and returns the function that cancels it. A background timer lets the process end. */
  setTimer(ms: number, fire: () => void, isBackground?: boolean): () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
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
