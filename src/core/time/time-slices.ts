import { setImmediate as nextTurn } from "node:timers/promises";

/**
 * Slices are short because a call needs about a dozen turns of the event loop, and waits for one slice in each turn.
 */
const sliceMs = 1;

/** Does long work a little at a time, so that calls are served in between. */
export async function forEachInSlices<Item>(items: Iterable<Item>, work: (item: Item) => void): Promise<void> {
  let until = performance.now() + sliceMs;
  for (const item of items) {
    work(item);
    if (performance.now() < until) continue;
    await nextTurn();
    until = performance.now() + sliceMs;
  }
}
