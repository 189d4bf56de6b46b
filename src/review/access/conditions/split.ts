/**
 * Splits the clauses of one object, action and classification by their conditions, one dimension at a time. Within a
 * class of every dimension, each clause either applies or does not, so the rest of the comparison needs no conditions.
 * The classes that have the same change are merged back into ranges.
 */
import { getOrAdd, groupBy } from "../../../core/get-or-add.js";
import { isHolds } from "../../../policy/condition.js";
import type { StepBudget } from "../budget.js";
import type { ConditionRange } from "../change.js";
import type { Clause } from "../clauses.js";
import type { Fact, TenantContext } from "../tenant-changes.js";
import { attributeDimension } from "./attributes.js";
import type { Atom, ConditionClass, Dimension, Situation } from "./dimension.js";
import { holdsDimension, neutralLevel } from "./holds.js";
import { timeDimension } from "./time.js";

/** The classes of one dimension in which a change holds. */
export interface ChosenClasses {
  readonly range: ConditionRange;
  readonly classes: readonly ConditionClass[];
  readonly users: readonly string[];
}

/** A clause, with those of its conditions that the classes chosen so far do not decide. */
interface OpenClause {
  readonly clause: Clause;
  readonly atoms: readonly Atom[];
}

type Levels = Parameters<typeof holdsDimension>[2];

const sortKey = ({ condition }: Atom): string => ("name" in condition ? `0${condition.name}` : `1${condition.text}`);

/** Returns the first dimension of these atoms. The order is fixed, so that equal ranges are written alike. */
function firstDimension(atoms: readonly Atom[], levels: Levels, budget: StepBudget): Dimension {
  const first = atoms.reduce((least, atom) => (sortKey(atom) < sortKey(least) ? atom : least));
  if ("name" in first.condition) return attributeDimension(first.condition.name, atoms, budget);
  return isHolds(first.condition) ? holdsDimension(first, atoms, levels, budget) : timeDimension(atoms);
}

/** Returns the facts of `clauses` under all circumstances. `factsOf` is given only clauses that apply. */
export function splitByConditions(
  clauses: readonly Clause[],
  { budget, classifications, idOf }: TenantContext,
  factsOf: (applying: readonly Clause[]) => Fact[],
): Fact[] {
  if (clauses.every(({ atoms }) => atoms.length === 0)) return factsOf(clauses);
  const fixed = clauses.filter(({ atoms }) => atoms.length === 0);
  const fixedShapes = new Set(fixed.map(({ plainShape }) => plainShape));
  const fixedHasChanged = fixed.some(({ changed }) => changed);
  const levels = {
    all: classifications,
    neutral: neutralLevel(
      clauses.flatMap(({ atoms }) => atoms),
      classifications,
    ),
  };
  const known = new Map<string, Fact[]>();

  const split = (all: readonly OpenClause[]): Fact[] => {
    budget.spend(10 + 10 * all.length);
    if (!fixedHasChanged && !all.some(({ clause }) => clause.changed)) return [];
    // A clause adds nothing once another that differs only in its conditions applies.
    const applying = new Map(
      all.flatMap(({ clause, atoms }) => (atoms.length === 0 ? [[clause.plainShape, clause]] : [])),
    );
    const open = all.filter(({ clause }) => !applying.has(clause.plainShape));
    const key = `${[...applying.keys()].sort()} ${open.map(({ clause, atoms }) => `${clause.shape}:${atoms.map((atom) => clause.atoms.indexOf(atom)).join(".")}`)}`;
    return getOrAdd(known, key, () => {
      if (open.length === 0) return factsOf([...fixed, ...applying.values()]);
      const decided = [...applying.values()].map((clause) => ({ clause, atoms: [] }));
      const dimension = firstDimension(
        open.flatMap(({ atoms }) => atoms),
        levels,
        budget,
      );
      const parts = open.map(({ clause, atoms }) => ({
        here: atoms.filter((atom) => dimension.includes(atom)),
        later: { clause, atoms: atoms.filter((atom) => !dimension.includes(atom)) },
      }));
      const byClass = dimension.classes.map(({ meets }) => {
        budget.spend(parts.length);
        return split([...decided, ...parts.filter(({ here }) => here.every(meets)).map(({ later }) => later)]);
      });
      return merge(dimension, byClass);
    });
  };

  const merge = (dimension: Dimension, byClass: readonly Fact[][]): Fact[] => {
    const found = new Map<number, { fact: Fact; where: number[] }>();
    for (const [at, facts] of byClass.entries()) {
      budget.spend(facts.length);
      for (const fact of facts) getOrAdd(found, fact.key, () => ({ fact, where: [] })).where.push(at);
    }
    return [...groupBy(found.values(), ({ where }) => where.join()).values()].flatMap((alike) => {
      const where = alike[0]?.where ?? [];
      if (where.length === byClass.length) return alike.map(({ fact }) => fact);
      const classes = where.map((at) => dimension.classes[at] as ConditionClass);
      const chosen = { range: dimension.describe(where), classes, users: dimension.users ?? [] };
      const id = idOf(JSON.stringify(chosen.range));
      return alike.map(({ fact: { key, change, scopes } }) => ({
        key: idOf(`${key} when ${id}`),
        change: { ...change, when: [chosen, ...(change.when ?? [])], groupKey: `${change.groupKey}\nwhen ${id}` },
        scopes,
      }));
    });
  };

  return split(
    clauses
      .filter(({ atoms, plainShape }) => atoms.length > 0 && !fixedShapes.has(plainShape))
      .map((clause) => ({ clause, atoms: clause.atoms })),
  );
}

/** Returns the facts of one request by this user that lies in all these ranges, if there is one. */
export function exampleIn(when: readonly ChosenClasses[], user: string): Situation | undefined {
  let all: Situation = {};
  for (const { classes } of when) {
    const one = classes.find(({ example }) => example(user))?.example(user);
    if (!one) return undefined;
    all = {
      attributes: { ...all.attributes, ...one.attributes },
      claims: { ...all.claims, ...one.claims },
      time: one.time ?? all.time,
      holds: [...(all.holds ?? []), ...(one.holds ?? [])],
    };
  }
  return all;
}

/** Whether some request meets all of these atoms. */
export function canBeMet(atoms: readonly Atom[], classifications: readonly string[], budget: StepBudget): boolean {
  if (atoms.length === 0) return true;
  const dimension = firstDimension(atoms, { all: classifications, neutral: classifications[0] }, budget);
  const here = atoms.filter((atom) => dimension.includes(atom));
  const later = atoms.filter((atom) => !dimension.includes(atom));
  return dimension.classes.some(({ meets }) => here.every(meets)) && canBeMet(later, classifications, budget);
}
