/**
 * Analyzes each workload separately, as an optimization. Otherwise, thousands of workloads with their own rules would
 * all be checked, and listed in `except`, at every resource. A caller has only one workload, so each workload needs
 * only its own rules and the rules for `*`.
 */
import { any } from "../../policy/rule.js";
import type { ChangeScope } from "./change.js";
import type { Clause } from "./clauses.js";
import { clausesByWorkload, type Fact, type TenantContext } from "./tenant-changes.js";

/** Analyzing one workload with up to this many clauses costs about as much as with a single clause. */
const fewClauses = 5;

export type FactsOf = (clauses: readonly Clause[], progress: (fraction: number) => void) => Fact[];

/** Returns the facts of all workloads, or undefined if it is cheaper to analyze the workloads together. */
export function factsPerWorkload(
  clauses: readonly Clause[],
  { workloads, budget, idOf }: TenantContext,
  factsOf: FactsOf,
  progress: (fraction: number) => void,
): Fact[] | undefined {
  const forAll = clauses.filter(({ rule }) => rule.workload === any);
  const named = clausesByWorkload(clauses, workloads, budget);
  if (named.size === 0) return undefined;
  const average = forAll.length + [...named.values()].reduce((sum, { length }) => sum + length, 0) / named.size;
  if (named.size < budget.splitWorkloadsFrom * Math.max(1, (average / fewClauses) ** 2)) return undefined;

  const withWorkloadScope = (facts: readonly Fact[], scope: ChangeScope): Fact[] => {
    const columnScope = { scope, sample: scope.names[0] as string, id: idOf(JSON.stringify(scope)) };
    return facts.map((fact) => ({ ...fact, scopes: fact.scopes.with(3, columnScope) }));
  };
  const keysOf = (facts: readonly Fact[]): string => String(facts.map(({ key }) => key).sort());
  const anyWorkloadFacts = factsOf(forAll, () => {});
  const anyWorkloadKeys = keysOf(anyWorkloadFacts);
  const except: string[] = [];
  const namedWorkloadFacts = [...named].flatMap(([name, own], at) => {
    const asForAll = own.map((clause) => ({ ...clause, rule: { ...clause.rule, workload: any } }));
    const facts = factsOf(forAll.concat(asForAll), (part) => progress((at + part) / named.size));
    if (keysOf(facts) === anyWorkloadKeys) return [];
    except.push(name);
    return withWorkloadScope(facts, { names: [name], except: [] });
  });
  return withWorkloadScope(anyWorkloadFacts, { names: [any], except }).concat(namedWorkloadFacts);
}
