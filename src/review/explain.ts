/** `warden policy explain`: lists the rules that match a request, or the closest allows if no allow matches. */

import type { Decision } from "../core/decision.js";
import { isMet } from "../policy/condition.js";
import { everyApproval, holdsProof, type Policy } from "../policy/policy.js";
import { pathTo } from "../policy/roles.js";
import { any, covers, type GateName, isRole, placeOf, type Rule, reachesLevel } from "../policy/rule.js";
import type { RuleQuery } from "../policy/rule-index.js";
import type { Subject } from "../policy/subject.js";
import { type CitedRule, cite, withoutDuplicateRows } from "./cited-rule.js";
import {
  circumstancesOf,
  decideRequest,
  gateOf,
  matchingRules,
  queryOf,
  type ReviewRequest,
  type ReviewSubject,
} from "./request.js";

/** Shows why a caller holds a role: one of the caller's names, followed by each role that leads to it. */
export interface RolePath {
  readonly names: readonly string[];
  readonly places: readonly string[];
}

export interface MatchedRule extends CitedRule {
  readonly part: "allows" | "denies" | "lifted" | "unmet";
  /** The conditions that keep the rule from applying. */
  readonly unmet?: readonly string[];
  /** The conditions that could not be judged, because a value is missing or of the wrong type. */
  readonly unknown?: readonly string[];
  readonly rolePaths: readonly RolePath[];
}

export interface NearMiss extends CitedRule {
  /** One message for each column that does not match. */
  readonly misses: readonly string[];
}

export interface GateExplanation {
  readonly gate: GateName;
  readonly asked: ReviewSubject;
  readonly decision: Decision;
  readonly rules: readonly MatchedRule[];
  /** The allows that come closest to matching. It is empty if an allow matches. */
  readonly nearestMisses: readonly NearMiss[];
}

const maxMissesShown = 3;
const tenantMiss = "the tenant is not";

/** Whether the rule is written for a tenant other than the caller's. */
export function isForAnotherTenant({ misses }: NearMiss): boolean {
  return misses.some((miss) => miss.startsWith(tenantMiss));
}

export function explain(policy: Policy, request: ReviewRequest): GateExplanation {
  const { caller, approvals = [], deniesOnly, time, holds, ...asked } = request;
  const given = circumstancesOf(policy, request);
  const gate = gateOf(asked);
  const subject = policy.subjectOf(caller);
  const workloads = policy.roles.reach(caller.tenant, [caller.workload ?? any]);
  const users = policy.roles.reach(caller.tenant, [caller.user ?? any, ...caller.groups]);

  const rules = matchingRules(policy, request).map((rule): MatchedRule => {
    const paths = [pathTo(workloads, rule.workload), pathTo(users, rule.user), pathTo(users, rule.unless)];
    const rolePaths = paths.flatMap((links) =>
      links[0] ? [{ names: [links[0].member, ...links.map(({ role }) => role)], places: links.map(placeOf) }] : [],
    );
    const lifted = holdsProof(rule.unless, subject, caller, deniesOnly ? everyApproval : approvals);
    const part = rule.effect === "allow" ? "allows" : lifted ? "lifted" : "denies";
    if (!rule.when) return { ...cite(rule), part, rolePaths };
    const unmet = rule.when.filter((each) => !isMet(each, rule.effect, given)).map(({ text }) => text);
    const unknown = rule.when
      .filter((each) => "name" in each && isMet(each, "allow", given) !== isMet(each, "deny", given))
      .map(({ text }) => text);
    return { ...cite(rule), part: unmet.length > 0 ? "unmet" : part, rolePaths, unmet, unknown };
  });

  const query = deniesOnly || rules.some(({ part }) => part === "allows") ? undefined : queryOf(policy, asked);
  const nearestMisses = query ? nearestAllows(policy.source.rules[gate], subject, query) : [];
  return { gate, asked, decision: decideRequest(policy, request), rules, nearestMisses };
}

function nearestAllows(rules: readonly Rule[], subject: Subject, query: RuleQuery): NearMiss[] {
  const ranked = withoutDuplicateRows(rules.filter(({ effect }) => effect === "allow"))
    .map((rule) => ({
      rule,
      misses: missesOf(rule, subject, query),
      shared: commonPrefixLength(rule.object, query.object),
    }))
    // An allow that misses only by its conditions is already listed among the matching rules.
    .filter(({ misses }) => misses.length > 0)
    .sort((one, other) => one.misses.length - other.misses.length || other.shared - one.shared);
  const fewest = ranked[0]?.misses.length ?? 0;
  return ranked
    .slice(0, maxMissesShown)
    .filter(({ misses }) => misses.length <= fewest + 1)
    .map(({ rule, misses }) => ({ ...cite(rule), misses }));
}

function missesOf(
  rule: Rule,
  { tenant, workloads, users }: Subject,
  { object, action, classification, level }: RuleQuery,
): string[] {
  const lacks = (who: string, name: string): string =>
    `the ${who} ${isRole(name) ? "does not hold" : name.startsWith("group:") ? "is not in" : "is not"} ${name}`;
  return [
    !covers(rule.tenant, tenant) && `${tenantMiss} ${rule.tenant}`,
    !workloads.has(rule.workload) && lacks("workload", rule.workload),
    !users.has(rule.user) && lacks("user", rule.user),
    !covers(rule.object, object) && `${object} does not match ${rule.object}`,
    !covers(rule.action, action) && `the action is not ${rule.action}`,
    !reachesLevel(rule, level) && `${classification} is above ${rule.classification}`,
  ].filter((miss) => miss !== false);
}

function commonPrefixLength(one: string, other: string): number {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}
