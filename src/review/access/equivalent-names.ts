import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any, isRole, issuerOf } from "../../policy/rule.js";
import type { StepBudget } from "./budget.js";
import { type Clause, createIdAllocator, sides } from "./clauses.js";
import type { Membership } from "./membership.js";

/** A tenant's clauses after each set of equivalent names in one column is reduced to one representative. */
export interface CollapsedColumn {
  readonly clauses: readonly Clause[];
  readonly membership: Membership;
  /** Returns all the names that these representatives, or roles of representatives, stand for. */
  expand(names: readonly string[]): string[];
}

/**
 * Keeps one representative of each set of names that all clauses treat the same. Such names have the same access to
 * everything, so a thousand groups with the same rules cost as much as one.
 */
export function collapseEquivalentNames(
  clauses: readonly Clause[],
  column: "workload" | "user",
  all: Membership,
  budget: StepBudget,
): CollapsedColumn {
  const idOf = createIdAllocator();
  const traits = new Map<string, number[]>();
  const note = (members: readonly string[], trait: string): void => {
    const id = idOf(trait);
    budget.spend(members.length);
    for (const member of members) getOrAdd(traits, member, () => []).push(id);
  };
  const restOf = ({ rule, reaches, conditions }: Clause): number =>
    idOf(
      [
        rule.object,
        rule[column === "user" ? "workload" : "user"],
        rule.action,
        rule.effect,
        rule.unless,
        conditions,
        ...reaches,
      ].join("\n"),
    );

  const exceptions = new Set(column === "user" ? clauses.map(({ rule }) => rule.unless).filter(isRole) : []);
  for (const side of sides) {
    const named = clauses.filter((clause) => clause.side === side && clause.rule[column] !== any);
    for (const [name, own] of groupBy(named, ({ rule }) => rule[column]))
      note(all.members(side, name), `${side} ${own.map(restOf).sort()}`);
    for (const role of exceptions) note(all.members(side, role), `${side} ${role}`);
  }

  // The key includes the kind and the issuer, because they decide which names can appear together in one token.
  const alike = groupBy(traits.keys(), (name) => `${name[0]} ${issuerOf(name)} ${traits.get(name)?.sort()}`);
  const equivalentsOf = new Map([...alike.values()].map((names) => [names[0], names]));
  const membership = all.restrictTo((name) => equivalentsOf.has(name));
  return {
    clauses: clauses.filter(
      ({ rule, side }) => rule[column] === any || membership.members(side, rule[column]).length > 0,
    ),
    membership,
    expand: (names) =>
      [...new Set(names.flatMap((name) => membership.members(1, name)))].flatMap(
        (name) => equivalentsOf.get(name) ?? [],
      ),
  };
}
