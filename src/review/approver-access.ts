/**
 * What approvers may decide, and so see. An approver needs no allow: a deny that asks for their role is what lets them
 * in. This file rewrites a policy into ordinary rules that say the same, so that the usual comparison can be used.
 */
import { confirmation, type Decision, deniedBecause, isApproval, isTokenProof, outcomeOf } from "../core/decision.js";
import { isHolds, isMet } from "../policy/condition.js";
import { everyApproval, type Policy } from "../policy/policy.js";
import {
  allRules,
  any,
  covers,
  type GateName,
  gateNames,
  isAskable,
  noProof,
  type PolicySource,
  placeOf,
  type Rule,
  reachesLevel,
} from "../policy/rule.js";
import { coversAnySpelling, foldPattern } from "../policy/spellings.js";
import type { StepBudget } from "./access/budget.js";
import { type AccessChange, newApprovalsIn } from "./access/change.js";
import type { PolicyPair, Side } from "./access/clauses.js";
import { compareAccess } from "./access/compare.js";
import { forComparison } from "./access/deny-spellings.js";
import { isRoleApproval, roleOfApproval } from "./approvers.js";
import { AllowIndex } from "./check/allow-index.js";
import { heldIn, queryOf, type ReviewRequest } from "./request.js";

/** A change in what approvers may decide. */
export type ApprovingChange = Omit<AccessChange, "witness">;

export const approve = "approve";

const isFinal = ({ effect, unless }: Rule): boolean => effect === "deny" && !isAskable(unless);
const isAbout = ({ action }: Rule, wanted: string): boolean => covers(action, wanted);

/** The conditions of a deny that do not depend on who the requester is. */
function aboutRequest({ when }: Rule): Rule["when"] {
  const kept = when?.filter(({ kind }) => kind !== "user" && kind !== "claim");
  return kept?.length ? kept : undefined;
}

/** Returns an allow for the approvers of each deny that asks for an approval and overlaps some allow. */
function approverAllows(policy: Policy): Rule[] {
  const asking = allRules(policy.source).filter(({ unless }) => isRoleApproval(unless));
  const allows = asking.length > 0 ? new AllowIndex(policy) : undefined;
  return asking
    .filter((deny) => allows?.overlaps({ ...deny, object: foldPattern(deny.object) }) || allows?.overlaps(deny))
    .map((deny) => ({
      ...deny,
      ...{ effect: "allow", sense: "deny", unless: noProof, workload: any, user: roleOfApproval(deny.unless) },
      action: deny.gate === "data" ? approve : any,
      when: aboutRequest(deny),
    }));
}

export function bansIn({ rules }: PolicySource): Rule[] {
  return rules.skill.filter((rule) => isFinal(rule) && rule.object === any);
}

/** Returns the denies that stop an approver of a request at `gate`. */
function approverDenies(source: PolicySource, gate: GateName): Rule[] {
  const bans = bansIn(source);
  if (gate === "skill") return bans;
  const stops = (rule: Rule): boolean =>
    (rule.effect === "deny" && isAbout(rule, approve) && !isApproval(rule.unless)) ||
    (isFinal(rule) && isAbout(rule, "read"));
  return [...bans, ...source.rules.data.filter(stops)].map((rule) => ({ ...rule, gate, action: approve }));
}

export function withRules({ roles, source }: PolicyPair[Side], rules: readonly Rule[]): PolicyPair[Side] {
  const at = (name: GateName): Rule[] => rules.filter(({ gate }) => gate === name);
  return { roles, source: { ...source, rules: { skill: at("skill"), data: at("data") } } };
}

/** Returns rules whose allows are the requests that each approver may decide. */
export function approverRules(policy: Policy, allows = approverAllows(policy)): PolicyPair[Side] {
  const gates = gateNames.filter((name) => allows.some(({ gate }) => gate === name));
  return withRules(policy, [...allows, ...gates.flatMap((gate) => approverDenies(policy.source, gate))]);
}

export function compareAll(pair: PolicyPair, budget: StepBudget): ApprovingChange[] {
  const compared = forComparison(pair);
  return gateNames.flatMap((gate) => compareAccess(compared, gate, budget)).map(({ witness, ...change }) => change);
}

/** Returns how the limits on approvers differ, for the roles that both policies ask for approvals. */
export function approvingChanges(before: Policy, after: Policy, budget: StepBudget): ApprovingChange[] {
  const asked = new Set(
    allRules(before.source)
      .map(({ unless }) => unless)
      .filter(isRoleApproval)
      .map(roleOfApproval),
  );
  const allows = approverAllows(after).filter(({ user }) => asked.has(user));
  return allows.length === 0 ? [] : compareAll([approverRules(before, allows), approverRules(after, allows)], budget);
}

