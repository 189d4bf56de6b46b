/**
 * Works out what a task holds when one of its requests is judged, for the `holds` conditions.
 *
 * A task's holdings only grow, so "what it held then" is the length that the list had then. A new request is judged on
 * the whole list, and on the other targets that are asked for with it. A grant is judged again on the list as it was
 * just after the grant, so that reading something later does not undo it.
 */
import type { Check, HeldItem, Target } from "../core/decision.js";
import { getOrAdd } from "../core/get-or-add.js";
import type { Held, HeldTest } from "../policy/condition.js";
import type { Policy } from "../policy/policy.js";
import { targetKey } from "../task/grants.js";
import type { Holding, TaskSummary } from "../task/summary.js";

/** How many held items one decision lists in its audit record, beyond those that the policy's conditions ask about. */
const auditedItems = 64;

/** How far a list has been searched for one test, and the first two matches. One of them may be the target itself. */
interface Search {
  next: number;
  readonly found: number[];
}

const searches = new WeakMap<readonly Holding[], Map<string, Search>>();

function firstMatch(list: readonly Holding[], test: HeldTest, upTo: number, self?: string): Target | undefined {
  const ofList = searches.get(list) ?? new Map<string, Search>();
  searches.set(list, ofList);
  const search = getOrAdd(ofList, test.key, () => ({ next: 0, found: [] }));
  for (; search.next < upTo && search.found.length < 2; search.next++) {
    const { how, target } = list[search.next] as Holding;
    if (how !== "asked" && test.matches(target)) search.found.push(search.next);
  }
  return search.found
    .flatMap((at) => (at < upTo ? [(list[at] as Holding).target] : []))
    .find((target) => self === undefined || targetKey(target) !== self);
}

/** What a task holds for the purpose of one check. */
export class HeldData {
  readonly #holdings: readonly Holding[];
  readonly #upTo: number;
  readonly #target: Target;
  /** The targets that are asked for together. It is undefined for a grant, whose companions are among the holdings. */
  readonly #together: readonly Holding[] | undefined;

  constructor(holdings: readonly Holding[], upTo: number, target: Target, together?: readonly Holding[]) {
    this.#holdings = holdings;
    this.#upTo = upTo;
    this.#target = target;
    this.#together = together;
  }

  find(test: HeldTest): HeldItem | undefined {
    const self = targetKey(this.#target);
    if (!this.#together) return firstMatch(this.#holdings, test, this.#upTo, self);
    return (
      firstMatch(this.#holdings, test, this.#upTo) ?? firstMatch(this.#together, test, this.#together.length, self)
    );
  }

  /** Returns the latest items, at most `limit` of each list, and whether that is all of them. */
  latest(limit: number): { items: Target[]; isAll: boolean } {
    const isOther = ({ target }: Holding): boolean => targetKey(target) !== targetKey(this.#target);
    const earlier = this.#holdings.slice(Math.max(0, this.#upTo - limit), this.#upTo);
    const together = this.#together ?? [];
    const listed = this.#together ? [...earlier, ...together.slice(0, limit).filter(isOther)] : earlier.filter(isOther);
    return {
      items: listed.flatMap(({ how, target }) => (how === "asked" ? [] : [target])),
      isAll: this.#upTo <= limit && together.length <= Math.max(limit, 1),
    };
  }
}

export type HeldForCheck = HeldData | Extract<Held, string>;

/** Returns what each of these targets is judged on, if they are asked for together when the task has `upTo` holdings. */
export function heldWhenAsked(
  { holdings }: TaskSummary,
  targets: readonly Target[],
  upTo = holdings.length,
): (target: Target) => HeldData {
  const distinct = targets.length > 1 ? new Map(targets.map((target) => [targetKey(target), target])).values() : [];
  const together = Array.from(distinct, (target): Holding => ({ how: "granted", target }));
  return (target) => new HeldData(holdings, upTo, target, together);
}

/** Returns what the task held when it came to hold `target`, or what it holds now if it has no grant for it. */
export function heldWhenGranted(task: TaskSummary, target: Target): HeldForCheck {
  const upTo = task.grantedAt(target) ?? task.holdings.length;
  return upTo === "elsewhere" ? "settled" : new HeldData(task.holdings, upTo, target);
}

/**
 * Returns what the audit record of a check says about the task's holdings. It always has an item for each `holds`
 * condition that is met. `checks` is the number of checks that share the record.
 */
export function heldForAudit(policy: Policy, held: HeldForCheck, checks: number): Pick<Check, "holds" | "holdsMore"> {
  if (held === "settled") return { holds: held };
  const { items, isAll } = held.latest(Math.floor(auditedItems / checks));
  if (isAll && items.length === 0) return {};
  const decisive = isAll ? [] : policy.heldTests.flatMap((test) => held.find(test) ?? []);
  const holds = [...new Set([...decisive, ...items])].map(({ resource, classification }) => ({
    resource,
    classification,
  }));
  return { holds, holdsMore: isAll ? undefined : true };
}
