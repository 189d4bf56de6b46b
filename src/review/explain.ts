import type { Decision } from "../core/decision.js";
import { everyApproval, holdsProof, type Policy } from "../policy/policy.js";
import { pathTo } from "../policy/roles.js";
import { any, covers, type GateName, isRole, placeOf, type Rule, reachesLevel } from "../policy/rule.js";
import type { RuleQuery } from "../policy/rule-index.js";
import { type Subject, subjectOf } from "../policy/subject.js";
import { type CitedRule, cite, distinct } from "./cited-rule.js";
import { decideRequest, gateOf, matchingRules, queryOf, type ReviewRequest, type ReviewSubject } from "./request.js";

/** How a caller comes to hold a role: a name of theirs, then each role on the way. */
export interface RolePath {
  readonly names: readonly string[];
  readonly places: readonly string[];
}

export interface RuleAtWork extends CitedRule {
  readonly part: "allows" | "denies" | "lifted";
  readonly rolePaths: readonly RolePath[];
}

export interface NearMiss extends CitedRule {
  /** One for each column that does not match. */
  readonly misses: readonly string[];
}

export interface GateExplanation {
  readonly gate: GateName;
  readonly asked: ReviewSubject;
  readonly decision: Decision;
  readonly rules: readonly RuleAtWork[];
  /** Only where no rule allows. */
  readonly nearestMisses: readonly NearMiss[];
}

const missesShown = 3;

export function explain(policy: Policy, request: ReviewRequest): GateExplanation {
  const { caller, approvals = [], deniesOnly, ...asked } = request;
  const gate = gateOf(asked);
  const subject = subjectOf(policy.roles, caller);
  const workloads = policy.roles.reach(caller.tenant, [caller.workload ?? any]);
  const users = policy.roles.reach(caller.tenant, [caller.user ?? any, ...caller.groups]);

  const rules = matchingRules(policy, request).map((rule): RuleAtWork => {
    const paths = [pathTo(workloads, rule.workload), pathTo(users, rule.user), pathTo(users, rule.unless)];
    const rolePaths = paths.flatMap((links) =>
      links[0] ? [{ names: [links[0].member, ...links.map(({ role }) => role)], places: links.map(placeOf) }] : [],
    );
    const lifted = holdsProof(rule.unless, subject, caller, deniesOnly ? everyApproval : approvals);
    return { ...cite(rule), part: rule.effect === "allow" ? "allows" : lifted ? "lifted" : "denies", rolePaths };
  });

  const question = deniesOnly || rules.some(({ part }) => part === "allows") ? undefined : queryOf(policy, asked);
  const nearestMisses = question ? nearestAllows(policy.source.rules[gate], subject, question) : [];
  return { gate, asked, decision: decideRequest(policy, request), rules, nearestMisses };
}

function nearestAllows(rules: readonly Rule[], subject: Subject, question: RuleQuery): NearMiss[] {
  const ranked = distinct(rules.filter(({ effect }) => effect === "allow"))
    .map((rule) => ({
      rule,
      misses: missesOf(rule, subject, question),
      shared: sharedStart(rule.object, question.object),
    }))
    .sort((one, other) => one.misses.length - other.misses.length || other.shared - one.shared);
  const fewest = ranked[0]?.misses.length ?? 0;
  return ranked
    .slice(0, missesShown)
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
    !covers(rule.tenant, tenant) && `the tenant is not ${rule.tenant}`,
    !workloads.has(rule.workload) && lacks("workload", rule.workload),
    !users.has(rule.user) && lacks("user", rule.user),
    !covers(rule.object, object) && `${object} does not match ${rule.object}`,
    !covers(rule.action, action) && `the action is not ${rule.action}`,
    !reachesLevel(rule, level) && `${classification} is above ${rule.classification}`,
  ].filter((miss) => miss !== false);
}

function sharedStart(one: string, other: string): number {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}
