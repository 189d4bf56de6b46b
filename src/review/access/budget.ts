import { WardenError } from "../../core/errors.js";

export const defaultMaxSteps = 200_000_000;

export interface AnalysisOptions {
  readonly maxSteps?: number;
  /** The estimated cost at which users are split into batches. It affects only the running time. */
  readonly batchUsersFrom?: number;
  /** The number of workloads at which each may be analyzed separately. It affects only how the result is grouped. */
  readonly splitWorkloadsFrom?: number;
  /** Called periodically with the progress, from 0 to 1. */
  readonly onProgress?: (fraction: number) => void;
}

/** Thrown when the step limit is reached. Nothing is known about the requests that were not yet checked. */
export class Undecided extends WardenError {
  constructor(steps: number) {
    super("RESOURCE_EXHAUSTED", `undecided after ${steps.toLocaleString("en")} steps; raise --max-steps`);
  }
}

/**
 * Caps the work of an analysis, because comparing policies with role exceptions is NP-hard. It counts steps instead of
 * time, so that the outcome is the same on every machine.
 */
export class StepBudget {
  readonly #maxSteps: number;
  #steps = 0;
  readonly batchUsersFrom: number;
  readonly splitWorkloadsFrom: number;
  readonly progress: (fraction: number) => void;

  constructor({
    maxSteps = defaultMaxSteps,
    batchUsersFrom = 50_000,
    splitWorkloadsFrom = 100,
    onProgress = () => {},
  }: AnalysisOptions) {
    this.#maxSteps = maxSteps;
    this.batchUsersFrom = batchUsersFrom;
    this.splitWorkloadsFrom = splitWorkloadsFrom;
    this.progress = onProgress;
  }

  spend(steps: number): void {
    this.#steps += steps;
    if (this.#steps > this.#maxSteps) throw new Undecided(this.#maxSteps);
  }
}
