/**
 * Limits the work for one tenant to the objects that its own rows name, as an optimization. For all other objects the
 * tenant has the baseline changes. If a baseline change involves one of the tenant's objects or roles, all the objects
 * of that change are recomputed too.
 */
import { covers } from "../../policy/rule.js";
import type { StepBudget } from "./budget.js";
import type { Region } from "./change.js";
import type { Clause } from "./clauses.js";
import { overlapOf } from "./partitions.js";

/**
 * Every clause is compared with every object, so above this many objects it is faster to recompute the whole tenant.
 */
const maxObjects = 16;

export interface TenantSplit<F> {
  /** The baseline changes that also hold in this tenant, unmodified. */
  readonly kept: readonly F[];
  /** The tenant's clauses, restricted to the objects that must be recomputed. */
  readonly clauses: readonly Clause[];
}

/**
 * Splits a tenant's work into baseline changes to keep and clauses to recompute. `linkedRoles` are the roles to which
 * the tenant adds members.
 */
export function splitByTenantObjects<F extends { readonly region: Pick<Region, "objects" | "members"> }>(
  baseline: readonly F[],
  clauses: readonly Clause[],
  isOwn: (clause: Clause) => boolean,
  linkedRoles: ReadonlySet<string>,
  budget: StepBudget,
): TenantSplit<F> {
  let objects: string[] = [];
  const add = (object: string): void => {
    if (objects.length <= maxObjects && !objects.some((wider) => covers(wider, object)))
      objects = [...objects.filter((narrower) => !covers(object, narrower)), object];
  };
  for (const clause of clauses) if (isOwn(clause)) add(clause.rule.object);

  const touches = ({ region }: F): boolean =>
    region.objects.names.some((name) => objects.some((object) => overlapOf(name, object))) ||
    Object.keys(region.members).some((role) => linkedRoles.has(role));
  let kept = baseline;
  for (let touched = kept.filter(touches); touched.length > 0; touched = kept.filter(touches)) {
    budget.spend(kept.length * objects.length);
    for (const { region } of touched) region.objects.names.forEach(add);
    const removed = new Set(touched);
    kept = kept.filter((found) => !removed.has(found));
  }
  if (objects.length > maxObjects) return { kept: [], clauses };

  budget.spend(clauses.length * objects.length);
  const parts: Clause[] = [];
  for (const clause of clauses) {
    for (const within of objects) {
      const object = overlapOf(clause.rule.object, within);
      if (object) parts.push({ ...clause, rule: { ...clause.rule, object } });
    }
  }
  return { kept, clauses: parts };
}
