/**
 * Finds the changes that affect only a user who is in several groups, without trying every set of groups.
 *
 * Suppose that policy `to` allows a user who has certain proofs, and policy `from` does not. One reason is enough for
 * `from` to refuse: either no allow matches, or one deny matches through `*` or through one of the user's names. That
 * reason remains if the user's other names are dropped. So the search starts from no name or from one denied name, and
 * adds only the names that `to` requires: one name that has an allow, and one name for each role exception that is
 * still unmet.
 */
import { groupBy } from "../../core/get-or-add.js";
import { issuerOf } from "../../policy/rule.js";
import type { StepBudget } from "./budget.js";
import { kindOf } from "./change.js";
import { type Side, sides } from "./clauses.js";
import type { UserMask, UserMasks } from "./user-masks.js";

/** The names of one issuer that have the same mask. */
interface NameClass {
  readonly mask: UserMask;
  /** Groups come first. */
  readonly names: readonly string[];
  readonly usersOnly: boolean;
}

export interface Combination {
  /**
   * The user has one name from each list. The lists after the first hold names that a deny or an exception mentions.
   */
  readonly names: readonly (readonly string[])[];
  readonly mask: UserMask;
}

export function combinations(masks: UserMasks, budget: StepBudget): Combination[] {
  // Without denies, any access that a set of names gains or loses is also gained or lost by one of the names alone.
  const everyBit = [...masks.named.values()].reduce((all, mask) => all | mask, masks.anyone);
  if (sides.every((side) => masks.denyBits(everyBit, side) === 0n)) return [];
  // A token has one issuer, so names of different issuers are never combined.
  const byIssuer = groupBy(masks.named, ([name]) => issuerOf(name));
  return [...byIssuer.values()].flatMap((named) => {
    const alike = groupBy(named, ([, mask]) => mask | masks.anyone);
    const nameClass = [...alike].map(([mask, entries]): NameClass => {
      const names = entries.map(([name]) => name).sort();
      return { mask, names, usersOnly: !names[0]?.startsWith("group:") };
    });
    return search(nameClass, masks, budget);
  });
}

function search(all: readonly NameClass[], masks: UserMasks, budget: StepBudget): Combination[] {
  const found = new Map<string, Combination>();
  const maskOf = (chosen: readonly NameClass[]): UserMask =>
    chosen.reduce((bits, { mask }) => bits | mask, masks.anyone);
  /** Summarizes the change for a user with these names: its kind, or the proofs that are added and removed. */
  const summaryOf = (chosen: readonly NameClass[]): string | undefined => {
    const mask = maskOf(chosen);
    const [before, after] = [masks.access(mask, 0), masks.access(mask, 1)];
    const kind = kindOf(before, after);
    if (!kind || kind === "gained" || kind === "lost") return kind;
    const kept = (proof: string): boolean => before.needs.includes(proof) && after.needs.includes(proof);
    return JSON.stringify([before, after].map(({ needs }) => needs.filter((proof) => !kept(proof))));
  };

  const extend = (chosen: readonly NameClass[], from: Side, to: Side): void => {
    budget.spend(all.length + 10 * chosen.length ** 2);
    const mask = maskOf(chosen);
    const missing = masks.missingBit(mask, to);
    if (missing === undefined || !masks.mayRestrictMore(mask, from)) return;
    if (missing !== 0n) {
      const hasUser = chosen.some(({ usersOnly }) => usersOnly);
      for (const nameClass of all) {
        if (nameClass.mask & missing && !(hasUser && nameClass.usersOnly)) extend([...chosen, nameClass], from, to);
      }
      return;
    }
    // Keep only minimal combinations: removing any one name must alter the change.
    const summary = chosen.length > 1 && summaryOf(chosen);
    if (!summary || chosen.some((_, at) => summaryOf(chosen.toSpliced(at, 1)) === summary)) return;
    const denyRank = ({ mask }: NameClass): number => Number(masks.isNamedByDeny(mask));
    const sorted = chosen.toSorted((one, other) => denyRank(one) - denyRank(other) || Number(one.mask - other.mask));
    found.set(sorted.map((nameClass) => nameClass.mask).join(), { names: sorted.map(({ names }) => names), mask });
  };

  for (const from of sides) {
    const to = from === 0 ? 1 : 0;
    extend([], from, to);
    const common = masks.denyBits(masks.anyone, from);
    for (const nameClass of all) if (masks.denyBits(nameClass.mask, from) !== common) extend([nameClass], from, to);
  }
  return [...found.values()];
}
