/**
 * A dimension is a set of conditions that depend on the same facts, such as all those on `amount`. Their constants cut
 * the requests into finitely many classes, and no condition tells two requests of one class apart. Different dimensions
 * are independent: any class of one can be combined with any class of another.
 */
import type { Attributes } from "../../../core/attributes.js";
import type { HeldItem } from "../../../core/decision.js";
import type { Condition } from "../../../policy/condition.js";
import type { Rule } from "../../../policy/rule.js";
import type { ConditionRange } from "../change.js";

/** A condition, with what else its answer depends on. */
export interface Atom {
  readonly condition: Condition;
  /** Whether it is judged as in an allow or as in a deny. */
  readonly sense: Rule["effect"];
  /** The classifications of its policy, lowest first. */
  readonly chain: readonly string[];
}

/** The facts of one example request. */
export interface Situation {
  readonly attributes?: Attributes;
  readonly claims?: Attributes;
  readonly time?: number;
  readonly holds?: readonly HeldItem[];
}

export interface ConditionClass {
  /** Whether an atom of this dimension is met in the class. */
  meets(atom: Atom): boolean;
  /** Returns an example for this user. There is none if the class needs another user, as `owner = user` can. */
  example(user: string): Situation | undefined;
}

export interface Dimension {
  includes(atom: Atom): boolean;
  readonly classes: readonly ConditionClass[];
  /** Describes a union of some, but not all, of the classes. `chosen` holds their positions in ascending order. */
  describe(chosen: readonly number[]): ConditionRange;
  /** The user names that some classes need. */
  readonly users?: readonly string[];
}

/** Splits ascending positions into runs of neighbours, each given by its first and last position. */
export function runsOf(positions: readonly number[]): [first: number, last: number][] {
  const runs: [number, number][] = [];
  for (const position of positions) {
    const run = runs.at(-1);
    if (run?.[1] === position - 1) run[1] = position;
    else runs.push([position, position]);
  }
  return runs;
}
