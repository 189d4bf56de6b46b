/** `warden policy replay`: decides recorded requests again under a proposed policy, and reports the differences. */

import { isDeepStrictEqual } from "node:util";
import type { AuditRecord } from "../core/audit-record.js";
import type { Caller } from "../core/caller.js";
import { confirmation, type Decision, type Target } from "../core/decision.js";
import { getOrAdd } from "../core/get-or-add.js";
import { type Held, isHolds, namesUnkeptClaim } from "../policy/condition.js";
import { everyApproval, type Policy } from "../policy/policy.js";
import { allRules, type Rule, rolePrefix } from "../policy/rule.js";
import { byKind, type ChangeKind, kindOf } from "./access/change.js";
import { type CitedRule, cite, withoutDuplicateRows } from "./cited-rule.js";
import { callerOfRecord, requestsOfRecord } from "./recorded.js";
import { appliesTo, decideRequest, matchingRules, policyFor, type ReviewRequest } from "./request.js";

/** A group of recorded decisions that would change in the same way, for the same caller and the same rules. */
export interface ReplayedChange {
  readonly kind: ChangeKind;
  /** The first request of the group. */
  readonly request: ReviewRequest;
  readonly recorded: Decision;
  readonly proposed: Decision;
  readonly count: number;
  /** The ids of the first `maxDecisionIds` decisions of the group. */
  readonly decisionIds: readonly string[];
}

/** A recorded approval whose approver would no longer hold the required role, or would be denied. */
export interface VoidApproval {
  readonly decisionId: string;
  readonly user?: string;
  readonly role: string;
  /** The denies that would stop the approver. It is absent if they would lack the role. */
  readonly rules?: readonly string[];
}

export interface Replay {
  readonly records: number;
  /** The number of requests in those records that were decided again. */
  readonly replayed: number;
  /** The number of requests left out, because the policy asks about a claim or held data that the record lacks. */
  readonly uncertain: number;
  readonly changes: readonly ReplayedChange[];
  readonly voidApprovals: readonly VoidApproval[];
  /** The rules that matched none of the replayed requests. */
  readonly unusedRules: readonly CitedRule[];
}

const maxDecisionIds = 20;

export async function replay(
  policy: Policy,
  records: AsyncIterable<AuditRecord> | Iterable<AuditRecord>,
): Promise<Replay> {
  const changes = new Map<string, ReplayedChange & { count: number; decisionIds: string[] }>();
  const voidApprovals: VoidApproval[] = [];
  const used = new Set<Rule>();
  const totals = { records: 0, replayed: 0, uncertain: 0 };

  for await (const record of records) {
    totals.records++;
    for (const { request, recorded: check } of requestsOfRecord(record)) {
      const matching = matchingRules(policy, request);
      const applying = matching.filter((rule) => appliesTo(rule, policy, request));
      for (const rule of applying) used.add(rule);
      // A partial list of holdings is enough for the policy that wrote it, and for a condition that it already meets.
      const mayHoldMore = check.holdsMore && record.policyHash !== policy.hash;
      const isUncertain = (rule: Rule): boolean | undefined =>
        namesUnkeptClaim(rule, request.caller) || (mayHoldMore && !applying.includes(rule) && rule.when?.some(isHolds));
      if (matching.some(isUncertain)) {
        totals.uncertain++;
        continue;
      }
      totals.replayed++;
      const proposed = decideRequest(policy, request);
      const kind = kindOf(check, proposed);
      if (!kind) continue;
      const { gate, target, skill, approvals, deniesOnly, holds, holdsMore, ...recorded } = check;
      const { tenant, workload, user } = request.caller;
      const key = JSON.stringify([
        tenant,
        workload,
        user,
        record.skill,
        gate,
        target?.action,
        target?.classification,
        recorded,
        proposed,
      ]);
      const change = getOrAdd(changes, key, () => ({ kind, request, recorded, proposed, count: 0, decisionIds: [] }));
      change.count += record.count ?? 1;
      if (change.decisionIds.length < maxDecisionIds && change.decisionIds.at(-1) !== record.id)
        change.decisionIds.push(record.id);
    }
    const approver = record.kind === "approval" && record.outcome === "allow" && callerOfRecord(record);
    if (!approver) continue;
    const voided = voidApproval(policyFor(policy, record), approver, record);
    voidApprovals.push(...voided);
    const mayHoldMore = record.holdsMore && record.policyHash !== policy.hash && policy.heldTests.length > 0;
    if (voided.length === 0 && mayHoldMore) totals.uncertain++;
  }

  return {
    ...totals,
    changes: [...changes.values()].sort((one, other) => byKind(one, other) || other.count - one.count),
    voidApprovals,
    unusedRules: withoutDuplicateRows(allRules(policy.source))
      .filter((rule) => !used.has(rule))
      .map(cite),
  };
}

function voidApproval(
  policy: Policy,
  approver: Caller,
  { id, user, role, targets = [], holds }: AuditRecord,
): VoidApproval[] {
  if (!role) return [];
  const isConfirmation = role === confirmation;
  const about = { decisionId: id, user, role: isConfirmation ? role : rolePrefix + role };
  if (!isConfirmation && !policy.holds(approver, role)) return [about];
  const actions = isConfirmation ? ["confirm"] : ["approve", "read"];
  const earlier = typeof holds === "object" ? holds : [];
  const denials = (target: Target): Decision[] => {
    // As at the server, the targets that were asked for with this one count as held.
    const held: Held = {
      find: (test) =>
        earlier.find((item) => test.matches(item)) ??
        targets.find((other) => test.matches(other) && !isDeepStrictEqual(other, target)),
    };
    return actions.map((action) => policy.dataDenies(approver, { ...target, action }, everyApproval, held));
  };
  const denial = [policy.ban(approver), ...targets.flatMap(denials)].find(
    (decision) => decision?.outcome === "deny" && decision.rules.length > 0 && !decision.lacksClaims,
  );
  return denial ? [{ ...about, rules: denial.rules }] : [];
}
