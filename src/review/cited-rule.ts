import { placeOf, type RoleLink, type Rule, rowText } from "../policy/rule.js";

/** A policy row in the form that the review tools display. */
export interface CitedRule {
  /** For example `data.csv:3`. */
  readonly place: string;
  readonly text: string;
}

export function cite(row: Rule | RoleLink): CitedRule {
  return { place: placeOf(row), text: rowText(row) };
}

/** Keeps the first of each set of identical rows. */
export function withoutDuplicateRows<T extends Rule | RoleLink>(rows: readonly T[]): T[] {
  const seen = new Set<string>();
  return rows.filter((row) => seen.size < seen.add(rowText(row)).size);
}
