import type { CallParts } from "../delegation/parts.js";
import type { RunParts } from "../run/parts.js";

/** What a model's loop needs of the run that it is in. */
export interface LoopParts extends CallParts {
  readonly run: RunParts;
}
