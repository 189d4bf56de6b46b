/**
 * Decides when a worker that has no row in the `workers` table is really gone. A crash or a failover of the database can
 * lose the row of a healthy replica, which writes it again as soon as it reconnects. If the others took over its tasks at
 * once, they would cut off steps that are still running. So a missing worker gets a whole lease to come back.
 */

import { recentEntries } from "../../core/recent-entries.js";
import { clock } from "../../core/time/clock.js";
import { leaseMs } from "./settings.js";

export class Absences {
  /** When each worker was first found missing. */
  readonly #since = recentEntries<number>(10_000);

  /** Records that the worker's lease has run out, so it gets no more time. */
  evicted(worker: string): void {
    this.#since.set(worker, -Infinity);
  }

  /** Returns those of `workers` that are gone, given the ones that have a row now. */
  gone(workers: readonly string[], present: readonly string[]): string[] {
    for (const worker of present) this.#since.delete(worker);
    const now = clock.now();
    return workers.filter((worker) => {
      if (present.includes(worker)) return false;
      const since = this.#since.get(worker) ?? now;
      this.#since.set(worker, since);
      return now - since >= leaseMs;
    });
  }
}
