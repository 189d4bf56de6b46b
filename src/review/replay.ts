/** `warden policy replay`: decides recorded requests again under a proposed policy, and reports the differences. */
import type { AuditRecord } from "../core/audit-record.js";
import type { Decision } from "../core/decision.js";
import { getOrAdd } from "../core/get-or-add.js";
import type { Policy } from "../policy/policy.js";
import { allRules, type Rule, rolePrefix } from "../policy/rule.js";
import { byKind, type ChangeKind, kindOf } from "./access/change.js";
import { type CitedRule, cite, withoutDuplicateRows } from "./cited-rule.js";
import { callerOfRecord, requestsOfRecord } from "./recorded.js";
import { decideRequest, matchingRules, type ReviewRequest } from "./request.js";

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

/** A recorded approval whose approver would no longer hold the required role. */
export interface VoidApproval {
  readonly decisionId: string;
  readonly user?: string;
  readonly role: string;
}

export interface Replay {
  readonly records: number;
  /** The number of requests in those records that were decided again. */
  readonly replayed: number;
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
  const totals = { records: 0, replayed: 0 };

  for await (const record of records) {
    totals.records++;
    for (const { request, recorded: check } of requestsOfRecord(record)) {
      totals.replayed++;
      for (const rule of matchingRules(policy, request)) used.add(rule);
      const proposed = decideRequest(policy, request);
      const kind = kindOf(check, proposed);
      if (!kind) continue;
      const { gate, target, skill, approvals, deniesOnly, ...recorded } = check;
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
    const { id, kind, outcome, role, user } = record;
    const approver = kind === "approval" && outcome === "allow" && callerOfRecord(record);
    if (approver && role && !policy.holds(approver, role))
      voidApprovals.push({ decisionId: id, user, role: rolePrefix + role });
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
