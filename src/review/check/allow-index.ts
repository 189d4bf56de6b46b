import { PatternMap } from "../../policy/pattern-map.js";
import type { Policy } from "../../policy/policy.js";
import { allRules, any, type Rule } from "../../policy/rule.js";
import { overlapOf } from "../access/partitions.js";
import { Holders } from "./holders.js";

/** Tells whether a deny has anything to take away. */
export class AllowIndex {
  readonly #byPattern = new PatternMap<Rule[]>();
  readonly #sorted: Rule[];
  readonly #holders: Holders;

  constructor({ source, roles }: Policy) {
    this.#holders = new Holders(roles);
    const allows = allRules(source).filter(({ effect }) => effect === "allow");
    for (const allow of allows) this.#byPattern.getOrAdd(allow.object, () => []).push(allow);
    this.#sorted = allows.sort((one, other) => (one.object < other.object ? -1 : 1));
  }

  /** Whether some allow could match a request that the deny matches. */
  meets(deny: Rule): boolean {
    const meets = (allow: Rule): boolean =>
      deny.gate === allow.gate &&
      deny.level <= allow.level &&
      overlapOf(allow.tenant, deny.tenant) !== undefined &&
      overlapOf(allow.action, deny.action) !== undefined &&
      this.#holders.meet(allow, deny);
    if (this.#byPattern.matching(deny.object).some((around) => around.some(meets))) return true;
    return deny.object.endsWith(any) && someWithin(this.#sorted, deny.object.slice(0, -1), meets);
  }
}

/** In a list sorted by object, those that a prefix matches stand together. */
function someWithin(allows: readonly Rule[], prefix: string, test: (allow: Rule) => boolean): boolean {
  let at = 0;
  for (let end = allows.length; at < end; ) {
    const middle = (at + end) >> 1;
    if ((allows[middle] as Rule).object < prefix) at = middle + 1;
    else end = middle;
  }
  for (; allows[at]?.object.startsWith(prefix); at++) if (test(allows[at] as Rule)) return true;
  return false;
}
