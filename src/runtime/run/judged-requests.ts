import { describeData } from "../../core/plain-data.js";
import { fingerprint } from "../../task/fingerprint.js";
import type { Holding } from "../../task/summary.js";
import type { RunParts } from "./parts.js";
import type { Steps } from "./steps.js";

export interface Turn {
  /** How many of the task's holdings this request is judged on. */
  readonly held: number;
  /** Records that the request was allowed, so that its replay is judged on the same holdings. */
  keep(): void;
}

/**
 * Tells the replay of a request from a new request, for `holds` conditions. A skill that sends a mail, reads the web and
 * then parks asks for that mail again when it resumes. That replay must still be allowed, but a second mail must not.
 *
 * A replay can be given data that the first request had not seen: an earlier turn may have gone on meanwhile, and a step
 * that runs again may work in another order. So a request is also judged on all that this run has been given before it.
 */
export class JudgedRequests {
  readonly #run: Pick<RunParts, "log" | "policies" | "record">;
  /** How often this run has made each identical request. */
  readonly #repeats = new Map<string, number>();
  /** If a run counted only some of its requests, a later run would number them differently. */
  readonly #isCounting: boolean;
  readonly #steps: Steps;
  /** The position of the latest holding that this run has been given. */
  #given = 0;

  constructor(run: Pick<RunParts, "log" | "policies" | "record">, steps: Steps) {
    this.#run = run;
    this.#steps = steps;
    this.#isCounting = run.policies.current.heldTests.length > 0;
  }

  /** Notes that this run is given the data of these holdings, which the task already has. */
  noteGiven(how: Holding["how"], targets: readonly Holding["target"][]): void {
    if (!this.#isCounting) return;
    for (const target of targets) this.#given = Math.max(this.#given, this.#run.record.positionOf({ how, target }));
  }

  /** Returns undefined if the policy had no `holds` condition when the run began. */
  turnOf(identify: () => unknown): Turn | undefined {
    if (!this.#isCounting) return undefined;
    const { log, record } = this.#run;
    const content = fingerprint(describeData(identify()));
    const nth = (this.#repeats.get(content) ?? 0) + 1;
    this.#repeats.set(content, nth);
    const request = `${content}:${nth}`;
    const earlier = record.judged?.get(request);
    const held = Math.max(earlier ?? record.holdings.length, this.#given, this.#steps.heldByNestedResults);
    return {
      held,
      keep(): void {
        if (earlier === undefined) log.addEntry({ kind: "judged", request, held });
      },
    };
  }
}
