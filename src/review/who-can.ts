/** `warden policy who-can`: lists who has access to what under one policy. */
import type { Caller } from "../core/caller.js";
import { holdsProof, type Policy } from "../policy/policy.js";
import { any, type GateName, gateNames, isRole, noProof, type Rule, reachesLevel } from "../policy/rule.js";
import { subjectOf } from "../policy/subject.js";
import { type AnalysisOptions, StepBudget } from "./access/budget.js";
import type { AccessRange, Region } from "./access/change.js";
import { compareAccess } from "./access/compare.js";
import { resourcesIn, withDeniesForAllSpellings } from "./access/deny-spellings.js";
import { overlapOf } from "./access/partitions.js";
import { type Approvers, approversOf } from "./approvers.js";
import { type CitedRule, cite } from "./cited-rule.js";
import type { ReviewRequest } from "./request.js";

/** Narrows the question. The answer lists the possible values of every field that is omitted. */
export interface Focus {
  readonly gate?: GateName;
  /** A skill or resource, or a pattern of them. */
  readonly object?: string;
  readonly action?: string;
  readonly classification?: string;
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
}

/**
 * Computes access as the difference from a policy that has no rules. Throws `Undecided` if the step limit is reached.
 */
export function whoCan(policy: Policy, focus: Focus = {}, options: AnalysisOptions = {}): AccessListing {
  const { roles, source } = policy;
  const budget = new StepBudget(options);
  const gates = focus.gate ? [focus.gate] : gateNames;
  const rulesAt = (gate: GateName): Rule[] => (gates.includes(gate) ? rulesInFocus(policy, gate, focus) : []);
  const rules = { skill: rulesAt("skill"), data: rulesAt("data") };
  const classifications = focus.classification ? [focus.classification] : source.classifications;
  const focused = { roles, source: { ...source, rules, classifications } };
  const empty = { roles, source: { ...focused.source, rules: { skill: [], data: [] } } };

  const grants = gates.flatMap((gate) =>
    compareAccess([empty, focused], gate, budget).map(({ kind, before, after, witness, ...region }) => ({
      ...after,
      ...region,
      ...(focus.caller ? asCaller(focus.caller, witness) : { witness }),
    })),
  );
  const limits = gates.flatMap((gate) => {
    const lines = new Set(
      rules[gate].filter(({ effect, user }) => effect === "deny" && user !== any).map(({ line }) => line),
    );
    return grants.some((grant) => grant.gate === gate) ? source.rules[gate].filter(({ line }) => lines.has(line)) : [];
  });
  const proofs = new Set([...grants.flatMap(({ needs }) => needs), ...limits.map(({ unless }) => unless)]);
  return { grants, limits: limits.map(cite), approvers: approversOf(focused, proofs) };
}

/** Returns the rules of a gate, each restricted to the part that `focus` covers. */
function rulesInFocus(policy: Policy, gate: GateName, focus: Focus): Rule[] {
  const { caller, approvals = [] } = focus;
  const subject = caller && subjectOf(policy.roles, caller);
  const level =
    gate === "data" && focus.classification ? policy.classifications.indexOf(focus.classification) : undefined;
  const source = withDeniesForAllSpellings(policy.source, [...resourcesIn(policy.source), focus.object ?? any]);
  return source.rules[gate].flatMap((rule) => {
    const object = overlapOf(rule.object, focus.object);
    const tenant = overlapOf(rule.tenant, caller?.tenant ?? focus.tenant);
    const action = gate === "data" ? overlapOf(rule.action, focus.action) : any;
    if (!object || !tenant || !action || (level !== undefined && !reachesLevel(rule, level))) return [];
    const part = { ...rule, object, tenant, action, level: level === undefined ? rule.level : 0 };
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

function userNames({ user, groups }: Caller): readonly string[] {
  return user ? [user, ...groups] : groups;
}

/** `rulesInFocus` replaced the caller's names with `*` in the rules. This puts the names back into the result. */
function asCaller(caller: Caller, witness: ReviewRequest): Pick<AccessGrant, "witness"> & Partial<Region> {
  const [name, ...others] = userNames(caller);
  const { workload = witness.caller.workload } = caller;
  const { user, groups } = name ? caller : witness.caller;
  return {
    ...(caller.workload && { workloads: { names: [caller.workload], except: [] } }),
    ...(name && { users: { names: [name], except: [] }, alsoIn: others.map((other) => [other]) }),
    witness: { ...witness, caller: { ...caller, workload, user, groups } },
  };
}
