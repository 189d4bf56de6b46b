/**
 * A clock that tests can move. Importing this file gives it to every server in the test file's process. Until a test moves
 * it, it behaves like the system's. When that test ends, the date is the system's again.
 *
 * Give the server a limit that no test could reach by being slow, and then take it there:
 *
 *     const server = await world.site({ config: { limits: { approvalSeconds: 600 } } }).serve(agent);
 *     // Ask for an approval, and then:
 *     advance(600_000);
 *
 * All servers in the process share the clock, so a test that moves it must not be concurrent. A spawned server does not
 * follow it. Tokens last an hour, unless a test asks for longer ones.
 */
import { AsyncResource } from "node:async_hooks";
import { onTestFinished, vi } from "vitest";
import { setClock, systemClock } from "../../src/core/time/clock.js";

interface Timer {
  readonly ms: number;
  /** In monotonic time. */
  readonly due: number;
  readonly fire: () => void;
  readonly isBackground: boolean | undefined;
  cancelSystemTimer?: () => void;
}

const timers = new Set<Timer>();
let dateOffset = 0;
/** This one is never reset, because monotonic time must not go back. */
let monotonicOffset = 0;
let frozenAt: { date: number; monotonic: number } | undefined;

const now = () => (frozenAt?.date ?? systemClock.now()) + dateOffset;
const monotonic = () => (frozenAt?.monotonic ?? systemClock.monotonic()) + monotonicOffset;

function remove(timer: Timer): boolean {
  timer.cancelSystemTimer?.();
  return timers.delete(timer);
}

function fire(timer: Timer): void {
  if (remove(timer)) timer.fire();
}

function schedule(timer: Timer, ms = Math.max(0, Math.ceil(timer.due - monotonic()))): void {
  timer.cancelSystemTimer?.();
  if (!frozenAt) timer.cancelSystemTimer = systemClock.setTimer(ms, () => fire(timer), timer.isBackground);
}

function rescheduleAll(): void {
  for (const timer of timers) schedule(timer);
}

setClock({
  now,
  monotonic,
  setTimer(ms, callback, isBackground) {
    // A system timer runs its callback in the async context in which it was set, and so must this one.
    const timer = { ms, due: monotonic() + ms, fire: AsyncResource.bind(callback), isBackground };
    timers.add(timer);
    schedule(timer, ms);
    return () => void remove(timer);
  },
});

function restore(): void {
  dateOffset = 0;
  frozenAt = undefined;
  rescheduleAll();
}

/** Moves time forward, and fires the timers that have become due, earliest first. A periodic job runs once. */
export function advance(ms: number): void {
  moveDate(ms);
  monotonicOffset += ms;
  const due = [...timers].filter((timer) => timer.due <= monotonic());
  for (const timer of due.sort((a, b) => a.due - b.due)) fire(timer);
  rescheduleAll();
}

/**
 * Moves the date forward and fires no timer. Use it on Postgres, where `advance` could time out a probe that is under way,
 * and the server would then drop its connections.
 */
export function moveDate(ms: number): void {
  onTestFinished(restore);
  dateOffset += ms;
}

/** Stops time for the rest of the test, so that only the test moves it. Periodic jobs stop too. */
export function freeze(): void {
  onTestFinished(restore);
  frozenAt ??= { date: systemClock.now(), monotonic: Math.ceil(systemClock.monotonic()) };
  rescheduleAll();
}

const timersOf = (ms: number) => [...timers].filter((timer) => timer.ms === ms);

/** Waits until a timer of exactly this length is running. Pick a limit whose length no other timer has. */
export async function timerStarted(ms: number): Promise<void> {
  await vi.waitFor(
    () => {
      if (timersOf(ms).length === 0) throw new Error(`No timer of ${ms} ms was started`);
    },
    { timeout: 25_000, interval: 5 },
  );
}

/** Fires the running timers of exactly this length and no others, and says whether there were any. Time does not move. */
export function fireTimers(ms: number): boolean {
  const found = timersOf(ms);
  for (const timer of found) fire(timer);
  return found.length > 0;
}

/** Waits for a timer of exactly this length, and fires it. */
export async function expireTimer(ms: number): Promise<void> {
  while (!fireTimers(ms)) await timerStarted(ms);
}
