/** A rule's conditions, in words for people who have never seen a policy file. */

import type { Ground } from "../../gates/grounds.js";
import type { Operator } from "../../policy/condition.js";
import { labelOf } from "./fields.js";
import { type Content, type Html, html, joined, visible } from "./html.js";
import { exactTime } from "./words.js";

const operatorWords: Readonly<Record<Operator, string>> = {
  "=": "is",
  "!=": "is not",
  "<": "is under",
  "<=": "is at most",
  ">": "is over",
  ">=": "is at least",
};

const numbers = new Intl.NumberFormat("en", { maximumSignificantDigits: 21 });

function groundOf({ condition, isUnknown }: Ground): Html {
  if (condition.kind === "time")
    return html`it is ${condition.operator === "<" ? "before" : "past"} ${exactTime(condition.time)}`;
  if (condition.kind === "resource") return html`the task has had access to <code>${visible(condition.pattern)}</code>`;
  if (condition.kind === "level")
    return html`the task has had access to data that is ${visible(condition.classification)} or above`;
  const name = visible(labelOf(condition.name));
  if (isUnknown) return html`${name} could not be checked`;
  const start = html`${name} ${operatorWords[condition.operator]}`;
  if (condition.kind === "user") return html`${start} the requester`;
  if (condition.kind === "claim") return html`${start} the requester's ${visible(condition.claim)}`;
  const { value } = condition;
  return html`${start} ${visible(typeof value === "number" ? numbers.format(value) : String(value))}`;
}

/** Gives one sentence for each rule. */
export function becauseOf(rules: readonly (readonly Ground[])[]): Content {
  return rules.map(
    (grounds) =>
      html`<p>The policy asks for this because <strong>${joined(grounds.map(groundOf), " and ")}</strong>.</p>`,
  );
}
