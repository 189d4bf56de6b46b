import { clock } from "../../core/clock.js";
import type { OwnedPosition, Position } from "../../store/task-reader.js";

interface Suspect extends Position {
  readonly crashes: number;
  readonly notBefore: number;
}

/**
 * The order turns round with each crash. The task that ended the process was the last to be tried, so
 * next time it is the first, and uses up its attempts before those that ran beside it lose another.
 */
function isBefore(one: Suspect, other: Suspect): boolean {
  if (one.crashes !== other.crashes) return one.crashes > other.crashes;
  return one.id < other.id === (one.crashes % 2 === 1);
}

/** The tasks that keep being there when a process dies. They are recovered one at a time. */
export class Suspects {
  #held = new Map<string, Suspect>();

  hold({ id, seq }: Position, crashes: number, waitMs = 0): void {
    this.#held.set(id, { id, seq, crashes, notBefore: clock.now() + waitMs });
  }

  /** Splits tasks that nobody runs into the suspect to try next and those that are no suspects. */
  separate(orphans: readonly OwnedPosition[]): { others: OwnedPosition[]; next: OwnedPosition | undefined } {
    const before = this.#held;
    this.#held = new Map();
    const others: OwnedPosition[] = [];
    let next: (Suspect & OwnedPosition) | undefined;
    for (const orphan of orphans) {
      const suspect = before.get(orphan.id);
      if (suspect?.seq !== orphan.seq) {
        others.push(orphan);
        continue;
      }
      this.#held.set(suspect.id, suspect);
      if (suspect.notBefore <= clock.now() && (!next || isBefore(suspect, next))) next = { ...orphan, ...suspect };
    }
    return { others, next };
  }
}
