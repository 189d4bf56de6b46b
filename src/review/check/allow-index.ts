import { PatternMap } from "../../policy/pattern-map.js";
import type { Policy } from "../../policy/policy.js";
import { allRules, any, type Rule } from "../../policy/rule.js";
import { overlapOf } from "../access/partitions.js";
import { CallerOverlap } from "./caller-overlap.js";

/** An index of a policy's allows, used to check whether a deny overlaps any of them. */
export class AllowIndex {
  readonly #byPattern = new PatternMap<Rule[]>();
  readonly #sorted: Rule[];
  readonly #callers: CallerOverlap;

  constructor({ source, roles }: Policy) {
    this.#callers = new CallerOverlap(roles);
    const allows = allRules(source).filter(({ effect }) => effect === "allow");
    for (const allow of allows) this.#byPattern.getOrAdd(allow.object, () => []).push(allow);
    this.#sorted = allows.sort((one, other) => (one.object < other.object ? -1 : 1));
  }

  /** Whether some allow could match a request that the deny matches. */
  overlaps(deny: Rule): boolean {
    const overlaps = (allow: Rule): boolean =>
      deny.gate === allow.gate &&
      deny.level <= allow.level &&
      overlapOf(allow.tenant, deny.tenant) !== undefined &&
      overlapOf(allow.action, deny.action) !== undefined &&
      this.#callers.canMatchSameCaller(allow, deny);
    if (this.#byPattern.matching(deny.object).some((around) => around.some(overlaps))) return true;
    return deny.object.endsWith(any) && someWithPrefix(this.#sorted, deny.object.slice(0, -1), overlaps);
  }
}

/** Tests the allows whose object starts with `prefix`. The list is sorted by object, so a binary search finds them. */
function someWithPrefix(allows: readonly Rule[], prefix: string, test: (allow: Rule) => boolean): boolean {
  let at = 0;
  for (let end = allows.length; at < end; ) {
    const middle = (at + end) >> 1;
    if ((allows[middle] as Rule).object < prefix) at = middle + 1;
    else end = middle;
  }
  for (; allows[at]?.object.startsWith(prefix); at++) if (test(allows[at] as Rule)) return true;
  return false;
}
