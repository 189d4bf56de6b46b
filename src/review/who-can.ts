/** `warden policy who-can`: lists who has access to what under one policy. */
import { type Attributes, valueIn } from "../core/attributes.js";
import type { Caller } from "../core/caller.js";
import { type Condition, foldText, isHolds, isMet } from "../policy/condition.js";
import { constantText } from "../policy/parse-when.js";
import { holdsProof, type Policy } from "../policy/policy.js";
import {
  any,
  type GateName,
  gateNames,
  isRole,
  noProof,
  type PolicySource,
  type Rule,
  reachesLevel,
} from "../policy/rule.js";
import { subjectOf } from "../policy/subject.js";
import { type AnalysisOptions, StepBudget } from "./access/budget.js";
import type { AccessRange, Region } from "./access/change.js";
import type { PolicyPair, Side } from "./access/clauses.js";
import { compareAccess } from "./access/compare.js";
import { resourcesIn, withDeniesForAllSpellings } from "./access/deny-spellings.js";
import { overlapOf } from "./access/partitions.js";
import { approve, approverRules } from "./approver-access.js";
import { type Approvers, approversOf, withoutQuorum } from "./approvers.js";
import { type CitedRule, cite } from "./cited-rule.js";
import { circumstancesOf, type ReviewRequest } from "./request.js";

/** Narrows the question. The answer lists the possible values of every field that is omitted. */
export interface Focus extends Pick<ReviewRequest, "time" | "holds"> {
  readonly gate?: GateName;
  /** A skill or resource, or a pattern of them. */
  readonly object?: string;
  readonly action?: string;
  readonly classification?: string;
  readonly attributes?: Attributes;
  readonly tenant?: string;
  /**
   * The caller to answer for. If it has no workload, or has neither a user nor groups, the answer lists the ones that
   * would have access.
   */
  readonly caller?: Caller;
  readonly approvals?: readonly string[];
}

export interface AccessGrant extends Region, AccessRange {
  readonly witness: ReviewRequest;
}

export interface AccessListing {
  readonly grants: readonly AccessGrant[];
  /**
   * The denies that name particular users or groups. They also apply to a caller who has a grant under another name.
   */
  readonly limits: readonly CitedRule[];
  /** Approvers are listed because they see the input of the requests that they are asked to approve. */
  readonly approvers: readonly Approvers[];
  /** The requests that may be approved. They are listed if the question is about a caller or the action `approve`. */
  readonly approves: readonly Omit<AccessGrant, "witness">[];
}

/**
 * Computes access as the difference from a policy that has no rules. Throws `Undecided` if the step limit is reached.
 */
export function whoCan(policy: Policy, focus: Focus = {}, options: AnalysisOptions = {}): AccessListing {
  const budget = new StepBudget(options);
  const access = accessUnder(policy, policy, focus, budget);
  const isAboutApproving = focus.action === approve || (focus.caller !== undefined && focus.action === undefined);
  const approving = isAboutApproving ? accessUnder(policy, approverRules(policy), focus, budget).grants : [];
  return { ...access, approves: approving.map(({ witness, ...grant }) => grant) };
}

/** Lists the access that `source` gives. Its rules are the policy's own, or derived from them. */
function accessUnder(
  policy: Policy,
  { roles, source }: PolicyPair[Side],
  focus: Focus,
  budget: StepBudget,
): Omit<AccessListing, "approves"> {
  const gates = focus.gate ? [focus.gate] : gateNames;
  const rulesAt = (gate: GateName): Rule[] => (gates.includes(gate) ? rulesInFocus(policy, source, gate, focus) : []);
  const rules = { skill: rulesAt("skill"), data: rulesAt("data") };
  const focused = { roles, source: { ...source, rules } };
  const empty = { roles, source: { ...focused.source, rules: { skill: [], data: [] } } };

  const grants = gates.flatMap((gate) =>
    compareAccess([empty, focused], gate, budget).map(({ kind, before, after, witness, ...region }) => ({
      ...after,
      ...region,
      ...(focus.caller ? asCaller(focus.caller, withGiven(witness, focus)) : { witness: withGiven(witness, focus) }),
    })),
  );
  const limits = gates.flatMap((gate) => {
    const lines = new Set(
      rules[gate].filter(({ effect, user }) => effect === "deny" && user !== any).map(({ line }) => line),
    );
    return grants.some((grant) => grant.gate === gate) ? source.rules[gate].filter(({ line }) => lines.has(line)) : [];
  });
  const proofs = new Set(
    [...grants.flatMap(({ needs }) => needs), ...limits.map(({ unless }) => unless)].map(withoutQuorum),
  );
  return { grants, limits: limits.map(cite), approvers: approversOf(focused, proofs) };
}

