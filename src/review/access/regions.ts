/** Computes the changes in one tenant, and groups the resulting facts into regions that a person can read. */
import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any, type GateName, isRole } from "../../policy/rule.js";
import { batchesOf } from "./batches.js";
import type { StepBudget } from "./budget.js";
import type { AccessChange, ChangeScope } from "./change.js";
import { type Clause, classificationsOf, createIdAllocator, type PolicyPair, sides } from "./clauses.js";
import type { AddedUsers } from "./common-rules.js";
import { type CollapsedColumn, collapseEquivalentNames } from "./equivalent-names.js";
import { membershipOf } from "./membership.js";
import { type FactsOf, factsPerWorkload } from "./per-workload.js";
import { type ColumnScope, type Fact, TenantChanges } from "./tenant-changes.js";

export interface TenantWork {
  readonly pair: PolicyPair;
  readonly gate: GateName;
  readonly tenant: string;
  readonly clauses: readonly Clause[];
  /** If set, only the changes of these users are reported. */
  readonly addedUsers?: AddedUsers;
  readonly budget: StepBudget;
  progress(fraction: number): void;
}

/** A change in one tenant, and one of the facts that it was built from. */
export interface FoundRegion {
  readonly region: Omit<AccessChange, "tenants" | "witness">;
  readonly fact: Fact;
}

export function regionsOf(work: TenantWork): FoundRegion[] {
  const { pair, gate, budget, addedUsers } = work;
  const users = columnOf("user", work.clauses, work);
  const workloads = columnOf("workload", users.clauses, work);
  const classifications = [...new Set(sides.toReversed().flatMap((side) => classificationsOf(pair[side], gate)))];
  const context = {
    workloads: workloads.membership,
    users: users.membership,
    classifications,
    budget,
    idOf: createIdAllocator(),
  };

  const factsOf: FactsOf = (clauses, progress) => {
    const found: Fact[][] = [];
    let done = 0;
    for (const batch of batchesOf(clauses, users.membership, budget)) {
      const reports = (name: string): boolean =>
        batch.batchUsers.reports(name) && (addedUsers?.names.has(name) ?? true);
      const changes = new TenantChanges(context, { ...batch.batchUsers, reports });
      found.push(changes.find(batch.clauses, (part) => progress(Math.min(1, done + part * batch.share))));
      done += batch.share;
    }
    return found.flat();
  };
  const facts =
    factsPerWorkload(workloads.clauses, context, factsOf, work.progress) ?? factsOf(workloads.clauses, work.progress);

  return groupFacts(facts).map(({ fact, userNames, workloadNames }) => {
    const { kind, before, after, except, alsoIn, when } = fact.change;
    const [object, action, classification, workload] = fact.scopes as [
      ColumnScope,
      ColumnScope,
      ColumnScope,
      ColumnScope,
    ];
    const members: Record<string, readonly string[]> = {};
    const scopeOf = (column: Column, { names, except }: ChangeScope): ChangeScope => ({
      names: column.displayNames(names, members),
      except: column.displayNames(except, members),
    });
    const region = {
      ...{ kind, before, after, gate, objects: object.scope },
      workloads: scopeOf(workloads, { names: workloadNames, except: workload.scope.except }),
      users: scopeOf(users, { names: userNames, except }),
      alsoIn: alsoIn.map((names) => users.displayNames(names, members)).sort(),
      // Everything is in order, so that tenants whose rows are in different orders have equal regions.
      members: Object.fromEntries(
        Object.keys(members)
          .sort()
          .map((role) => [role, members[role]?.toSorted() ?? []]),
      ),
      ...(when && { when: when.map(({ range }) => range) }),
    };
    const reached = classifications.filter((name) => classification.scope.names.includes(name));
    return { fact, region: gate === "skill" ? region : { ...region, actions: action.scope, classifications: reached } };
  });
}

/** Groups the users whose facts are equal in every other column, and then groups the workloads in the same way. */
function groupFacts(facts: readonly Fact[]): { fact: Fact; userNames: string[]; workloadNames: string[] }[] {
  const ofUsers = [
    ...groupBy(facts, ({ change, scopes }) => `${scopes.map(({ id }) => id)} ${change.groupKey}`).values(),
  ].map((alike) => {
    const fact = alike[0] as Fact;
    return { fact, workload: fact.scopes[3] as ColumnScope, userNames: alike.map(({ change }) => change.name).sort() };
  });
  const ofWorkloads = groupBy(ofUsers, ({ fact: { change, scopes }, workload, userNames }) =>
    [
      workload.scope.names[0] === any && workload.id,
      ...scopes.slice(0, 3).map(({ id }) => id),
      change.groupKey,
      ...userNames,
    ].join("\r"),
  );
  return [...ofWorkloads.values()].map((alike) => ({
    ...(alike[0] as (typeof ofUsers)[number]),
    workloadNames: alike.flatMap(({ workload }) => workload.scope.names),
  }));
}

interface Column extends CollapsedColumn {
  /**
   * Expands representatives to the names that they stand for, and abbreviates those with roles. Records the members of
   * each such role in `members`.
   */
  displayNames(names: readonly string[], members: Record<string, readonly string[]>): readonly string[];
}

function columnOf(column: "workload" | "user", clauses: readonly Clause[], work: TenantWork): Column {
  const { pair, tenant, budget, addedUsers } = work;
  const all = membershipOf(pair, tenant, column);
  const visible =
    addedUsers && column === "user"
      ? all.restrictTo((name) => addedUsers.names.has(name) || addedUsers.namedByDenies.has(name))
      : all;
  const collapsed = collapseEquivalentNames(clauses, column, visible, budget);
  const inRules = new Set(work.clauses.flatMap(({ rule }) => [rule[column], rule.unless]));
  const displayCache = new Map<string, string[]>();
  const abbreviate = (names: readonly string[]): string[] => {
    const expanded = collapsed.expand(names);
    budget.spend(10 * expanded.length);
    const others =
      expanded.length > 1 ? [...pair[1].roles.reach(tenant, expanded).keys()].filter((role) => inRules.has(role)) : [];
    return all.abbreviate(expanded, new Set([...names, ...others]));
  };
  const displayNames: Column["displayNames"] = (names, members) => {
    if (names.length === 0 || names[0] === any) return names;
    const shown = getOrAdd(displayCache, names.join("\n"), () => abbreviate(names));
    for (const role of shown.filter(isRole))
      members[role] = [...new Set([...(members[role] ?? []), ...all.members(1, role)])];
    budget.spend(Object.values(members).reduce((sum, { length }) => sum + length, shown.length));
    return shown;
  };
  return { ...collapsed, displayNames };
}
