import { isMet } from "../../../policy/condition.js";
import { timeText } from "../../../policy/parse-when.js";
import { type Atom, type Dimension, runsOf } from "./dimension.js";

const dayMs = 86_400_000;

/** The dates cut time into periods. Past periods count too, so that a result does not depend on when it is computed. */
export function timeDimension(atoms: readonly Atom[]): Dimension {
  const named = atoms.flatMap(({ condition }) => (condition.kind === "time" ? [condition.time] : []));
  const dates = [...new Set(named)].sort((one, other) => one - other);
  return {
    includes: ({ condition }) => condition.kind === "time",
    classes: [(dates[0] as number) - dayMs, ...dates].map((time) => ({
      meets: ({ condition, sense }) => isMet(condition, sense, { caller: {}, time, classifications: [] }),
      example: () => ({ time }),
    })),
    describe: (chosen) =>
      runsOf(chosen).map(([first, last]) => [
        ...(first > 0 ? [`now >= ${timeText(dates[first - 1] as number)}`] : []),
        ...(last < dates.length ? [`now < ${timeText(dates[last] as number)}`] : []),
      ]),
  };
}
