import { setImmediate as nextTurn } from "node:timers/promises";

const sliceMs = 5;

/** Does long work a few milliseconds at a time, so that calls are served in between. */
export async function forEachInSlices<Item>(items: Iterable<Item>, work: (item: Item) => void): Promise<void> {
  let until = performance.now() + sliceMs;
  for (const item of items) {
    work(item);
    if (performance.now() < until) continue;
    await nextTurn();
    until = performance.now() + sliceMs;
  }
}
