/** Decisions about a caller that concern no task. `identity/` has already verified their certificate and token. */
import type { Caller } from "../core/caller.js";
import type { Policy } from "../policy/policy.js";

/** Whether gate 2 would let the caller use the skill, either now or after they supply a proof. */
export function mayUseSkill(policy: Policy, caller: Caller, skillId: string): boolean {
  return policy.skill(caller, skillId).outcome !== "deny";
}

/** Returns the subset of `roles` that the caller holds. `judgeApprover` still decides about each request. */
export function rolesHeld(policy: Policy, caller: Caller, roles: readonly string[]): string[] {
  return roles.filter((role) => policy.holds(caller, role));
}
