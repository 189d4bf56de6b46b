/**
 * Thousands of workloads with rules of their own would all be looked at, and listed as exceptions, at every resource.
 * But a caller has one workload, so each can be taken alone, with its own rules and those for any workload.
 */
import { any } from "../../policy/rule.js";
import type { ChangeScope } from "./change.js";
import type { Clause } from "./clauses.js";
import { clausesByWorkload, type Fact, type TenantSetting } from "./tenant-changes.js";

/** Up to this many clauses, a workload alone costs about as much as with one. */
const fewClauses = 5;

export type FactsOf = (clauses: readonly Clause[], progress: (fraction: number) => void) => Fact[];

/** Undefined where taking the workloads together is cheaper. */
export function workloadsApart(
  clauses: readonly Clause[],
  { workloads, effort, number }: TenantSetting,
  factsOf: FactsOf,
  progress: (fraction: number) => void,
): Fact[] | undefined {
  const forAll = clauses.filter(({ rule }) => rule.workload === any);
  const named = clausesByWorkload(clauses, workloads, effort);
  if (named.size === 0) return undefined;
  const average = forAll.length + [...named.values()].reduce((sum, { length }) => sum + length, 0) / named.size;
  if (named.size < effort.apartFrom * Math.max(1, (average / fewClauses) ** 2)) return undefined;

  const through = (facts: readonly Fact[], scope: ChangeScope): Fact[] => {
    const span = { scope, sample: scope.names[0] as string, id: number(JSON.stringify(scope)) };
    return facts.map((fact) => ({ ...fact, spans: fact.spans.with(3, span) }));
  };
  const keysOf = (facts: readonly Fact[]): string => String(facts.map(({ key }) => key).sort());
  const usual = factsOf(forAll, () => {});
  const usualKeys = keysOf(usual);
  const except: string[] = [];
  const unusual = [...named].flatMap(([name, own], at) => {
    const asForAll = own.map((clause) => ({ ...clause, rule: { ...clause.rule, workload: any } }));
    const facts = factsOf(forAll.concat(asForAll), (part) => progress((at + part) / named.size));
    if (keysOf(facts) === usualKeys) return [];
    except.push(name);
    return through(facts, { names: [name], except: [] });
  });
  return through(usual, { names: [any], except }).concat(unusual);
}
