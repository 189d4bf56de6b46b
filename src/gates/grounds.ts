/** Why the policy asks for an approval: the conditions under which its rules ask for it. */

import { approvalOf, isApproval } from "../core/decision.js";
import { applies, type Condition, isMet } from "../policy/condition.js";
import type { Policy } from "../policy/policy.js";
import type { ApprovalRequest } from "../task/entries.js";
import type { TaskRecord } from "../task/record.js";
import { heldWhenAsked } from "./held.js";

export interface Ground {
  readonly condition: Condition;
  /** Set if the condition counts as true only because a value is missing or of the wrong type. */
  readonly isUnknown: boolean;
}

/** Returns the conditions of each rule that asks for this request on one of its targets. A rule with none is left out. */
export function groundsFor(policy: Policy, record: TaskRecord, request: ApprovalRequest): Ground[][] {
  const { targets, held } = record.askedBy(request);
  const heldFor = heldWhenAsked(record, targets, held);
  const subject = policy.subjectOf(record.owner);
  const found = new Map<string, Ground[]>();
  for (const target of targets) {
    const query = policy.dataQuery(target);
    if (typeof query === "string") continue;
    const given = policy.circumstances(record.owner, target.attributes, heldFor(target));
    for (const rule of policy.gates.data.matching(subject, query)) {
      const asks = isApproval(rule.unless) && approvalOf(rule.unless).role === request.role;
      if (!asks || !rule.when || !applies(rule, given)) continue;
      const grounds = rule.when.map((condition) => ({
        condition,
        isUnknown: "name" in condition && !isMet(condition, "allow", given),
      }));
      found.set(JSON.stringify(grounds), grounds);
    }
  }
  return [...found.values()];
}
