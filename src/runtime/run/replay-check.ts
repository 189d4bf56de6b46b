/**
 * Checks that a replay still matches the recorded steps. A replay that diverges could otherwise repeat recorded work
 * under new step names.
 */

import { withTimeout } from "../../core/time/patient-timeout.js";
import { codeFingerprint } from "../../task/fingerprint.js";
import type { TaskRecord } from "../../task/record.js";
import type { RunParts } from "./parts.js";

type Parts = Pick<RunParts, "agent" | "journal" | "limits" | "log" | "record" | "skill">;

/**
 * Returns the steps that a replay must reach to account for every recorded side effect. Each is the step with the side
 * effect, or the finished step that contains it.
 */
function stepsWithEffects({ steps, calls }: TaskRecord): Set<string> {
  const reached = (name: string): string => {
    const { within } = steps.get(name) ?? {};
    return within !== undefined && steps.get(within)?.result ? reached(within) : name;
  };
  return new Set(
    [...steps].flatMap(([name, { repeatable }]) => (!repeatable || calls.has(name) ? [reached(name)] : [])),
  );
}

/** Tracks which recorded steps a replay has reached, and holds back new steps that might repeat the others. */
export class ReplayCheck {
  readonly #run: Parts;
  /** The recorded top-level steps that this run has not reached yet. */
  readonly #unreached: Set<string>;
  /** The recorded steps with side effects that this run has not reached yet. */
  readonly #unreachedEffects: Set<string>;
  #caughtUp: (() => void)[] = [];

  constructor(run: Parts) {
    this.#run = run;
    this.#unreached = new Set(
      [...run.record.steps].flatMap(([name, { within }]) => (within === undefined ? [name] : [])),
    );
    this.#unreachedEffects = stepsWithEffects(run.record);
  }

  get isBehind(): boolean {
    return this.#unreached.size > 0 || this.#unreachedEffects.size > 0;
  }

  /** Whether a recorded top-level step has been replayed, or passed over with the stream that it was in. */
  hasReached(name: string): boolean {
    return !this.#unreached.has(name);
  }

  reached(name: string): void {
    this.#unreached.delete(name);
    if (this.#unreachedEffects.delete(name) && this.#unreachedEffects.size === 0)
      for (const resolve of this.#caughtUp.splice(0)) resolve();
  }

  /**
   * Marks the steps that began before a skipped stream ended as reached. The stream's source is not run again, so the
   * replay never reaches the steps inside it.
   */
  skippedStream(endedAt: number): void {
    const { steps } = this.#run.record;
    for (const name of [...this.#unreached, ...this.#unreachedEffects])
      if ((steps.get(name)?.began ?? 0) < endedAt) this.reached(name);
  }

  /**
   * Waits until a step that is not in the record may begin. Resolves with an error message if the step must not begin.
   */
  async objectionTo(name: string, hasEffects: boolean): Promise<string | undefined> {
    const { agent, limits, skill, record, log } = this.#run;
    if (this.#unreached.size > 0 && record.opened.code !== codeFingerprint(agent, skill)) {
      await new Promise(setImmediate);
      const [skipped] = this.#unreached;
      if (skipped !== undefined)
        return `The skill has changed, and no longer fits this task's record of the step "${skipped}"`;
    }
    if (!hasEffects || this.#unreachedEffects.size === 0) return undefined;
    // Another branch of the skill may still be on its way to the recorded steps.
    const caughtUp = new Promise<void>((resolve) => this.#caughtUp.push(resolve));
    while (await withTimeout(caughtUp, limits.replaySeconds * 1000, () => log.committedSeq < record.seq)) {
      // That branch may be waiting for the store, which is no fault of the skill's.
      await this.#run.journal.commit();
    }
    const [skipped] = this.#unreachedEffects;
    return (
      skipped &&
      `The new step "${name}" might repeat the step "${skipped}", which this run has not replayed; a step needs the same name on every run`
    );
  }
}
