/**
 * Many users on a wide resource, with many narrow resources below it, would cost their product. But a user's access
 * depends only on their own rules, and a combination adds only names that a deny or its exception mentions. So users
 * can be taken a batch at a time, each with those names, and a batch sees few of the narrow resources.
 */
import { any, isRole } from "../../policy/rule.js";
import { patternCells } from "./cells.js";
import { type Clause, near, sides } from "./clauses.js";
import type { Effort } from "./effort.js";
import type { Population } from "./population.js";

/** Whom one pass is about. */
export interface BatchAudience {
  /** The users and groups that the pass must know of. */
  readonly seen: Population;
  /** Whose changes it reports: of a user or group, or of `*`. */
  reports(name: string): boolean;
}

export interface ChangeBatch {
  readonly clauses: readonly Clause[];
  readonly audience: BatchAudience;
}

export function* batchesOf(
  clauses: readonly Clause[],
  users: Population,
  effort: Effort,
): Generator<ChangeBatch & { share: number }> {
  const whole = { clauses, audience: { seen: users, reports: () => true }, share: 1 };
  const cost = costOf(clauses);
  if (cost < effort.batchFrom) return yield whole;

  const namesIn = (names: readonly string[]): Set<string> => {
    const members = [...new Set(names)].flatMap((name) =>
      name === any ? [] : sides.flatMap((side) => users.members(side, name)),
    );
    effort.spend(members.length);
    return new Set(members);
  };
  const denies = clauses.filter(({ rule }) => rule.effect === "deny");
  const shared = namesIn(denies.flatMap(({ rule }) => (isRole(rule.unless) ? [rule.user, rule.unless] : [rule.user])));
  const everyone = [...new Set([...namesIn(clauses.map(({ rule }) => rule.user)), ...shared])];
  const batchOf = (own: ReadonlySet<string>): ChangeBatch => {
    const seen = users.among((name) => own.has(name) || shared.has(name));
    effort.spend(clauses.length + everyone.length);
    return {
      clauses: clauses.filter(
        ({ rule, side }) => rule.effect === "deny" || rule.user === any || seen.members(side, rule.user).length > 0,
      ),
      audience: { seen, reports: (name) => own.has(name) },
    };
  };

  // Each batch repeats the shared work and divides the rest, so the sum is least at about this many.
  const count = Math.floor(Math.sqrt((16 * cost) / (costOf(batchOf(new Set()).clauses) + clauses.length)));
  const size = Math.ceil(everyone.length / count);
  if (count <= 4 && effort.batchFrom > 0) return yield whole;
  for (let start = 0; start < everyone.length; start += size) {
    yield { ...batchOf(new Set(everyone.slice(start, start + size))), share: size / everyone.length };
  }
  const open = near(clauses, ({ rule }) => rule.effect === "allow" && rule.user === any);
  yield { clauses: open, audience: { seen: users, reports: (name) => name === any }, share: 0 };
}

/** The sum, over all objects, of the clauses that match there. */
function costOf(clauses: readonly Clause[]): number {
  const matching = new Map<unknown, number>();
  for (const cell of patternCells(clauses, ({ rule }) => rule.object)) {
    matching.set(cell, (matching.get(cell.parent) ?? 0) + cell.own.length);
  }
  return [...matching.values()].reduce((sum, count) => sum + count, 0);
}
