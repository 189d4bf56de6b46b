import type { Sweeper } from "../runtime/recovery/sweeper.js";
import { Conflict } from "../store/conflict.js";
import type { LogEvent } from "../store/events.js";
import type { FaultPoints } from "../store/fault-points.js";
import type { Write } from "../store/write.js";
import type { Entry } from "../task/entries.js";

interface Trap {
  readonly step: string;
  /** The steps that ended while it was set. */
  readonly passed: Set<string>;
  sprung: boolean;
}

function endedSteps(events: readonly LogEvent[]): string[] {
  const entries = events.flatMap(({ $case, value }) => ($case === "entry" ? [JSON.parse(value) as Entry] : []));
  return entries.flatMap((entry) => (entry.kind === "stepped" ? [entry.name] : []));
}

/**
 * To a task, a crash is a write that never arrives and a run that is gone. So this drops the write that holds a
 * step's result, which makes the run give the task up, and lets the sweeper find it as it would after a restart.
 */
export class Crashes implements FaultPoints {
  readonly #traps = new Set<Trap>();

  beforeCommit({ task }: Write): void {
    const ended = task && this.#traps.size > 0 ? endedSteps(task.events) : [];
    for (const { passed } of this.#traps) for (const step of ended) passed.add(step);
    const trap = [...this.#traps].find(({ step, sprung }) => !sprung && ended.includes(step));
    if (!trap) return;
    trap.sprung = true;
    throw new Conflict();
  }

  /** Runs `action`, and crashes the first time that `step` ends during it. */
  async crashAt<T>(step: string, action: () => Promise<T>, sweeper: Sweeper): Promise<T> {
    const trap: Trap = { step, passed: new Set(), sprung: false };
    this.#traps.add(trap);
    // The sweeper's own timer is slow, and would not keep the process alive.
    const sweeping = setInterval(() => trap.sprung && void sweeper.sweep(), 2);
    try {
      const result = await action();
      if (trap.sprung) return result;
    } finally {
      clearInterval(sweeping);
      this.#traps.delete(trap);
    }
    const passed = [...trap.passed].join(", ") || "none";
    throw new Error(`There was no crash, since no step "${step}" ran. These did: ${passed}`);
  }
}
