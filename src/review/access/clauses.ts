/** Turns the rules of two policies into clauses, and marks those that have changed. */

import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { PatternMap } from "../../policy/pattern-map.js";
import type { Policy } from "../../policy/policy.js";
import { type GateName, type RoleLink, type Rule, reachesLevel, rowText, whenText } from "../../policy/rule.js";
import type { Atom } from "./conditions/dimension.js";

/** 0 is the old policy, and 1 the new. */
export type Side = 0 | 1;
export type PolicyPair = readonly [Pick<Policy, "source" | "roles">, Pick<Policy, "source" | "roles">];
export const sides: readonly Side[] = [0, 1];

/** A rule of either policy. */
export interface Clause {
  readonly rule: Rule;
  readonly side: Side;
  /** The classifications that the rule applies to. They are names, since the two policies' levels may differ. */
  readonly reaches: readonly string[];
  /**
   * False if the other policy has the same rule and its roles have the same members. Access can differ only for a
   * request that a changed clause matches.
   */
  readonly changed: boolean;
  /** An id that is equal for clauses that differ only in tenant and object. */
  readonly shape: number;
  /** Like `shape`, but the conditions may differ too. */
  readonly plainShape: number;
  readonly atoms: readonly Atom[];
  /** A text that is equal for conditions that mean the same under either policy. It is empty if there are none. */
  readonly conditions: string;
}

/** Returns a function that maps each distinct string to a small integer. */
export function createIdAllocator(): (text: string) => number {
  const numbers = new Map<string, number>();
  return (text) => getOrAdd(numbers, text, () => numbers.size);
}

export function classificationsOf({ source }: PolicyPair[Side], gate: GateName): readonly string[] {
  return gate === "skill" ? [""] : source.classifications;
}

/** Returns the clauses of both policies at this gate whose object overlaps the object of a changed clause. */
export function clausesOf(pair: PolicyPair, gate: GateName): Clause[] {
  const read = (side: Side): Map<string, Pick<Clause, "rule" | "reaches" | "conditions"> & { plain: string }> => {
    const chain = classificationsOf(pair[side], gate);
    const reached = new Map<string, string[]>();
    return new Map(
      pair[side].source.rules[gate].map((rule) => {
        const reaches = getOrAdd(reached, `${rule.sense ?? rule.effect} ${rule.level}`, () =>
          chain.filter((_, level) => reachesLevel(rule, level)).sort(),
        );
        const [plain, conditions] = [plainShapeOf(rule, reaches), conditionsOf(rule, chain)];
        return [`${rule.tenant}\n${rule.object}\n${plain}\n${conditions}`, { rule, reaches, plain, conditions }];
      }),
    );
  };
  const meanings = [read(0), read(1)] as const;
  const changedRoles = rolesWithChangedMembers(pair);
  const idOf = createIdAllocator();
  const clauses = sides.flatMap((side) =>
    [...meanings[side]].map(([meaning, { rule, reaches, plain, conditions }]): Clause => {
      const kept = meanings[side === 0 ? 1 : 0].has(meaning);
      const changed =
        !kept || changedRoles.has(rule.workload) || changedRoles.has(rule.user) || changedRoles.has(rule.unless);
      const plainShape = idOf(`${side}\n${plain}`);
      const shape = rule.when ? idOf(`${plainShape} when ${conditions}`) : plainShape;
      const chain = pair[side].source.classifications;
      const atoms = rule.when?.map((condition) => ({ condition, sense: rule.sense ?? rule.effect, chain })) ?? [];
      return { rule, side, reaches, changed, shape, plainShape, atoms, conditions };
    }),
  );
  return withOverlappingObject(clauses, ({ changed }) => changed);
}

function plainShapeOf({ workload, user, action, effect, unless }: Rule, reaches: readonly string[]): string {
  return [workload, user, action, effect, unless, ...reaches].join("\n");
}

/** What `holds confidential` means depends on the order of the classifications, so that order is included. */
function conditionsOf(rule: Rule, chain: readonly string[]): string {
  return rule.when?.some(({ kind }) => kind === "level") ? [whenText(rule), ...chain].join("\t") : whenText(rule);
}

/** The roles whose members may differ in some tenant. */
function rolesWithChangedMembers([{ source: before }, { source: after }]: PolicyPair): Set<string> {
  const missing = (links: readonly RoleLink[], from: readonly RoleLink[]): RoleLink[] => {
    const there = new Set(from.map(rowText));
    return links.filter((link) => !there.has(rowText(link)));
  };
  const changed = [...missing(before.links, after.links), ...missing(after.links, before.links)];
  const changedRoles = new Set(changed.map(({ role }) => role));
  const byMember = groupBy([...before.links, ...after.links], ({ member }) => member);
  for (const name of changedRoles) for (const { role } of byMember.get(name) ?? []) changedRoles.add(role);
  return changedRoles;
}

/** Returns the clauses whose object pattern contains, or is contained in, the object pattern of a chosen clause. */
export function withOverlappingObject(clauses: readonly Clause[], isChosen: (clause: Clause) => boolean): Clause[] {
  const objects = new PatternMap<object>();
  const marks = clauses.map(({ rule }) => objects.getOrAdd(rule.object, () => ({})));
  const paths = clauses.filter(isChosen).map(({ rule }) => objects.matching(rule.object));
  const chosen = new Set(paths.map((path) => path.at(-1)));
  const around = new Set<object | undefined>(paths.flat());
  return clauses.filter(
    ({ rule }, at) => around.has(marks[at]) || objects.matching(rule.object).some((mark) => chosen.has(mark)),
  );
}