/**
 * A new need for an approval shows its approvers the requests. Returns the part of those requests whose data the
 * approvers could not read before. For an approval of a skill, that data is `tasks/<skill>`.
 */
export function newlyShown(
  before: Policy,
  after: Policy,
  changes: readonly AccessChange[],
  budget: StepBudget,
): ApprovingChange[] {
  const asRead = (rule: Rule): Rule[] => {
    if (!isAbout(rule, "read") || isTokenProof(rule.unless) || rule.unless === confirmation) return [];
    // Being able to read through one workload is enough, but needing someone else's approval to read is not.
    const unless = isApproval(rule.unless) ? noProof : rule.unless;
    return [{ ...rule, action: approve, unless, workload: rule.effect === "allow" ? any : rule.workload }];
  };
  return gateNames.flatMap((gate) => {
    const asked = changes.filter((change) => change.gate === gate && change.kind !== "gained");
    const allows = asked.flatMap((change) => allowsForNewApprovers(change, after.classifications));
    if (allows.length === 0) return [];
    const denies = approverDenies(after.source, gate).map((rule): Rule => ({ ...rule, gate: "data", action: approve }));
    // Both sides get the new roles. What a change of roles lets people read is a change of access in its own right.
    const couldRead = withRules(
      { roles: after.roles, source: { ...before.source, links: after.source.links } },
      before.source.rules.data.flatMap(asRead),
    );
    return compareAll([couldRead, withRules(after, [...allows, ...denies])], budget).filter(
      ({ kind }) => kind === "gained",
    );
  });
}

function allowsForNewApprovers(change: AccessChange, chain: readonly string[]): Rule[] {
  const level = Math.max(0, ...(change.classifications ?? []).map((name) => chain.indexOf(name)));
  const objects = change.objects.names.map((name) => (change.gate === "skill" ? `tasks/${name}` : name));
  const fixed = {
    gate: "data",
    file: "",
    line: 0,
    workload: any,
    action: approve,
    effect: "allow",
    unless: noProof,
  } as const;
  return newApprovalsIn(change).flatMap((proof) =>
    change.tenants.names.flatMap((tenant) =>
      objects.map((object) => ({
        ...fixed,
        tenant,
        object,
        user: roleOfApproval(proof),
        level,
        classification: chain[level] ?? "",
      })),
    ),
  );
}

/**
 * Decides whether the caller may approve someone else's request for this skill or target. The requester is unknown, so
 * a deny that asks for an approval counts whomever it names.
 */
export function decideApprover(policy: Policy, request: ReviewRequest): Decision {
  const { caller } = request;
  const query = queryOf(policy, request);
  const target = "target" in request ? request.target : undefined;
  const held = heldIn(request);
  const given = policy.circumstances(caller, target?.attributes, held);
  const matches = ({ object }: Rule, asked: string): boolean =>
    target ? coversAnySpelling(object, asked) : covers(object, asked);
  const asking = policy.source.rules[target ? "data" : "skill"].filter(
    (rule) =>
      query &&
      isRoleApproval(rule.unless) &&
      covers(rule.tenant, caller.tenant) &&
      matches(rule, query.object) &&
      isAbout(rule, query.action) &&
      reachesLevel(rule, query.level) &&
      (aboutRequest(rule) ?? []).every((condition) => (isHolds(condition) && !held) || isMet(condition, "deny", given)),
  );
  if (asking.length === 0) return deniedBecause("no rule asks for an approval of this");
  const own = asking.filter(({ unless }) => policy.holds(caller, roleOfApproval(unless).slice("role:".length)));
  if (own.length === 0)
    return deniedBecause(
      `the caller does not hold ${[...new Set(asking.map(({ unless }) => roleOfApproval(unless)))].join(" or ")}`,
    );
  const denies = (action: string): Decision[] =>
    target ? [policy.dataDenies(caller, { ...target, action }, everyApproval, held)] : [];
  const checks = [
    policy.ban(caller) ?? [],
    denies("read").filter(({ outcome }) => outcome === "deny"),
    denies(approve),
  ].flat();
  const outcome = outcomeOf(checks);
  return outcome === "allow"
    ? { outcome, needs: [], rules: own.map(placeOf) }
    : (checks.find((check) => check.outcome === outcome) as Decision);
}
