import { Undecided } from "../../review/access/budget.js";
import { exitCode, type JsonFlag, report } from "../output.js";

/** Returns the result of the analysis. If the step limit is reached, it reports that and returns undefined. */
export async function unlessUndecided<T>(flags: JsonFlag, analysis: Promise<T>): Promise<T | undefined> {
  try {
    return await analysis;
  } catch (error) {
    if (!(error instanceof Undecided)) throw error;
    report(flags, { verdict: "undecided", reason: error.message }, ({ reason }) => `There is no answer: ${reason}.`);
    process.exitCode = exitCode.finding;
    return undefined;
  }
}
