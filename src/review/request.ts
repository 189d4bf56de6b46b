import type { Caller } from "../core/caller.js";
import type { Decision, Target } from "../core/decision.js";
import { everyApproval, type Policy, skillQuery } from "../policy/policy.js";
import type { GateName, Rule } from "../policy/rule.js";
import type { RuleQuery } from "../policy/rule-index.js";
import { subjectOf } from "../policy/subject.js";

/** What one gate is asked about. */
export type ReviewSubject = { readonly skill: string } | { readonly target: Target };

export type ReviewRequest = ReviewSubject & {
  readonly caller: Caller;
  /** Proofs beyond the caller's own. */
  readonly approvals?: readonly string[];
  readonly deniesOnly?: true;
};

export function gateOf(asked: ReviewSubject): GateName {
  return "skill" in asked ? "skill" : "data";
}

/** Asks as the server does. */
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

/** Undefined for a target on which no rule has a say. */
export function queryOf(policy: Policy, asked: ReviewSubject): RuleQuery | undefined {
  const question = "skill" in asked ? skillQuery(asked.skill) : policy.dataQuery(asked.target);
  return typeof question === "string" ? undefined : question;
}

/** The rules that speak about a request, lifted denies included. Of rows that are the same, only the first. */
export function matchingRules(policy: Policy, request: ReviewRequest): Rule[] {
  const question = queryOf(policy, request);
  if (!question) return [];
  return policy.gates[gateOf(request)].matching(subjectOf(policy.roles, request.caller), question);
}

export function sameAnswer(
  one: Pick<Decision, "outcome" | "needs">,
  other: Pick<Decision, "outcome" | "needs">,
): boolean {
  return one.outcome === other.outcome && String(one.needs.toSorted()) === String(other.needs.toSorted());
}
