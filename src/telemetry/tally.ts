import type { Meter } from "@opentelemetry/api";
import { getOrAdd } from "../core/get-or-add.js";

type Counts = Map<string, Map<string, number>>;

/**
 * The counts are stored on the meter, so that servers that share a meter add to the same counts. With separate counts,
 * the SDK would report only the last server's.
 */
const countsKey = Symbol("counts");

/**
 * A fast counter with two labels, for code that runs on every call. The SDK's counter hashes its labels on each add.
 */
export class Tally {
  readonly #counts: Counts;

  constructor(
    meter: Meter & { [countsKey]?: Map<string, Counts> },
    name: string,
    description: string,
    [first, second]: readonly [string, string],
  ) {
    meter[countsKey] ??= new Map();
    this.#counts = getOrAdd(meter[countsKey], name, () => {
      const all: Counts = new Map();
      meter.createObservableCounter(name, { description }).addCallback((result) => {
        for (const [one, counts] of all)
          for (const [other, count] of counts) result.observe(count, { [first]: one, [second]: other });
      });
      return all;
    });
  }

  add(one: string, other: string, count: number): void {
    const counts = getOrAdd(this.#counts, one, () => new Map<string, number>());
    counts.set(other, (counts.get(other) ?? 0) + count);
  }
}