/** Returns the rules of a gate, each restricted to the part that `focus` covers. */
function rulesInFocus(policy: Policy, all: PolicySource, gate: GateName, focus: Focus): Rule[] {
  const { caller, approvals = [] } = focus;
  const subject = caller && subjectOf(policy.roles, caller);
  const level =
    gate === "data" && focus.classification ? policy.classifications.indexOf(focus.classification) : undefined;
  const source = withDeniesForAllSpellings(all, [...resourcesIn(all), focus.object ?? any]);
  return source.rules[gate].flatMap((rule) => {
    const object = overlapOf(rule.object, focus.object);
    const tenant = overlapOf(rule.tenant, caller?.tenant ?? focus.tenant);
    const action = gate === "data" ? overlapOf(rule.action, focus.action) : any;
    if (!object || !tenant || !action || (level !== undefined && !reachesLevel(rule, level))) return [];
    const when = rule.when && openConditions(rule, policy, focus);
    if (when === false) return [];
    const part = { ...rule, object, tenant, action, when: when?.length ? when : undefined, onlyLevel: level };
    if (!caller || !subject) return [part];
    const { workload, user, unless } = rule;
    const forWorkload = caller.workload ? subject.workloads.has(workload) && { workload: any } : {};
    const forUser =
      userNames(caller).length > 0
        ? subject.users.has(user) && { user: any, unless: isRole(unless) ? noProof : unless }
        : {};
    if (!forWorkload || !forUser || holdsProof(unless, subject, caller, approvals)) return [];
    return [{ ...part, ...forWorkload, ...forUser }];
  });
}

/** Returns the conditions that the question leaves open, or false if it settles that one is not met. */
function openConditions(rule: Rule, policy: Policy, focus: Focus): Condition[] | false {
  const { attributes = {}, caller = { tenant: "", groups: [], proofs: [], actors: [] } } = focus;
  const target = { resource: "", action: "", classification: "", attributes };
  const given = circumstancesOf(policy, { caller, target, time: focus.time, holds: focus.holds });
  const conditions = (rule.when ?? []).map((condition) => withCallersValue(condition, caller));
  const isSettled = (condition: Condition): boolean => {
    if (condition.kind === "time") return focus.time !== undefined;
    return isHolds(condition)
      ? focus.holds !== undefined
      : condition.kind === "constant" && Object.hasOwn(attributes, condition.name);
  };
  const isUnmet = conditions.some(
    (condition) => isSettled(condition) && !isMet(condition, rule.sense ?? rule.effect, given),
  );
  return !isUnmet && conditions.filter((condition) => !isSettled(condition));
}

/** Turns a comparison with the user's name or a claim into one with a constant, if the question gives its value. */
function withCallersValue(condition: Condition, { user, claims }: Caller): Condition {
  if (condition.kind !== "user" && condition.kind !== "claim") return condition;
  const known = condition.kind === "user" ? user : valueIn(claims, condition.claim);
  if (known === undefined || known === null) return condition;
  const { name, operator } = condition;
  const value = typeof known === "string" ? foldText(known) : known;
  return { kind: "constant", name, operator, value, text: `${name} ${operator} ${constantText(value)}` };
}

/** Adds the circumstances that the question gave to a witness. */
function withGiven(witness: ReviewRequest, { attributes, time, holds }: Focus): ReviewRequest {
  const given = { ...witness, ...(time && { time }), ...(holds && { holds }) };
  if (!attributes || !("target" in given)) return given;
  return { ...given, target: { ...given.target, attributes: { ...attributes, ...given.target.attributes } } };
}

function userNames({ user, groups }: Caller): readonly string[] {
  return user ? [user, ...groups] : groups;
}

/** `rulesInFocus` replaced the caller's names with `*` in the rules. This puts the names back into the result. */
function asCaller(caller: Caller, witness: ReviewRequest): Pick<AccessGrant, "witness"> & Partial<Region> {
  const [name, ...others] = userNames(caller);
  const { workload = witness.caller.workload } = caller;
  const { user, groups } = name ? caller : witness.caller;
  const claims = witness.caller.claims && { claims: { ...witness.caller.claims, ...caller.claims } };
  return {
    ...(caller.workload && { workloads: { names: [caller.workload], except: [] } }),
    ...(name && { users: { names: [name], except: [] }, alsoIn: others.map((other) => [other]) }),
    witness: { ...witness, caller: { ...caller, workload, user, groups, ...claims } },
  };
}
