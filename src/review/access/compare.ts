/**
 * Computes the exact difference in access between two policies at one gate. `warden policy diff` uses it directly, and
 * `who-can` uses it to compare a policy with an empty one.
 *
 * There are infinitely many requests, so they cannot all be tried. But the rules split the values of each column into a
 * finite number of partitions, and no rule distinguishes two values of one partition. Checking one value of each
 * partition therefore checks every request.
 *
 * Example. The old policy allows the group `sales` to read `docs/*`. The new one adds a deny of `docs/hr/*` for
 * everyone. The resources fall into three partitions:
 *
 *   docs/hr/*              sales was allowed and is now denied
 *   the rest of docs/*     no changed rule matches, so it is skipped
 *   everything else        no rule matches, so it is skipped
 *
 * The result is one change: `sales` loses `read` on `docs/hr/*`. Its witness is a request for `docs/hr/other`.
 *
 * Steps:
 *   1. clauses.ts          Lists the rules of both policies, marks the changed ones, and drops the unrelated ones.
 *   2. compare.ts          Partitions the tenants. Steps 3 to 6 run for each tenant partition.
 *   3. tenant-changes.ts   Partitions by object, then action, classification and workload (with partitions.ts).
 *      conditions/         Before the workload, splits by attributes, holdings and time, and merges them into ranges.
 *   4. user-changes.ts     Finds the users and groups whose answer differs in one partition (with user-masks.ts).
 *      combinations.ts     Adds the changes that affect only a user who is in several groups at once.
 *   5. tenant-changes.ts   Merges the partitions that have the same change, from the innermost column outwards.
 *   6. regions.ts          Groups the users and workloads that have the same change, and names them by role.
 *   7. compare.ts          Merges the tenants that have the same change, and adds a witness to it (witness.ts).
 *
 * Before step 1, the caller applies deny-spellings.ts. The types of the result are in change.ts. The problem is NP-hard
 * in general, so budget.ts caps the work.
 *
 * The other files are optimizations. They can change how the result is grouped, but not which requests it covers:
 *   tenant-cache.ts        Reuses the result of a tenant that has equivalent rows.
 *   common-rules.ts        Checks only the added users, if a tenant's rows do nothing but allow more users.
 *   tenant-objects.ts      Otherwise, recomputes only the objects that the tenant's rows affect.
 *   covered-allows.ts      Drops unchanged allows that a wider allow covers.
 *   irrelevant-allows.ts   Drops unchanged allows whose users cannot be affected.
 *   equivalent-names.ts    Keeps one representative of the names that all rules treat the same.
 *   per-workload.ts        Checks workloads one at a time, if there are many.
 *   batches.ts             Checks users in batches, if there are many.
 *
 * Glossary:
 *   side         0 is the old policy, and 1 is the new policy.
 *   clause       A rule, together with its side and whether it has changed.
 *   object       A skill at the skill gate, or a resource at the data gate.
 *   name         A workload, user, group or role, such as `group:corp/sales`. membership.ts expands roles.
 *   proof        What lifts a deny (its `unless` column): an OAuth scope, an acr, an approval or a role.
 *   exception    A proof that is a role. The deny does not apply to the members of that role.
 *   partition    A set of values of one column that no rule distinguishes (an equivalence class).
 *   scope        A set of values of one column, written as names or patterns with an `except` list.
 *   mask         The bits that say which allows and denies match one user, for one request.
 *   fact         A change for one name, with the scopes in which it holds. Facts are intermediate results.
 *   region       A set of requests and their callers, written as one scope for each column.
 *   baseline     The changes in a tenant that has no rules or role links of its own.
 *   witness      One concrete request that shows a change.
 */

