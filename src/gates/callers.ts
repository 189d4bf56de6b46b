/** Decisions about a caller that concern no task. `identity/` has already verified their certificate and token. */
import type { Caller } from "../core/caller.js";
import { unauthenticated } from "../core/errors.js";
import type { Policy } from "../policy/policy.js";

/**
 * The last part of gate 1. If the policy denies by group, a token without a groups claim is refused, because it could
 * bypass that rule.
 */
export function requireGroupsClaim(policy: Policy, { groupsUnknownAt }: Caller): void {
  if (groupsUnknownAt !== undefined && policy.deniesByGroupOf(groupsUnknownAt))
    throw unauthenticated("The token has no groups claim, and the policy needs one");
}

/** Whether gate 2 would let the caller use the skill, either now or after they supply a proof. */
export function mayUseSkill(policy: Policy, caller: Caller, skillId: string): boolean {
  return policy.skill(caller, skillId).outcome !== "deny";
}

/** Returns the subset of `roles` that the caller holds. `judgeApprover` still decides about each request. */
export function rolesHeld(policy: Policy, caller: Caller, roles: readonly string[]): string[] {
  return roles.filter((role) => policy.holds(caller, role));
}
