/** The conditions in a rule's `when` column, and what they mean. parse-when.ts reads them. */
import { type Attributes, type AttributeValue, valueIn } from "../core/attributes.js";
import type { Caller } from "../core/caller.js";
import type { HeldItem } from "../core/decision.js";
import { covers, type Rule } from "./rule.js";
import { coversAnySpelling } from "./spellings.js";

export type Operator = "=" | "!=" | "<" | "<=" | ">" | ">=";

interface Comparison {
  readonly name: string;
  readonly operator: Operator;
}

/** One clause of a `when` column. `text` is its canonical spelling. */
export type Condition = { readonly text: string } & (
  | (Comparison & { readonly kind: "constant"; readonly value: AttributeValue })
  | (Comparison & { readonly kind: "user" })
  | (Comparison & { readonly kind: "claim"; readonly claim: string })
  | { readonly kind: "time"; readonly operator: "<" | ">="; readonly time: number }
  | { readonly kind: "resource"; readonly pattern: string }
  | { readonly kind: "level"; readonly classification: string }
);

export type HoldsCondition = Extract<Condition, { kind: "resource" | "level" }>;

/** A test of one item that a task holds. Tests with the same `key` give the same answers. */
export interface HeldTest {
  readonly key: string;
  matches(item: HeldItem): boolean;
}

/**
 * The data that a task holds when a request is judged. It is `settled` for a grant that was copied from another task:
 * its `holds` conditions were judged there, so here they neither stop an allow nor trigger a deny.
 */
export type Held = { find(test: HeldTest): HeldItem | undefined } | "settled";

export function heldFrom(items: readonly HeldItem[]): Held {
  return { find: (test) => items.find((item) => test.matches(item)) };
}

/** Everything that a condition can depend on. */
export interface Circumstances {
  readonly caller: Pick<Caller, "user" | "claims">;
  readonly attributes?: Attributes;
  readonly time: number;
  readonly held?: Held;
  /** The policy's classifications, lowest first. */
  readonly classifications: readonly string[];
}

export function isHolds(condition: Condition): condition is HoldsCondition {
  return condition.kind === "resource" || condition.kind === "level";
}

/** The form in which text is compared: without regard to letter case or Unicode form. */
export function foldText(text: string): string {
  if (/^[ -~]*$/.test(text)) return text.toLowerCase();
  return text.normalize("NFKD").toLowerCase().toUpperCase().toLowerCase().normalize("NFKC");
}

/** Returns undefined if a value is missing or the types differ. */
function compare(left: AttributeValue | null, operator: Operator, right: AttributeValue | null): boolean | undefined {
  if (left === null || typeof left !== typeof right || right === null) return undefined;
  if (operator === "=" || operator === "!=") {
    const equal = left === right || (typeof left === "string" && foldText(left) === foldText(right as string));
    return equal === (operator === "=");
  }
  if (operator === "<") return left < right;
  if (operator === "<=") return left <= right;
  return operator === ">" ? left > right : left >= right;
}

/** In a deny, a pattern matches every spelling of a resource. An unknown classification counts as the top one. */
export function heldTest(condition: HoldsCondition, effect: Rule["effect"], chain: readonly string[]): HeldTest {
  if (condition.kind === "level") {
    const below = chain.slice(0, chain.indexOf(condition.classification));
    return { key: `above\n${below.join("\n")}`, matches: ({ classification }) => !below.includes(classification) };
  }
  const { pattern } = condition;
  const matches = ({ resource }: HeldItem): boolean =>
    effect === "deny" ? coversAnySpelling(pattern, resource) : covers(pattern, resource);
  return { key: `${effect}\n${pattern}`, matches };
}

/** A condition that cannot be judged, because a value is missing or of the wrong type, is true only in a deny. */
export function isMet(condition: Condition, effect: Rule["effect"], given: Circumstances): boolean {
  if (condition.kind === "time") return given.time < condition.time === (condition.operator === "<");
  if (isHolds(condition)) {
    if (given.held === "settled") return effect === "allow";
    return given.held?.find(heldTest(condition, effect, given.classifications)) !== undefined;
  }
  const { user = null, claims } = given.caller;
  const other =
    condition.kind === "constant"
      ? condition.value
      : condition.kind === "user"
        ? user
        : valueIn(claims, condition.claim);
  return compare(valueIn(given.attributes, condition.name), condition.operator, other) ?? effect === "deny";
}

export function applies({ when, effect }: Rule, given: Circumstances): boolean {
  return !when || when.every((condition) => isMet(condition, effect, given));
}

/** Whether the rule names a claim that was not kept with this caller, because no rule named it at the time. */
export function namesUnkeptClaim({ when }: Rule, { user, claims = {} }: Circumstances["caller"]): boolean {
  if (!when || user === undefined) return false;
  return when.some((condition) => condition.kind === "claim" && !Object.hasOwn(claims, condition.claim));
}
