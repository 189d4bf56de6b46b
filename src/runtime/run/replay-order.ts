import type { TaskRecord } from "../../task/record.js";

/** Gives replayed steps their results in the order in which they first finished, so that a race has the same winner. */
export class ReplayOrder {
  /** The finished steps that have not been replayed yet, each with its position in the original order. */
  readonly #places = new Map<string, number>();
  readonly #names: readonly string[];
  /**
   * The position of the earliest step not yet replayed. It is cached because a Map is slow to find its first key after
   * many deletions.
   */
  #earliest = 0;
  #waiting: { readonly place: number; resolve(): void }[] = [];

  constructor({ steps }: TaskRecord) {
    for (const [name, { result, within }] of steps)
      if (result && within === undefined) this.#places.set(name, this.#places.size);
    this.#names = [...this.#places.keys()];
  }

  /**
   * Returns undefined if the step may get its result at once, as the earliest step may. Any other step waits until the
   * end of this turn of the event loop, so that earlier steps can be requested and resolved first.
   */
  turnOf(name: string): Promise<void> | undefined {
    const place = this.#places.get(name);
    if (place === undefined) return undefined;
    while (!this.#places.has(this.#names[this.#earliest] as string)) this.#earliest++;
    this.#places.delete(name);
    if (place === this.#earliest && this.#waiting.every((other) => other.place > place)) return undefined;
    return new Promise((resolve) => {
      if (this.#waiting.push({ place, resolve }) === 1) setImmediate(() => this.#release());
    });
  }

  #release(): void {
    for (const { resolve } of this.#waiting.sort((one, other) => one.place - other.place)) resolve();
    this.#waiting = [];
  }
}
