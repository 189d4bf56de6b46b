import { groupBy } from "../../core/get-or-add.js";
import { PatternMap } from "../../policy/pattern-map.js";
import type { Clause } from "./clauses.js";

/**
 * Drops each unchanged allow that an unchanged allow on a wider object already covers, as an optimization. It affects no
 * answer under either policy, but its object would be a partition of its own.
 */
export function withoutCoveredAllows(clauses: readonly Clause[]): Clause[] {
  const candidates = clauses.filter(({ changed, rule }) => !changed && rule.effect === "allow");
  const covered = new Set<Clause>();
  const sameCallers = groupBy(
    candidates,
    ({ side, rule }) => `${side}\n${rule.tenant}\n${rule.workload}\n${rule.user}\n${rule.action}`,
  );
  for (const alike of sameCallers.values()) {
    if (alike.length === 1) continue;
    const byObject = new PatternMap<Clause[]>();
    for (const clause of alike) byObject.getOrAdd(clause.rule.object, () => []).push(clause);
    for (const clause of alike) {
      const covers = ({ conditions, reaches }: Clause): boolean =>
        (conditions === "" || conditions === clause.conditions) &&
        clause.reaches.every((level) => reaches.includes(level));
      if (
        byObject
          .matching(clause.rule.object)
          .slice(0, -1)
          .some((wider) => wider.some(covers))
      )
        covered.add(clause);
    }
  }
  return clauses.filter((clause) => !covered.has(clause));
}
