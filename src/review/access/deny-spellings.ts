/**
 * The comparison matches patterns exactly, but the server applies a deny to every spelling of its resource (see
 * policy/spellings.ts). So if two rows spell one resource differently, the deny is copied with the other row's
 * spelling.
 */

import { groupBy } from "../../core/get-or-add.js";
import { PatternMap } from "../../policy/pattern-map.js";
import { any, covers, type PolicySource } from "../../policy/rule.js";
import { foldPattern, foldResource } from "../../policy/spellings.js";
import type { PolicyPair, Side } from "./clauses.js";

function byFoldedForm(patterns: Iterable<string>): PatternMap<string[]> {
  const map = new PatternMap<string[]>();
  for (const pattern of patterns) map.getOrAdd(foldPattern(pattern), () => []).push(pattern);
  return map;
}

export function resourcesIn({ rules }: PolicySource): string[] {
  return rules.data.map(({ object }) => object);
}

/**
 * Returns `source` with the copied denies. `spellings` are the resource patterns of all compared policies, including
 * this one.
 */
export function withDeniesForAllSpellings(source: PolicySource, spellings: readonly string[]): PolicySource {
  const patterns = new Set(spellings);
  if (spellings.every((pattern) => foldResource(pattern).every((form) => form === pattern))) return source;
  const denies = groupBy(
    source.rules.data.filter(({ effect }) => effect === "deny"),
    ({ object }) => object,
  );
  const data = [...source.rules.data];
  const copyDenies = (denied: string, object: string): void => {
    if (!covers(denied, object)) for (const rule of denies.get(denied) ?? []) data.push({ ...rule, object });
  };

  // A deny for `docs/hr/*` covers all of `docs/HR/pay`.
  const foldedDenies = byFoldedForm(denies.keys());
  for (const pattern of patterns) {
    for (const denied of foldResource(pattern).flatMap((form) => foldedDenies.matching(form).flat()))
      copyDenies(denied, pattern);
  }
  // A deny for `docs/hr/pay` covers one part of `docs/HR/*`.
  const foldedPrefixes = byFoldedForm([...patterns].filter((pattern) => pattern.endsWith(any) && pattern !== any));
  for (const denied of denies.keys()) {
    const folded = foldPattern(denied);
    for (const wider of foldedPrefixes
      .matching(folded)
      .flat()
      .filter((pattern) => !covers(pattern, denied)))
      copyDenies(denied, wider.slice(0, -1) + folded.slice(foldPattern(wider).length - 1));
  }
  return { ...source, rules: { ...source.rules, data } };
}

/** Returns both policies with their copied denies. */
export function forComparison(pair: PolicyPair): PolicyPair {
  const spellings = pair.flatMap(({ source }) => resourcesIn(source));
  const prepare = ({ roles, source }: PolicyPair[Side]): PolicyPair[Side] => ({
    roles,
    source: withDeniesForAllSpellings(source, spellings),
  });
  return [prepare(pair[0]), prepare(pair[1])];
}
