import { getOrAdd } from "./get-or-add.js";

/** Runs at most `width` jobs under one name at once. The others wait their turn, and hold up no other name. */
export class Lanes {
  readonly #width: number;
  readonly #lanes = new Map<string, { running: number; waiting: Set<() => void> }>();

  constructor(width: number) {
    this.#width = width;
  }

  waiting(name: string): number {
    return this.#lanes.get(name)?.waiting.size ?? 0;
  }

  async run<T>(name: string, job: () => Promise<T>): Promise<T> {
    const lane = getOrAdd(this.#lanes, name, () => ({ running: 0, waiting: new Set<() => void>() }));
    if (lane.running < this.#width) lane.running++;
    else await new Promise<void>((start) => lane.waiting.add(start));
    try {
      return await job();
    } finally {
      const [next] = lane.waiting;
      if (next) {
        lane.waiting.delete(next);
        next();
      } else if (--lane.running === 0) this.#lanes.delete(name);
    }
  }
}
