import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any } from "../../policy/rule.js";
import type { BatchAudience } from "./batches.js";
import { type AccessChange, type ChangeKind, kindOf } from "./change.js";
import type { Clause } from "./clauses.js";
import { combinations } from "./combinations.js";
import type { Effort } from "./effort.js";
import type { Population } from "./population.js";
import { type Standing, Standings } from "./standing.js";

/** A change for one name, so that it can be followed across resources before names are put together again. */
export interface UserChange extends Pick<AccessChange, "kind" | "before" | "after" | "alsoIn"> {
  readonly name: string;
  /** Only for `*`. */
  readonly except: readonly string[];
  /** The same for changes that differ in `name` alone. */
  readonly manner: string;
  /** The names of one user who sees the change. */
  readonly sample: readonly string[];
}

interface Passage extends Pick<AccessChange, "before" | "after"> {
  readonly kind?: ChangeKind;
  readonly text: string;
}

const isGroup = (name = ""): boolean => name.startsWith("group:");

/** Whose access differs, for one request by one workload. Every clause matches that request in all but the user. */
export function userChanges(
  clauses: readonly Clause[],
  users: Population,
  audience: BatchAudience,
  effort: Effort,
): UserChange[] {
  effort.spend(100);
  const standings = new Standings(clauses, audience.seen, effort);
  const roles = new Set(clauses.map(({ rule }) => rule.user));
  for (const { rule } of clauses) roles.add(rule.unless);
  const abridge = (names: readonly string[]): string[] => {
    effort.spend(roles.size + names.length);
    return users.abridge(names, roles);
  };

  const passages = new Map<Standing, Passage>();
  const passageOf = (standing: Standing): Passage =>
    getOrAdd(passages, standing, () => {
      const before = standings.access(standing | standings.anyone, 0);
      const after = standings.access(standing | standings.anyone, 1);
      const text = [before.outcome, ...before.needs, after.outcome, ...after.needs].join("\t");
      return { kind: kindOf(before, after), before, after, text };
    });
  const changesOf = (
    standing: Standing,
    names: readonly string[],
    others: readonly (readonly string[])[] = [],
  ): UserChange[] => {
    const { kind, before, after, text } = passageOf(standing);
    if (!kind) return [];
    const alsoIn = others.map(abridge);
    const manner = [text, ...alsoIn.map((list) => list.join("\t"))].join("\n");
    const samples = others.flatMap((list) => list.slice(0, 1));
    // A caller has one user's name at most.
    const possible = samples.every((name) => isGroup(name)) ? names : names.filter((name) => isGroup(name));
    return abridge(possible.filter(audience.reports)).map((name) => {
      const sample = [...users.members(1, name).slice(0, 1), ...samples];
      return { kind, before, after, name, except: [], alsoIn, manner, sample };
    });
  };

  const { kind, before, after, text } = passageOf(0n);
  const unusual = groupBy(standings.named.keys(), (name) => passageOf(standings.named.get(name) ?? 0n).text);
  unusual.delete(text);
  const changes = [
    ...[...unusual.values()].flatMap((names) => changesOf(standings.named.get(names[0] ?? "") ?? 0n, names)),
    ...combinations(standings, effort).flatMap(({ standing, names: [first = [], ...others] }) =>
      changesOf(standing, first, others),
    ),
  ];
  if (!kind || !audience.reports(any)) return changes;
  const except = abridge([...unusual.values()].flat());
  const manner = [any, text, ...except].join("\n");
  return [{ kind, before, after, name: any, except, alsoIn: [], manner, sample: [] }, ...changes];
}
