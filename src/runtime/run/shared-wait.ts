/**
 * A model writes a token every few milliseconds, and a commit for each would cost many times what the token does. So the
 * tokens of all runs wait for one timer, and then share one commit.
 */
// A test that fakes the global timer and then drops it would otherwise leave all later tokens waiting.
import { setTimeout } from "node:timers";

/** The manual promises at most 25 ms, and a timer may fire a millisecond late. */
const waitMs = 24;

let waiting: (() => void)[] = [];

function release(): void {
  const due = waiting;
  waiting = [];
  for (const proceed of due) proceed();
}

/** Calls `proceed` when the current wait ends, together with all the others that have joined it. */
export function afterSharedWait(proceed: () => void): void {
  if (waiting.push(proceed) === 1) setTimeout(release, waitMs);
}
