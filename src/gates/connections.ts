/** Who may use a person's connected account. */

import type { Check, Target } from "../core/decision.js";
import type { Policy } from "../policy/policy.js";
import type { TaskRecord } from "../task/record.js";
import { checkBan } from "./access.js";
import { heldForAudit, heldWhenAsked } from "./held.js";

/** Returns what the policy must allow for a task to use its owner's account. */
export function connectionTarget(policy: Policy, name: string): Target {
  return { resource: `connections/${name}`, action: "use", classification: policy.classifications[0] ?? "" };
}

/** Judges one use under the policy of this moment, with the proofs with which the task was given the connection. */
export function checkUse(policy: Policy, record: TaskRecord, name: string): Check {
  const target = connectionTarget(policy, name);
  const approvals = record.grants.find(target)?.proofs ?? [];
  const held = heldWhenAsked(record, [target])(target);
  return (
    checkBan(policy, record.owner) ?? {
      gate: "data",
      target,
      ...policy.data(record.owner, target, approvals, held),
      approvals,
      ...heldForAudit(policy, held, 1),
    }
  );
}
