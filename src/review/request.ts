import type { Caller } from "../core/caller.js";
import type { Decision, Target } from "../core/decision.js";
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
};

export function gateOf(asked: ReviewSubject): GateName {
  return "skill" in asked ? "skill" : "data";
}

/** Decides a request with the same functions that the server uses. */
export function decideRequest(policy: Policy, request: ReviewRequest): Decision {
  const { caller, approvals } = request;
  if (request.deniesOnly) {
    return "skill" in request
      ? policy.skillDenies(caller, request.skill, everyApproval)
      : policy.dataDenies(caller, request.target, everyApproval);
  }
  return "skill" in request
    ? policy.skill(caller, request.skill, approvals)
    : policy.data(caller, request.target, approvals);
}

/** Returns undefined for an invalid target, which is denied before any rule is consulted. */
export function queryOf(policy: Policy, asked: ReviewSubject): RuleQuery | undefined {
  const query = "skill" in asked ? skillQuery(asked.skill) : policy.dataQuery(asked.target);
  return typeof query === "string" ? undefined : query;
}

/** Returns the rules that match a request, including lifted denies. Duplicate rows appear only once. */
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
