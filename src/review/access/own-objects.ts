/**
 * A tenant's own rows bear only on the objects that they name. Everywhere else it fares like any other tenant, so only
 * those objects are worked out again, together with the rest of each usual change that they are part of.
 */
import { covers } from "../../policy/rule.js";
import { overlapOf } from "./cells.js";
import type { Region } from "./change.js";
import type { Clause } from "./clauses.js";
import type { Effort } from "./effort.js";

/** Each clause is held against each of them, so past this many it is quicker to take the tenant whole. */
const maxObjects = 16;

export interface OwnPart<F> {
  /** The usual changes that hold in the tenant as they are. */
  readonly kept: readonly F[];
  /** The tenant's clauses, cut down to the objects that are left to work out. */
  readonly clauses: readonly Clause[];
}

/** `linked`: the roles that the tenant gives members of its own. */
export function ownPart<F extends { readonly region: Pick<Region, "objects" | "members"> }>(
  usual: readonly F[],
  clauses: readonly Clause[],
  isOwn: (clause: Clause) => boolean,
  linked: ReadonlySet<string>,
  effort: Effort,
): OwnPart<F> {
  let objects: string[] = [];
  const add = (object: string): void => {
    if (objects.length <= maxObjects && !objects.some((wider) => covers(wider, object)))
      objects = [...objects.filter((narrower) => !covers(object, narrower)), object];
  };
  for (const clause of clauses) if (isOwn(clause)) add(clause.rule.object);

  const touches = ({ region }: F): boolean =>
    region.objects.names.some((name) => objects.some((object) => overlapOf(name, object))) ||
    Object.keys(region.members).some((role) => linked.has(role));
  let kept = usual;
  for (let touched = kept.filter(touches); touched.length > 0; touched = kept.filter(touches)) {
    effort.spend(kept.length * objects.length);
    for (const { region } of touched) region.objects.names.forEach(add);
    const gone = new Set(touched);
    kept = kept.filter((found) => !gone.has(found));
  }
  if (objects.length > maxObjects) return { kept: [], clauses };

  effort.spend(clauses.length * objects.length);
  const parts: Clause[] = [];
  for (const clause of clauses) {
    for (const within of objects) {
      const object = overlapOf(clause.rule.object, within);
      if (object) parts.push({ ...clause, rule: { ...clause.rule, object } });
    }
  }
  return { kept, clauses: parts };
}
