import { getOrAdd } from "./get-or-add.js";

interface Lane {
  used: number;
  readonly waiting: Set<{ readonly weight: number; start(): void }>;
}

/**
 * Runs jobs under one name while their weights add up to at most `width`. The others wait their turn, and hold up no other
 * name. A job that is heavier than that runs alone.
 */
export class Lanes {
  readonly #width: number;
  readonly #lanes = new Map<string, Lane>();

  constructor(width: number) {
    this.#width = width;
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
    return used === 0 || used + weight <= this.#width;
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
