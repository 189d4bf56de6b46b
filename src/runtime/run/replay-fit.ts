/** Keeps a replay that has left its record from doing the recorded work a second time, under other names. */

import { withinTime } from "../../core/patient-timeout.js";
import { codeFingerprint } from "../../task/fingerprint.js";
import type { TaskRecord } from "../../task/record.js";
import type { RunParts } from "./parts.js";

type Parts = Pick<RunParts, "agent" | "journal" | "limits" | "log" | "record" | "skill">;

/** The steps that a replay must come to for every recorded side effect: the step itself, or the finished one around it. */
function stepsWithEffects({ steps, calls }: TaskRecord): Set<string> {
  const reached = (name: string): string => {
    const { within } = steps.get(name) ?? {};
    return within !== undefined && steps.get(within)?.result ? reached(within) : name;
  };
  return new Set(
    [...steps].flatMap(([name, { repeatable }]) => (!repeatable || calls.has(name) ? [reached(name)] : [])),
  );
}

export class ReplayFit {
  readonly #run: Parts;
  /** The recorded steps, outside any other, that this run has not come to yet. */
  readonly #ahead: Set<string>;
  /** Those that it has not come to of the steps with side effects. */
  readonly #effectsAhead: Set<string>;
  #caughtUp: (() => void)[] = [];

  constructor(run: Parts) {
    this.#run = run;
    this.#ahead = new Set([...run.record.steps].flatMap(([name, { within }]) => (within === undefined ? [name] : [])));
    this.#effectsAhead = stepsWithEffects(run.record);
  }

  get isBehind(): boolean {
    return this.#ahead.size > 0 || this.#effectsAhead.size > 0;
  }

  reached(name: string): void {
    this.#ahead.delete(name);
    if (this.#effectsAhead.delete(name) && this.#effectsAhead.size === 0)
      for (const resolve of this.#caughtUp.splice(0)) resolve();
  }

  /** The source of a finished stream is not run again, so the replay does not come to the steps that were in it. */
  skippedStream(endedAt: number): void {
    const { steps } = this.#run.record;
    for (const name of [...this.#ahead, ...this.#effectsAhead])
      if ((steps.get(name)?.began ?? 0) < endedAt) this.reached(name);
  }

  /** Resolves when a step that is not in the record may begin, with the reason if it may not. */
  async objectionTo(name: string, hasEffects: boolean): Promise<string | undefined> {
    const { agent, limits, skill, record, log } = this.#run;
    if (this.#ahead.size > 0 && record.opened.code !== codeFingerprint(agent, skill)) {
      await new Promise(setImmediate);
      const [skipped] = this.#ahead;
      if (skipped !== undefined)
        return `The skill has changed, and no longer fits this task's record of the step "${skipped}"`;
    }
    if (!hasEffects || this.#effectsAhead.size === 0) return undefined;
    // Another branch of the skill may still be on its way to the recorded steps.
    const caughtUp = new Promise<void>((resolve) => this.#caughtUp.push(resolve));
    while (await withinTime(caughtUp, limits.replaySeconds * 1000, () => log.committedSeq < record.seq)) {
      // That branch may be waiting for the store, which is no fault of the skill's.
      await this.#run.journal.commit();
    }
    const [skipped] = this.#effectsAhead;
    return (
      skipped &&
      `The new step "${name}" might repeat the step "${skipped}", which this run has not replayed; a step needs the same name on every run`
    );
  }
}
