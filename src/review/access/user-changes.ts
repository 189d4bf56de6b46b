import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any } from "../../policy/rule.js";
import type { BatchUsers } from "./batches.js";
import type { StepBudget } from "./budget.js";
import { type AccessChange, type ChangeKind, kindOf } from "./change.js";
import type { Clause } from "./clauses.js";
import { combinations } from "./combinations.js";
import type { ChosenClasses } from "./conditions/split.js";
import type { Membership } from "./membership.js";
import { type UserMask, UserMasks } from "./user-masks.js";

/** A change for a single name. Names are tracked separately across resources, and regions.ts groups them later. */
export interface UserChange extends Pick<AccessChange, "kind" | "before" | "after" | "alsoIn"> {
  readonly name: string;
  /** The names that the change does not apply to. It is empty unless `name` is `*`. */
  readonly except: readonly string[];
  /** A key that is equal for changes that differ only in `name`. */
  readonly groupKey: string;
  /** The names of one example user who is affected by the change. */
  readonly sample: readonly string[];
  /** The circumstances in which the change holds, if it does not hold in all. */
  readonly when?: readonly ChosenClasses[];
}

/** The decisions for one mask under the old and the new policy. `text` is both decisions as a key. */
interface Transition extends Pick<AccessChange, "before" | "after"> {
  readonly kind?: ChangeKind;
  readonly text: string;
}

const isGroup = (name = ""): boolean => name.startsWith("group:");

/**
 * Finds the users whose access differs for one request by one workload. Every clause in `clauses` must already match
 * that request in all columns except the user.
 */
export function userChanges(
  clauses: readonly Clause[],
  users: Membership,
  batchUsers: BatchUsers,
  budget: StepBudget,
): UserChange[] {
  budget.spend(100);
  const masks = new UserMasks(clauses, batchUsers.visible, budget);
  const roles = new Set(clauses.map(({ rule }) => rule.user));
  for (const { rule } of clauses) roles.add(rule.unless);
  const abbreviate = (names: readonly string[]): string[] => {
    budget.spend(roles.size + names.length);
    return users.abbreviate(names, roles);
  };

  const transitions = new Map<UserMask, Transition>();
  const transitionOf = (mask: UserMask): Transition =>
    getOrAdd(transitions, mask, () => {
      const before = masks.access(mask | masks.anyone, 0);
      const after = masks.access(mask | masks.anyone, 1);
      const text = [before.outcome, ...before.needs, after.outcome, ...after.needs].join("\t");
      return { kind: kindOf(before, after), before, after, text };
    });
  const changesOf = (
    mask: UserMask,
    names: readonly string[],
    others: readonly (readonly string[])[] = [],
  ): UserChange[] => {
    const { kind, before, after, text } = transitionOf(mask);
    if (!kind) return [];
    const alsoIn = others.map(abbreviate);
    const groupKey = [text, ...alsoIn.map((list) => list.join("\t"))].join("\n");
    const samples = others.flatMap((list) => list.slice(0, 1));
    // A caller can be in many groups, but has at most one user name.
    const possible = samples.every((name) => isGroup(name)) ? names : names.filter((name) => isGroup(name));
    return abbreviate(possible.filter(batchUsers.reports)).map((name) => {
      const sample = [...users.members(1, name).slice(0, 1), ...samples];
      return { kind, before, after, name, except: [], alsoIn, groupKey, sample };
    });
  };

  const { kind, before, after, text } = transitionOf(0n);
  const unusual = groupBy(masks.named.keys(), (name) => transitionOf(masks.named.get(name) ?? 0n).text);
  unusual.delete(text);
  const changes = [
    ...[...unusual.values()].flatMap((names) => changesOf(masks.named.get(names[0] ?? "") ?? 0n, names)),
    ...combinations(masks, budget).flatMap(({ mask, names: [first = [], ...others] }) =>
      changesOf(mask, first, others),
    ),
  ];
  if (!kind || !batchUsers.reports(any)) return changes;
  const except = abbreviate([...unusual.values()].flat());
  const groupKey = [any, text, ...except].join("\n");
  return [{ kind, before, after, name: any, except, alsoIn: [], groupKey, sample: [] }, ...changes];
}
