/**
 * Detects commits that were lost in a failover to a standby that was behind. The store cannot detect this, but the
 * replica that made the commits can. It remembers how far its recent runs got, and compares that with each task that it
 * loads to change.
 */

import { recentEntries } from "../../core/recent-entries.js";
import { isTerminal } from "../../protocol/states.js";
import { failTask } from "../../task/lifecycle.js";
import type { TaskLog } from "../../task/log.js";
import type { Host } from "../host.js";

type Parts = Pick<Host, "store" | "telemetry">;

interface Reached {
  readonly seq: number;
  /** The last step that began and must not run twice, with the number of the event that began it. */
  readonly step: { readonly name: string; readonly began: number } | undefined;
}

/** A run with no steps and at most this many events is not remembered, because running it again loses nothing. */
const maxPlainEvents = 8;

export class LostWrites {
  readonly #host: Parts;
  readonly #reached = recentEntries<Reached>(20_000);

  constructor(host: Parts) {
    this.#host = host;
  }

  /** Called when a run is over, whether or not its last write was stored. */
  remember({ record, committedSeq: seq }: TaskLog): void {
    if (seq <= maxPlainEvents && record.steps.size === 0) return;
    let step: Reached["step"];
    for (const [name, { repeatable, began }] of record.steps)
      if (!repeatable && began <= seq && began > (step?.began ?? 0)) step = { name, began };
    this.#reached.set(record.id, { seq, step });
  }

  /** Returns the ids of the tasks for which the store has fewer events than this replica committed. */
  async tasksWithLostWrites(): Promise<string[]> {
    const ends = await this.#host.store.tasks.ends([...this.#reached.keys()]);
    return ends.filter(({ id, seq }) => seq < (this.#reached.peek(id)?.seq ?? 0)).map(({ id }) => id);
  }

  /**
   * Repairs a task that has lost events, and commits the repair. It fills the lost event numbers, and fails the task if
   * a step that is not repeatable was lost.
   */
  async repair(log: TaskLog): Promise<void> {
    const { record } = log;
    const reached = this.#reached.get(record.id);
    if (!reached || isTerminal(record.state)) return;
    const lostStep = reached.step && !record.steps.has(reached.step.name) ? reached.step.name : undefined;
    if (record.seq >= reached.seq && lostStep === undefined) return;

    const facts = { ...log.trace.ids, stored: record.seq, written: reached.seq };
    this.#host.telemetry.log.error(
      facts,
      "The store has lost events of this task, as in a failover to a standby that was behind",
    );
    // A webhook's receiver has seen these numbers, and would ignore new events that had them.
    for (let seq = record.seq; seq < reached.seq; seq++) log.addEntry({ kind: "lost" });
    if (lostStep !== undefined) {
      log.addEntry({ kind: "lostStep", name: lostStep });
      const cause = `The store lost its record of the step "${lostStep}", which had begun and is not repeatable`;
      failTask(log, cause);
    }
    await log.commit();
  }
}
