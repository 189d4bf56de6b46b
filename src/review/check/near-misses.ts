import { getOrAdd } from "../../core/get-or-add.js";
import { foldText } from "../../policy/condition.js";
import type { Policy } from "../../policy/policy.js";
import { allRules, any, noProof, placeOf, type RoleLink, type Rule } from "../../policy/rule.js";
import { isRoleApproval, roleOfApproval } from "../approvers.js";
import { type Finding, finding } from "./finding.js";

type Row = Rule | RoleLink;

/** A form that is equal for names that differ only in letter case, accents, separators or a group's plural. */
export function looseForm(name: string): string {
  return foldText(name)
    .normalize("NFD")
    .replace(/[\p{M}\s_.-]/gu, "")
    .replace(/^(group:.+)s$/, "$1");
}

/** Returns the names in a row, each with its kind. A denied resource is left out, since it holds for every spelling. */
function namesIn(row: Row): [kind: string, name: string][] {
  if ("member" in row)
    return [
      ["tenant", row.tenant],
      ["name", row.member],
      ["name", row.role],
    ];
  const unless = isRoleApproval(row.unless) ? roleOfApproval(row.unless) : row.unless;
  return [
    ["tenant", row.tenant],
    ["name", row.workload],
    ["name", row.user],
    ["name", unless],
    row.gate === "skill" ? ["skill", row.object] : ["action", row.action],
    ...(row.when ?? []).flatMap((each): [string, string][] => ("name" in each ? [["attribute", each.name]] : [])),
  ];
}

/**
 * Finds the names that a deny depends on which other rows spell slightly differently. Names are compared letter for
 * letter, so such a deny stops nobody.
 */
export function nearMisses({ source, roles }: Policy): Finding[] {
  const rules = allRules(source);
  const spellings = new Map<string, Map<string, Row[]>>();
  const loose = new Map<string, string>();
  const spellingsOf = (kind: string, name: string): Map<string, Row[]> =>
    getOrAdd(spellings, `${kind} ${getOrAdd(loose, name, () => looseForm(name))}`, () => new Map());
  for (const row of [...rules, ...source.links])
    for (const [kind, name] of namesIn(row)) getOrAdd(spellingsOf(kind, name), name, () => []).push(row);

  const behindDenies = new Set(roles.deniedNames(rules).map(({ row }) => row));
  return [...behindDenies].flatMap((row) =>
    namesIn(row).flatMap(([kind, name]) => {
      const all = spellingsOf(kind, name);
      if (all.size === 1 || name === any || name === noProof) return [];
      // A spelling that an allow or another role uses too is probably meant.
      const isShared = all.get(name)?.some((other) => other !== row && ("member" in other || other.effect === "allow"));
      const [other, [place] = []] = [...all].find(([spelling]) => spelling !== name) ?? [];
      if (isShared || !place) return [];
      return [
        finding(
          "near-miss",
          row,
          `a deny depends on "${name}", but ${placeOf(place)} has "${other}"; names are compared letter for letter`,
        ),
      ];
    }),
  );
}
