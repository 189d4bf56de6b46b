import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any } from "../../policy/rule.js";
import type { BatchUsers } from "./batches.js";
import type { StepBudget } from "./budget.js";
import type { ChangeScope } from "./change.js";
import type { Clause } from "./clauses.js";
import { splitByConditions } from "./conditions/split.js";
import type { Membership } from "./membership.js";
import {
  type MergedFacts,
  matchingItems,
  mergePartitions,
  type Partition,
  type PatternPartition,
  partitionByPattern,
} from "./partitions.js";
import { type UserChange, userChanges } from "./user-changes.js";

/** The values of one column for which a fact holds, with one example value. */
export interface ColumnScope {
  readonly scope: ChangeScope;
  readonly sample: string;
  /** An id that is equal for equal scopes. */
  readonly id: number;
}

/** A change for one name, with its scope in each column that has been merged so far, outermost column first. */
export interface Fact {
  readonly key: number;
  readonly change: UserChange;
  readonly scopes: readonly ColumnScope[];
}

export interface TenantContext {
  readonly workloads: Membership;
  readonly users: Membership;
  readonly classifications: readonly string[];
  readonly budget: StepBudget;
  readonly idOf: (text: string) => number;
}

/**
 * Finds the facts of one tenant. It partitions by object, action, classification, conditions and workload, in that order, and skips
 * every partition that no changed clause matches.
 */
export class TenantChanges {
  readonly #context: TenantContext;
  readonly #batchUsers: BatchUsers;
  readonly #idOf: TenantContext["idOf"];
  readonly #byShapes = new Map<string, Fact[]>();

  constructor(context: TenantContext, batchUsers: BatchUsers) {
    this.#batchUsers = batchUsers;
    this.#idOf = context.idOf;
    this.#context = context;
  }

  /** Returns the facts. Each has four scopes: object, action, classification and workload. */
  find(clauses: readonly Clause[], progress: (fraction: number) => void): Fact[] {
    if (!this.#hasChangedClause(clauses)) return [];
    const partitions = partitionByPattern(clauses, ({ rule }) => rule.object);
    // Large policies are repetitive, so objects whose clauses have the same shapes are computed only once.
    const shapes = new Map<PatternPartition<Clause> | undefined, number>();
    const known = new Map<number, Fact[]>();
    return this.#merge(partitions, (partition, at) => {
      progress(at / partitions.length);
      const id = this.#idOf(`${shapes.get(partition.parent)} ${shapesOf(partition.own)}`);
      shapes.set(partition, id);
      return getOrAdd(known, id, () => this.#byAction(matchingItems(partition)));
    });
  }

  #byAction(clauses: readonly Clause[]): Fact[] {
    if (!this.#hasChangedClause(clauses)) return [];
    const partitions = partitionByPattern(clauses, ({ rule }) => rule.action);
    return this.#merge(partitions, (partition) => this.#byClassification(matchingItems(partition)));
  }

  #byClassification(clauses: readonly Clause[]): Fact[] {
    if (!this.#hasChangedClause(clauses)) return [];
    const partitions = this.#context.classifications.map((name) => ({
      names: [name],
      children: [],
      sample: () => name,
    }));
    return this.#merge(partitions, ({ sample }) => {
      const reaching = clauses.filter(({ reaches }) => reaches.includes(sample()));
      if (!this.#hasChangedClause(reaching)) return [];
      return getOrAdd(this.#byShapes, shapesOf(reaching), () =>
        splitByConditions(reaching, this.#context, (applying) => this.#byWorkload(applying)),
      );
    });
  }

  #byWorkload(clauses: readonly Clause[]): Fact[] {
    const { workloads, users, budget } = this.#context;
    const forAll = clauses.filter(({ rule }) => rule.workload === any);
    const named = clausesByWorkload(clauses, workloads, budget);
    const children: (Partition & { own: Clause[] })[] = [];
    const parent = { names: [any], children, own: [], sample: () => any };
    for (const alike of groupBy(named, ([, own]) => shapesOf(own)).values()) {
      const [first, own] = alike[0] as [string, Clause[]];
      children.push({ names: alike.map(([name]) => name), parent, children: [], own, sample: () => first });
    }

    const roles = new Set(clauses.map(({ rule }) => rule.workload));
    const factsOf = ({ own }: { own: readonly Clause[] }): Fact[] => {
      const matching = forAll.concat(own);
      if (!this.#hasChangedClause(matching)) return [];
      return userChanges(matching, users, this.#batchUsers, budget).map((change) => ({
        key: this.#idOf(`${change.name}\n${change.groupKey}`),
        change,
        scopes: [],
      }));
    };
    const abbreviate = (names: readonly string[]): string[] => {
      budget.spend(roles.size + names.length);
      return workloads.abbreviate(names, roles);
    };
    // Each named workload gets its own facts, as each user does. They are grouped later, in regions.ts.
    const merged = mergePartitions([parent, ...children], factsOf).flatMap(({ scope, sample, facts }) =>
      sample === any
        ? [{ scope: { names: [any], except: abbreviate(scope.except) }, sample, facts }]
        : abbreviate(scope.names).map((name) => ({
            scope: { names: [name], except: [] },
            sample: workloads.members(1, name)[0] as string,
            facts,
          })),
    );
    return this.#prependScope(merged);
  }

  #hasChangedClause(clauses: readonly Clause[]): boolean {
    this.#context.budget.spend(clauses.length);
    return clauses.some(({ changed }) => changed);
  }

  #merge<C extends Partition>(partitions: readonly C[], factsOf: (partition: C, at: number) => Fact[]): Fact[] {
    const counted = (partition: C, at: number): Fact[] => {
      const facts = factsOf(partition, at);
      this.#context.budget.spend(1 + facts.length);
      return facts;
    };
    return this.#prependScope(mergePartitions(partitions, counted));
  }

  #prependScope(merged: readonly MergedFacts<Fact>[]): Fact[] {
    return merged.flatMap(({ scope, sample, facts }) => {
      this.#context.budget.spend(scope.names.length + scope.except.length + 10 * facts.length);
      const columnScope = { scope, sample, id: this.#idOf(JSON.stringify(scope)) };
      return facts.map(({ key, change, scopes }) => ({
        key: this.#idOf(`${key}@${columnScope.id}`),
        change,
        scopes: [columnScope, ...scopes],
      }));
    });
  }
}

/** Maps each workload to the clauses that name it, directly or through a role. */
export function clausesByWorkload(
  clauses: readonly Clause[],
  workloads: Membership,
  budget: StepBudget,
): Map<string, Clause[]> {
  const named = new Map<string, Clause[]>();
  for (const clause of clauses) {
    if (clause.rule.workload === any) continue;
    const members = workloads.members(clause.side, clause.rule.workload);
    budget.spend(members.length);
    for (const member of members) getOrAdd(named, member, () => []).push(clause);
  }
  return named;
}

function shapesOf(clauses: readonly Clause[]): string {
  return clauses.map(({ shape }) => shape).join();
}
