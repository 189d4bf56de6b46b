/**
 * Splits the users into batches, as an optimization.
 *
 * If many users have rules on a wide resource pattern, and many narrow resources lie below it, the cost is users times
 * resources. But a user's access depends only on their own rules, and a combination (see combinations.ts) adds only
 * names that a deny or its exception mentions. So each batch holds some of the users plus those shared names, and it
 * needs only a few of the narrow resources.
 */
import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any, isRole } from "../../policy/rule.js";
import type { StepBudget } from "./budget.js";
import { type Clause, sides, withOverlappingObject } from "./clauses.js";
import type { Membership } from "./membership.js";
import { partitionByPattern } from "./partitions.js";

/** What a batch costs before it has any clauses, in the unit of `costOf`. */
const batchOverhead = 200;

/** The users that one batch covers. */
export interface BatchUsers {
  /** The users and groups that the batch must take into account. */
  readonly visible: Membership;
  /** Whether this batch reports the changes of `name`, which is a user, a group or `*`. */
  reports(name: string): boolean;
}

export interface ChangeBatch {
  readonly clauses: readonly Clause[];
  readonly batchUsers: BatchUsers;
}

/** Yields the batches, or a single one if splitting would not save time. `share` is a batch's part of the progress. */
export function* batchesOf(
  clauses: readonly Clause[],
  users: Membership,
  budget: StepBudget,
): Generator<ChangeBatch & { share: number }> {
  const singleBatch = { clauses, batchUsers: { visible: users, reports: () => true }, share: 1 };
  const cost = costOf(clauses);
  if (cost < budget.batchUsersFrom) return yield singleBatch;

  const namesIn = (names: readonly string[]): Set<string> => {
    const members = [...new Set(names)].flatMap((name) =>
      name === any ? [] : sides.flatMap((side) => users.members(side, name)),
    );
    budget.spend(members.length);
    return new Set(members);
  };
  const denies = clauses.filter(({ rule }) => rule.effect === "deny");
  const shared = namesIn(denies.flatMap(({ rule }) => (isRole(rule.unless) ? [rule.user, rule.unless] : [rule.user])));
  const everyone = [...new Set([...namesIn(clauses.map(({ rule }) => rule.user)), ...shared])];
  // Index the allows by user, so that making a batch takes time only for its own clauses.
  const isInEveryBatch = ({ rule }: Clause): boolean => rule.effect === "deny" || rule.user === any;
  const common = clauses.filter(isInEveryBatch);
  const allowsOf = new Map<string, Clause[][]>();
  let repeated = 0;
  for (const alike of groupBy(
    clauses.filter((clause) => !isInEveryBatch(clause)),
    ({ rule, side }) => side + rule.user,
  ).values()) {
    const { rule, side } = alike[0] as Clause;
    const members = users.members(side, rule.user);
    for (const member of members) getOrAdd(allowsOf, member, () => []).push(alike);
    if (members.length > 1) repeated += alike.length + members.length;
  }
  const batchOf = (own: ReadonlySet<string>): ChangeBatch => {
    const allows = [...new Set([...shared, ...own].flatMap((name) => allowsOf.get(name) ?? []))].flat();
    budget.spend(common.length + allows.length + shared.size + repeated);
    return {
      clauses: common.concat(allows),
      batchUsers: {
        visible: users.restrictTo((name) => own.has(name) || shared.has(name)),
        reports: (name) => own.has(name),
      },
    };
  };

  // Each batch repeats the shared work and divides the rest. The total is smallest at about this number of batches.
  const perBatch = costOf(batchOf(new Set()).clauses) + shared.size + repeated + batchOverhead;
  const count = Math.max(1, Math.floor(Math.sqrt((16 * cost) / perBatch)));
  const size = Math.ceil(everyone.length / count);
  if (count <= 4 && budget.batchUsersFrom > 0) return yield singleBatch;
  for (let start = 0; start < everyone.length; start += size) {
    yield { ...batchOf(new Set(everyone.slice(start, start + size))), share: size / everyone.length };
  }
  const forAnyUser = withOverlappingObject(clauses, ({ rule }) => rule.effect === "allow" && rule.user === any);
  yield { clauses: forAnyUser, batchUsers: { visible: users, reports: (name) => name === any }, share: 0 };
}

/** Estimates the cost as the number of matching clauses, summed over all object partitions. */
function costOf(clauses: readonly Clause[]): number {
  const matching = new Map<unknown, number>();
  for (const partition of partitionByPattern(clauses, ({ rule }) => rule.object)) {
    matching.set(partition, (matching.get(partition.parent) ?? 0) + partition.own.length);
  }
  return [...matching.values()].reduce((sum, count) => sum + count, 0);
}