import { any, type GateName } from "../../policy/rule.js";
import type { StepBudget } from "./budget.js";
import type { AccessChange } from "./change.js";
import { type Clause, clausesOf, type PolicyPair } from "./clauses.js";
import { type AddedUsers, CommonRules } from "./common-rules.js";
import { withoutCoveredAllows } from "./covered-allows.js";
import { withoutIrrelevantAllows } from "./irrelevant-allows.js";
import { matchingItems, mergePartitions, type PatternPartition, partitionByPattern } from "./partitions.js";
import { type FoundRegion, regionsOf } from "./regions.js";
import { TenantCache } from "./tenant-cache.js";
import { splitByTenantObjects } from "./tenant-objects.js";
import { Witnesses } from "./witness.js";

/** A change in one tenant. */
interface TenantChange extends FoundRegion {
  /** The tenant in which it was found. */
  readonly tenant: string;
  readonly key: string;
}

/** Returns every change in access at `gate`. Throws `Undecided` if `budget` runs out. */
export function compareAccess(pair: PolicyPair, gate: GateName, budget: StepBudget): AccessChange[] {
  const all = withoutCoveredAllows(clausesOf(pair, gate));
  if (all.length === 0) return [];
  const linkTenants = pair.flatMap(({ source }) => source.links.map(({ tenant }) => tenant));
  const partitions = partitionByPattern(all, ({ rule }) => rule.tenant, linkTenants);
  const common = new CommonRules(pair, all, budget);
  const witnesses = new Witnesses(pair);

  const changesIn = (
    tenant: string,
    at: number,
    clauses: readonly Clause[],
    addedUsers?: AddedUsers,
  ): TenantChange[] => {
    budget.spend(clauses.length);
    if (!clauses.some(({ changed }) => changed)) return [];
    const progress = (part: number): void => budget.progress((at + part) / partitions.length);
    const regions = regionsOf({ pair, gate, tenant, clauses, addedUsers, budget, progress });
    return regions.map((found) => ({ ...found, tenant, key: JSON.stringify(found.region) }));
  };
  const everyTenant = partitions[0] as PatternPartition<Clause>;
  const baseline = changesIn(everyTenant.sample(), 0, everyTenant.own);
  const changesForTenant = (partition: PatternPartition<Clause>, at: number): TenantChange[] => {
    const tenant = partition.sample();
    const addedUsers = common.addedUsersIn(tenant, partition.own);
    if (addedUsers) return baseline.concat(changesIn(tenant, at, addedUsers.clauses, addedUsers));
    const { linkedRoles, linkedClauses } = common.rolesLinkedIn(tenant);
    const isOwn = (clause: Clause): boolean => clause.rule.tenant !== any || linkedClauses.has(clause);
    const { kept, clauses } = splitByTenantObjects(
      baseline,
      withoutIrrelevantAllows(pair, tenant, matchingItems(partition), budget),
      isOwn,
      linkedRoles,
      budget,
    );
    return kept.concat(changesIn(tenant, at, clauses));
  };
  const rowsOf = (tenant: string, own: readonly Clause[]): string[] => [
    ...own.flatMap(valuesOf),
    ...common.linksOf(tenant).flatMap((links) => ["links", ...links.flatMap(({ member, role }) => [member, role])]),
  ];
  const cache = new TenantCache<TenantChange>(rowsOf(any, everyTenant.own));
  const merged = mergePartitions(partitions, (partition, at) => {
    if (partition === everyTenant) return baseline;
    const found = cache.changes(rowsOf(partition.sample(), partition.own), () => changesForTenant(partition, at));
    budget.spend(found.length);
    return found;
  });
  return merged.flatMap(({ scope, facts }) =>
    facts.flatMap((found) => {
      const witness = witnesses.of(found, found.tenant);
      return witness ? [{ ...found.region, tenants: scope, witness }] : [];
    }),
  );
}

/** Returns every value of a clause except its tenant, for use in the key of the tenant cache. */
function valuesOf({ rule, side, changed, reaches, conditions }: Clause): string[] {
  return [
    rule.workload,
    rule.user,
    rule.unless,
    JSON.stringify([side, changed, rule.object, rule.action, rule.effect, reaches, conditions]),
  ];
}
