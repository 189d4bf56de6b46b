import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any } from "../../policy/rule.js";
import type { BatchAudience } from "./batches.js";
import { type Cell, itemsOf, type Joined, join, type PatternCell, patternCells } from "./cells.js";
import type { ChangeScope } from "./change.js";
import type { Clause } from "./clauses.js";
import type { Effort } from "./effort.js";
import type { Population } from "./population.js";
import { type UserChange, userChanges } from "./user-changes.js";

export interface Span {
  readonly scope: ChangeScope;
  readonly sample: string;
  /** The same for equal scopes. */
  readonly id: number;
}

/** A change for some users, and where it holds in each column that has been joined so far, the outermost first. */
export interface Fact {
  readonly key: number;
  readonly change: UserChange;
  readonly spans: readonly Span[];
}

export interface TenantSetting {
  readonly workloads: Population;
  readonly users: Population;
  readonly classifications: readonly string[];
  readonly effort: Effort;
  readonly number: (text: string) => number;
}

/** Goes through every cell of object, action, classification and workload in one tenant that a change touches. */
export class TenantChanges {
  readonly #setting: TenantSetting;
  readonly #audience: BatchAudience;
  readonly #number: TenantSetting["number"];
  readonly #byShapes = new Map<string, Fact[]>();

  constructor(setting: TenantSetting, audience: BatchAudience) {
    this.#audience = audience;
    this.#number = setting.number;
    this.#setting = setting;
  }

  /** Each with spans for object, action, classification and workload. */
  find(clauses: readonly Clause[], progress: (fraction: number) => void): Fact[] {
    if (!this.#touched(clauses)) return [];
    const cells = patternCells(clauses, ({ rule }) => rule.object);
    // Large policies repeat themselves: objects whose rules have the same shapes are worked out once.
    const shapes = new Map<PatternCell<Clause> | undefined, number>();
    const known = new Map<number, Fact[]>();
    return this.#join(cells, (cell, at) => {
      progress(at / cells.length);
      const id = this.#number(`${shapes.get(cell.parent)} ${shapesOf(cell.own)}`);
      shapes.set(cell, id);
      return getOrAdd(known, id, () => this.#byAction(itemsOf(cell)));
    });
  }

  #byAction(clauses: readonly Clause[]): Fact[] {
    if (!this.#touched(clauses)) return [];
    const cells = patternCells(clauses, ({ rule }) => rule.action);
    return this.#join(cells, (cell) => this.#byClassification(itemsOf(cell)));
  }

  #byClassification(clauses: readonly Clause[]): Fact[] {
    if (!this.#touched(clauses)) return [];
    const cells = this.#setting.classifications.map((name) => ({ names: [name], children: [], sample: () => name }));
    return this.#join(cells, ({ sample }) => {
      const reaching = clauses.filter(({ reaches }) => reaches.includes(sample()));
      if (!this.#touched(reaching)) return [];
      return getOrAdd(this.#byShapes, shapesOf(reaching), () => this.#byWorkload(reaching));
    });
  }

  #byWorkload(clauses: readonly Clause[]): Fact[] {
    const { workloads, users, effort } = this.#setting;
    const forAll = clauses.filter(({ rule }) => rule.workload === any);
    const named = clausesByWorkload(clauses, workloads, effort);
    const children: (Cell & { own: Clause[] })[] = [];
    const parent = { names: [any], children, own: [], sample: () => any };
    for (const alike of groupBy(named, ([, own]) => shapesOf(own)).values()) {
      const [first, own] = alike[0] as [string, Clause[]];
      children.push({ names: alike.map(([name]) => name), parent, children: [], own, sample: () => first });
    }

    const roles = new Set(clauses.map(({ rule }) => rule.workload));
    const factsOf = ({ own }: { own: readonly Clause[] }): Fact[] => {
      const matching = forAll.concat(own);
      if (!this.#touched(matching)) return [];
      return userChanges(matching, users, this.#audience, effort).map((change) => ({
        key: this.#number(`${change.name}\n${change.manner}`),
        change,
        spans: [],
      }));
    };
    const abridge = (names: readonly string[]): string[] => {
      effort.spend(roles.size + names.length);
      return workloads.abridge(names, roles);
    };
    // Like users, named workloads are followed across resources one by one.
    const joined = join([parent, ...children], factsOf).flatMap(({ scope, sample, facts }) =>
      sample === any
        ? [{ scope: { names: [any], except: abridge(scope.except) }, sample, facts }]
        : abridge(scope.names).map((name) => ({
            scope: { names: [name], except: [] },
            sample: workloads.members(1, name)[0] as string,
            facts,
          })),
    );
    return this.#spanned(joined);
  }

  #touched(clauses: readonly Clause[]): boolean {
    this.#setting.effort.spend(clauses.length);
    return clauses.some(({ changed }) => changed);
  }

  #join<C extends Cell>(cells: readonly C[], factsOf: (cell: C, at: number) => Fact[]): Fact[] {
    const counted = (cell: C, at: number): Fact[] => {
      const facts = factsOf(cell, at);
      this.#setting.effort.spend(1 + facts.length);
      return facts;
    };
    return this.#spanned(join(cells, counted));
  }

  #spanned(joined: readonly Joined<Fact>[]): Fact[] {
    return joined.flatMap(({ scope, sample, facts }) => {
      this.#setting.effort.spend(scope.names.length + scope.except.length + 10 * facts.length);
      const span = { scope, sample, id: this.#number(JSON.stringify(scope)) };
      return facts.map(({ key, change, spans }) => ({
        key: this.#number(`${key}@${span.id}`),
        change,
        spans: [span, ...spans],
      }));
    });
  }
}

/** The clauses that name each workload, itself or by a role. */
export function clausesByWorkload(
  clauses: readonly Clause[],
  workloads: Population,
  effort: Effort,
): Map<string, Clause[]> {
  const named = new Map<string, Clause[]>();
  for (const clause of clauses) {
    if (clause.rule.workload === any) continue;
    const members = workloads.members(clause.side, clause.rule.workload);
    effort.spend(members.length);
    for (const member of members) getOrAdd(named, member, () => []).push(clause);
  }
  return named;
}

function shapesOf(clauses: readonly Clause[]): string {
  return clauses.map(({ shape }) => shape).join();
}
