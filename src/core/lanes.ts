import { getOrAdd } from "./get-or-add.js";

interface Lane {
  used: number;
  readonly waiting: Set<{ readonly weight: number; start(): void }>;
}

/**
 * Limits concurrency separately for each name. Jobs with the same name run together while their weights add up to at
 * most `capacity`. Further jobs wait in order, and do not delay other names. A job that is heavier than `capacity` runs
 * alone.
 */
export class Lanes {
  readonly #capacity: number;
  readonly #lanes = new Map<string, Lane>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  waiting(name: string): number {
    return this.#lanes.get(name)?.waiting.size ?? 0;
  }

  async run<T>(name: string, job: () => Promise<T>, weight = 1): Promise<T> {
    const lane = getOrAdd(this.#lanes, name, (): Lane => ({ used: 0, waiting: new Set() }));
    if (lane.waiting.size === 0 && this.#fits(lane, weight)) lane.used += weight;
    else await new Promise<void>((start) => lane.waiting.add({ weight, start }));
    try {
      return await job();
    } finally {
      lane.used -= weight;
      this.#startWaiting(lane);
      if (lane.used === 0) this.#lanes.delete(name);
    }
  }

  #fits({ used }: Lane, weight: number): boolean {
    return used === 0 || used + weight <= this.#capacity;
  }

  #startWaiting(lane: Lane): void {
    for (const next of lane.waiting) {
      if (!this.#fits(lane, next.weight)) return;
      lane.waiting.delete(next);
      lane.used += next.weight;
      next.start();
    }
  }
}
