import type { Caller } from "../core/caller.js";
import type { Check, Decision, Target } from "../core/decision.js";
import { applies, type Circumstances, type Held, heldFrom } from "../policy/condition.js";
import { everyApproval, type Policy, skillQuery } from "../policy/policy.js";
import type { GateName, Rule } from "../policy/rule.js";
import type { RuleQuery } from "../policy/rule-index.js";

/** The skill or the data target that a request is about. */
export type ReviewSubject = { readonly skill: string } | { readonly target: Target };

export type ReviewRequest = ReviewSubject & {
  readonly caller: Caller;
  /** Proofs that are held in addition to those in the caller's token. */
  readonly approvals?: readonly string[];
  readonly deniesOnly?: true;
  /** The value of `now` in conditions, in ISO 8601. By default it is the time at which the policy was loaded. */
  readonly time?: string;
  /** The other data that the task holds. */
  readonly holds?: Check["holds"];
};

export function heldIn({ holds }: ReviewRequest): Held | undefined {
  return typeof holds === "object" ? heldFrom(holds) : holds;
}

/** Returns the policy as it decides at the time of the request. */
export function policyFor(policy: Policy, { time }: Pick<ReviewRequest, "time">): Policy {
  return time === undefined || !policy.hasDates ? policy : policy.at(Date.parse(time));
}

/** Whether a rule's conditions are met by a request. */
export function appliesTo(rule: Rule, policy: Policy, request: ReviewRequest): boolean {
  return applies(rule, circumstancesOf(policy, request));
}

export function circumstancesOf(policy: Policy, request: ReviewRequest): Circumstances {
  const attributes = "target" in request ? request.target.attributes : undefined;
  return policyFor(policy, request).circumstances(request.caller, attributes, heldIn(request));
}

export function gateOf(asked: ReviewSubject): GateName {
  return "skill" in asked ? "skill" : "data";
}

/** Decides a request with the same functions that the server uses. */
export function decideRequest(policy: Policy, request: ReviewRequest): Decision {
  const decision = decideAt(policyFor(policy, request), request);
  if (!decision.lacksClaims) return decision;
  // In a review, a claim that is not given is one that the token does not have.
  const { lacksClaims, ...rest } = decision;
  return rest;
}

function decideAt(policy: Policy, request: ReviewRequest): Decision {
  const { caller, approvals } = request;
  if (request.deniesOnly) {
    return "skill" in request
      ? policy.skillDenies(caller, request.skill, everyApproval)
      : policy.dataDenies(caller, request.target, everyApproval, heldIn(request));
  }
  return "skill" in request
    ? policy.skill(caller, request.skill, approvals)
    : policy.data(caller, request.target, approvals, heldIn(request));
}

/** Returns undefined for an invalid target, which is denied before any rule is consulted. */
export function queryOf(policy: Policy, asked: ReviewSubject): RuleQuery | undefined {
  const query = "skill" in asked ? skillQuery(asked.skill) : policy.dataQuery(asked.target);
  return typeof query === "string" ? undefined : query;
}

/** Returns the rules that match a request, even if they are lifted or their conditions are not met. Duplicate rows appear only once. */
export function matchingRules(policy: Policy, request: ReviewRequest): Rule[] {
  const query = queryOf(policy, request);
  if (!query) return [];
  return policy.gates[gateOf(request)].matching(policy.subjectOf(request.caller), query);
}

export function sameAnswer(
  one: Pick<Decision, "outcome" | "needs">,
  other: Pick<Decision, "outcome" | "needs">,
): boolean {
  return one.outcome === other.outcome && String(one.needs.toSorted()) === String(other.needs.toSorted());
}
