import type { Sweeper } from "../runtime/recovery/sweeper.js";
import { Conflict } from "../store/conflict.js";
import type { LogEvent } from "../store/events.js";
import type { FaultPoints } from "../store/fault-points.js";
import type { Write } from "../store/write.js";
import type { Entry } from "../task/entries.js";

interface CrashPoint {
  readonly step: string;
  /** The steps that ended while this crash point was set. The error lists them if the expected step never ran. */
  readonly seenSteps: Set<string>;
  triggered: boolean;
}

function endedSteps(events: readonly LogEvent[]): string[] {
  const entries = events.flatMap(({ $case, value }) => ($case === "entry" ? [JSON.parse(value) as Entry] : []));
  return entries.flatMap((entry) => (entry.kind === "stepped" ? [entry.name] : []));
}

/**
 * Simulates crashes. For a task, a crash means that a write is lost and its run disappears. This class fails the write
 * that holds a step's result, which makes the run abandon the task. The sweeper then recovers the task, as it would
 * after a restart.
 */
export class Crashes implements FaultPoints {
  readonly #crashPoints = new Set<CrashPoint>();

  beforeCommit({ task }: Write): void {
    const ended = task && this.#crashPoints.size > 0 ? endedSteps(task.events) : [];
    for (const { seenSteps } of this.#crashPoints) for (const step of ended) seenSteps.add(step);
    const point = [...this.#crashPoints].find(({ step, triggered }) => !triggered && ended.includes(step));
    if (!point) return;
    point.triggered = true;
    throw new Conflict();
  }

  /** Runs `action`, and simulates a crash the first time that `step` ends during it. */
  async crashAt<T>(step: string, action: () => Promise<T>, sweeper: Sweeper): Promise<T> {
    const point: CrashPoint = { step, seenSteps: new Set(), triggered: false };
    this.#crashPoints.add(point);
    // The sweeper's own timer is slow, and would not keep the process alive.
    const sweeping = setInterval(() => point.triggered && void sweeper.sweep(), 2);
    try {
      const result = await action();
      if (point.triggered) return result;
    } finally {
      clearInterval(sweeping);
      this.#crashPoints.delete(point);
    }
    const seenSteps = [...point.seenSteps].join(", ") || "none";
    throw new Error(`There was no crash, since no step "${step}" ran. These did: ${seenSteps}`);
  }
}
