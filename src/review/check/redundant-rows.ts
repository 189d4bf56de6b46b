import { suffices } from "../../core/decision.js";
import type { Policy } from "../../policy/policy.js";
import {
  allRules,
  any,
  isRole,
  noProof,
  placeOf,
  type RoleLink,
  type Rule,
  reachesLevel,
  rowText,
} from "../../policy/rule.js";
import { subjectOf } from "../../policy/subject.js";
import { withoutDuplicateRows } from "../cited-rule.js";
import { trustsWorkload } from "../confirmers.js";
import { type Finding, finding } from "./finding.js";

export function duplicates({ source }: Policy): Finding[] {
  const first = new Map<string, Rule | RoleLink>();
  const repeated = [...allRules(source), ...source.links].flatMap((row) => {
    const earlier = first.get(rowText(row));
    if (earlier) return [finding("duplicate", row, `repeats ${placeOf(earlier)}`)];
    first.set(rowText(row), row);
    return [];
  });
  const narrower = withoutDuplicateRows(source.links).flatMap((link) => {
    const wider = link.tenant !== any && first.get(rowText({ ...link, tenant: any }));
    return wider ? [finding("shadowed", link, `adds nothing to ${placeOf(wider)}, which holds in every tenant`)] : [];
  });
  return [...repeated, ...narrower];
}

/** Finds the rules that have no effect because of other rules. All the reported rules can be removed together. */
export function shadowedRules(policy: Policy): Finding[] {
  const shadowed = new Set<Rule>();
  return withoutDuplicateRows(allRules(policy.source))
    .toReversed()
    .flatMap((rule) => {
      const others = shadowingRules(policy, rule, shadowed);
      if (!others) return [];
      shadowed.add(rule);
      const places = others.map(placeOf).join(" and ");
      return rule.effect === "allow" && others.every(({ effect }) => effect === "deny")
        ? [finding("never-applies", rule, `all that it allows is denied by ${places}`)]
        : [finding("shadowed", rule, `adds nothing to ${places}`)];
    });
}

/**
 * Returns, for each classification that `rule` applies to, another rule that makes it redundant there. Returns
 * undefined if some classification has no such rule.
 */
function shadowingRules(policy: Policy, rule: Rule, removed: ReadonlySet<Rule>): Rule[] | undefined {
  // Treat the rule as a request. The rules that match it are exactly those whose patterns and names include its own.
  const subject = subjectOf(policy.roles, { ...rule, groups: [] });
  const shadows = (other: Rule): boolean =>
    other !== rule &&
    !removed.has(other) &&
    (other.effect === "deny" || trustsWorkload(other) || !trustsWorkload(rule)) &&
    (other.when ?? []).every(({ text }) => rule.when?.some((own) => own.text === text)) &&
    ((other.effect === "deny" && other.unless === noProof) ||
      (other.effect === rule.effect && suffices(other.unless, rule.unless)));
  const levels = rule.gate === "skill" ? [0] : [...policy.classifications.keys()];
  const found = new Set<Rule>();
  for (const level of levels.toReversed().filter((each) => reachesLevel(rule, each))) {
    const others = policy.gates[rule.gate].matching(subject, { ...rule, level }).filter(shadows);
    const other = others.find(({ effect }) => effect === "deny") ?? others[0];
    if (!other) return undefined;
    found.add(other);
  }
  return [...found];
}

/** Finds the denies whose role exception includes everyone that the deny names. */
export function selfLiftedDenies({ source, roles }: Policy): Finding[] {
  return allRules(source)
    .filter(({ tenant, user, unless }) => isRole(unless) && roles.reach(tenant, [user]).has(unless))
    .map((rule) =>
      finding("never-applies", rule, `everyone that ${rule.user} stands for is excepted by ${rule.unless}`),
    );
}
