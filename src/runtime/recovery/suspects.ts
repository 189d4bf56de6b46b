import { clock } from "../../core/time/clock.js";
import type { OwnedPosition, Position } from "../../store/task-reader.js";

interface Suspect extends Position {
  readonly crashes: number;
  readonly notBefore: number;
}

/**
 * Tasks with more crashes go first. Among equals, the order reverses with each crash. The task that ended the process
 * was the last one tried, so next time it is the first. It then uses up its attempts before the other suspects lose
 * another one.
 */
function isBefore(one: Suspect, other: Suspect): boolean {
  if (one.crashes !== other.crashes) return one.crashes > other.crashes;
  return one.id < other.id === (one.crashes % 2 === 1);
}

/** Tasks that were running in repeated crashes, and so may be the cause. They are recovered one at a time. */
export class Suspects {
  #held = new Map<string, Suspect>();

  hold({ id, seq }: Position, crashes: number, waitMs = 0): void {
    this.#held.set(id, { id, seq, crashes, notBefore: clock.now() + waitMs });
  }

  /** Splits tasks that have no worker into the suspect to try next and the tasks that are not suspects. */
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
