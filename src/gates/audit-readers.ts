/** Who may search the audit log at the console. */

import type { Caller } from "../core/caller.js";
import { type Check, deniedBecause } from "../core/decision.js";
import type { Policy } from "../policy/policy.js";

/**
 * Checks `audit` on `decisions`. The allow must name the workload and the action, so that a broad rule that was written
 * for a skill's data does not open the audit log.
 */
export function checkAuditReader(policy: Policy, caller: Caller): Check {
  const target = { resource: "decisions", action: "audit", classification: policy.classifications[0] ?? "" };
  const decision = policy.data(caller, target);
  const isTooBroad = decision.outcome !== "deny" && !policy.allowsByName(caller, target);
  return {
    gate: "data",
    target,
    ...(isTooBroad ? deniedBecause("no allow names the workload and the action") : decision),
  };
}
