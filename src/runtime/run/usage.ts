import { isDeepStrictEqual } from "node:util";
import { modelUsageSchema, sumUsage, type Usage } from "../../protocol/usage.js";
import type { UsageReport } from "../../skill/task.js";
import { reportKey, type UsageEntry } from "../../task/entries.js";
import { increment } from "../../task/usage-record.js";
import { countTokens, hasBudget } from "../capacity/budgets.js";
import type { RunParts } from "./parts.js";
import type { Steps } from "./steps.js";

type Parts = Pick<RunParts, "control" | "journal" | "limits" | "log" | "metrics" | "record" | "span" | "store">;

/**
 * Records a run's reports of model usage. A report that an earlier run also made is a replay, and is not counted again.
 */
export class UsageReports {
  readonly #run: Parts;
  readonly #steps: Steps;
  /** How often this run has made each report. */
  #made: Map<string, number> | undefined;

  constructor(run: Parts, steps: Steps) {
    this.#run = run;
    this.#steps = steps;
  }

  report(given: UsageReport): void {
    const { data: used } = modelUsageSchema.safeParse(given);
    if (!used) throw new TypeError("usage takes a model's name, and counts of tokens that are whole numbers from 0");
    const { metrics, record, span } = this.#run;
    const { frame } = this.#steps;
    const entry = { kind: "usage", step: frame?.name, used } as const;
    const key = reportKey(entry);
    this.#made = increment(this.#made, key);
    if ((this.#made.get(key) ?? 0) <= (record.reports?.get(key) ?? 0)) return;
    metrics.used(record.skill, used);
    // Only the innermost span counts the tokens, so that a sum over a trace is true.
    (frame?.span ?? span).count(used);
    this.#note(entry);
  }

  /**
   * Records the total usage that a callee has reported so far. It is not added to the metrics, because the callee
   * counts it in its own.
   */
  ofCallee(call: string, usage: Usage | undefined): void {
    const before = this.#run.record.usage.ofCallee(call);
    if (!usage || isDeepStrictEqual(usage.models, before)) return;
    const { inputTokens, outputTokens } = sumUsage(before);
    this.#steps.frame?.span?.countForCallee({
      inputTokens: usage.inputTokens - inputTokens,
      outputTokens: usage.outputTokens - outputTokens,
    });
    this.#note({ kind: "usage", call, models: usage.models });
  }

  #note(entry: UsageEntry): void {
    const run = this.#run;
    if (!run.control.mayContinue(this.#steps.frame)) return;
    run.journal.checkRecordRoom(0);
    run.log.addEntry(entry);
    if ("used" in entry && hasBudget(run.limits))
      countTokens(run, run.log, entry.used.inputTokens + entry.used.outputTokens);
    run.journal.commitSoon();
  }
}
