/** Decisions about a caller that concern no task. `identity/` has already verified their certificate and token. */
import type { Caller } from "../core/caller.js";
import { unauthenticated } from "../core/errors.js";
import type { Policy } from "../policy/policy.js";

/** The last part of gate 1. A token that does not say which groups its user is in could get past a deny on a group. */
export function requireGroupsClaim(policy: Policy, { groupsUnknownAt }: Caller): void {
  if (groupsUnknownAt !== undefined && policy.deniesByGroupOf(groupsUnknownAt))
    throw unauthenticated("The token has no groups claim, and the policy needs one");
}

/** Whether gate 2 would let the caller use the skill, if need be after they bring a proof. */
export function mayUseSkill(policy: Policy, caller: Caller, skillId: string): boolean {
  return policy.skill(caller, skillId).outcome !== "deny";
}

/** Those of `roles` that the caller holds. `judgeApprover` still decides about each request. */
export function rolesHeld(policy: Policy, caller: Caller, roles: readonly string[]): string[] {
  return roles.filter((role) => policy.holds(caller, role));
}
