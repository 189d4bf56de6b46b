import { any } from "../../policy/rule.js";
import type { StepBudget } from "./budget.js";
import { type Clause, type PolicyPair, sides } from "./clauses.js";
import { membershipOf } from "./membership.js";

/**
 * Drops the unchanged allows that cannot affect the result, as an optimization.
 *
 * This applies only if every changed clause is an allow for named users. An unchanged allow then admits its users under
 * both policies, so their access is the same. It is kept only if one of its users is also named by a changed clause, a
 * deny or an exception.
 */
export function withoutIrrelevantAllows(
  pair: PolicyPair,
  tenant: string,
  clauses: readonly Clause[],
  budget: StepBudget,
): readonly Clause[] {
  if (clauses.some(({ changed, rule }) => changed && (rule.effect === "deny" || rule.user === any))) return clauses;
  const users = membershipOf(pair, tenant, "user");
  const isDroppable = ({ changed, rule }: Clause): boolean => !changed && rule.effect === "allow" && rule.user !== any;
  const named = new Set(
    clauses.flatMap((clause) => (isDroppable(clause) ? [] : [clause.rule.user, clause.rule.unless])),
  );
  const members = [...named].flatMap((name) => sides.flatMap((side) => users.members(side, name)));
  budget.spend(members.length + clauses.length);
  const affected = new Set(members);
  // Search from the few affected users to their roles, because the other allows may name many large roles.
  const affectedRoles = pair.map(({ roles }) => roles.reach(tenant, [...affected]));
  return clauses.filter((clause) => !isDroppable(clause) || affectedRoles[clause.side]?.has(clause.rule.user));
}
