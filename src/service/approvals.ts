/** Implements `warden.v1.ApprovalService`: listing, approving and rejecting approval requests. */

import type { AuditRecord } from "../core/audit-record.js";
import type { Outcome } from "../core/decision.js";
import { invalidField, permissionDenied, WardenError } from "../core/errors.js";
import { isId } from "../core/id.js";
import { type Json, measureJson } from "../core/json.js";
import { personKey } from "../core/owner.js";
import { describeData } from "../core/plain-data.js";
import { clock } from "../core/time/clock.js";
import { approvalView, lockedView } from "../gates/approval-view.js";
import { approversSoFar, heldAtVerdict, judgeApprover } from "../gates/approvers.js";
import { type AuditFacts, aboutTask, auditRecord } from "../gates/audit.js";
import { runAuthorCode } from "../gates/author-code.js";
import { rolesHeld } from "../gates/callers.js";
import type {
  Approval,
  DecideRequest,
  ListApprovalsRequest,
  ListApprovalsResponse,
} from "../gen/warden/v1/approvals.js";
import { State } from "../protocol/states.js";
import { findSkill, type Host } from "../runtime/host.js";
import type { Runtime } from "../runtime/runtime.js";
import { retryOnConflict } from "../store/conflict.js";
import { type ApprovalRequest, inputQuestion } from "../task/entries.js";
import { givenIn, readInput } from "../task/input.js";
import { changeState } from "../task/lifecycle.js";
import { loadTasks, shownDetail } from "../task/loader.js";
import { rejectionNotice } from "../task/notices.js";
import type { TaskRecord } from "../task/record.js";
import type { Call } from "./call.js";
import { required } from "./requests.js";
import { shownDigestOf, wasShownAs } from "./shown-digest.js";

type Parts = Pick<Host, "agent" | "limits" | "policies" | "store" | "telemetry">;

export const maxReasonLength = 2000;

/**
 * Returns the input that the skill will run on. Store format 1 did not keep the input, so for such a task the schema is
 * run again.
 */
async function inputOf(host: Parts, { context }: Call, record: TaskRecord): Promise<Json> {
  const kept = record.values.get(inputQuestion);
  if (kept) return kept.value;
  const messages = record.answers.get(inputQuestion) ?? [];
  const read = async (): Promise<Json | undefined> => {
    const reading = await readInput(findSkill(host, record.skill)?.input, messages, { wasTaken: true });
    return reading.kind === "value" ? describeData(reading.value) : undefined;
  };
  // If the schema fails, show the raw input. The skill will not run in that case, and one such request must not make
  // the whole list fail.
  const value = await Promise.resolve(runAuthorCode(host, "The skill's input schema", context, read)).catch(
    () => undefined,
  );
  return value ?? givenIn(messages) ?? null;
}

/** What this caller may see of an open request, if anything. */
export async function viewFor(
  host: Parts,
  call: Call,
  record: TaskRecord,
  request: ApprovalRequest,
): Promise<Approval | undefined> {
  const { outcome, needs } = judgeApprover(host.policies.current, call.caller, record, request);
  if (outcome === "deny") return undefined;
  return outcome === "needs"
    ? lockedView(request, needs)
    : approvalView(
        record,
        request,
        await inputOf(host, call, record),
        approversSoFar(host.policies.current, record, request),
      );
}

export async function listApprovals(
  host: Parts,
  call: Call,
  { pageToken }: ListApprovalsRequest,
  pageSize = 100,
): Promise<ListApprovalsResponse> {
  const { store, policies, limits } = host;
  if (pageToken !== "" && !isId(pageToken)) throw invalidField("pageToken", "is not a token that ListApprovals gave");
  const { caller } = call;
  const { tenant, user } = caller;
  const roles = rolesHeld(policies.current, caller, await store.approvals.roles(tenant));
  const rows = user ? await store.approvals.page({ tenant, user, roles }, pageToken, pageSize + 1) : [];
  const approvals: Approval[] = [];
  let bytes = 0;
  // The tasks come in the order of the rows, except those that have been deleted since.
  const records = loadTasks(
    host,
    rows.map(({ task_id: id }) => ({ id })),
    shownDetail({ artifacts: false }),
  );
  let ahead: TaskRecord | undefined;
  for (const [index, { id, task_id }] of rows.entries()) {
    ahead ??= (await records.next()).value;
    const record = ahead?.id === task_id ? ahead : undefined;
    if (record) ahead = undefined;
    const request = record?.wait?.requests.find((open) => open.id === id);
    const approval = record && request && (await viewFor(host, call, record, request));
    const size = measureJson(approval, "approval", -8);
    call.memory.take(size);
    bytes += size;
    if (index === pageSize || (index > 0 && bytes > limits.taskBytes))
      return { approvals, nextPageToken: rows[index - 1]?.id ?? "" };
    if (approval) approvals.push(approval);
  }
  return { approvals, nextPageToken: "" };
}

/** `shownDigest` is the digest of the page that the approver saw. With it, a request that differs is not decided. */
export async function decideApproval(
  runtime: Runtime,
  call: Call,
  { id, reason }: DecideRequest,
  outcome: "allow" | "deny",
  shownDigest?: string,
): Promise<Approval> {
  const { host } = runtime;
  const { caller, context } = call;
  if (reason.length > maxReasonLength) throw invalidField("reason", `is longer than ${maxReasonLength} characters`);
  const open = isId(required("id", id)) ? await host.store.approvals.find(id) : undefined;
  const audit = (result: Outcome, facts: AuditFacts): AuditRecord =>
    auditRecord("approval", result, caller, context, {
      approvalId: open?.id,
      role: open?.role,
      policyHash: host.policies.current.hash,
      ...facts,
    });
  const refuse = async (facts: AuditFacts, needs: readonly string[] = []): Promise<never> => {
    const refusal = audit(needs.length > 0 ? "needs" : "deny", facts);
    call.span.aboutDecision(refusal.id);
    await host.store.commit({ audit: [refusal] });
    if (needs.length > 0) throw permissionDenied(refusal.id, needs);
    // Every other cause gets the same error, so that a caller cannot discover a request that they may not decide.
    throw new WardenError("NOT_FOUND", "There is no open approval request with this id that the caller may decide");
  };
  // The caller's tenant can read the record at the console, so it says nothing of another tenant's request.
  if (open?.tenant !== caller.tenant) return refuse({ role: undefined, reason: "there is no such request" });

  return retryOnConflict(() =>
    runtime.change(open.task_id, context, async (log) => {
      const { record } = log;
      call.span.aboutTask(record);
      const request = record.wait?.requests.find((each) => each.id === id);
      if (!request) return refuse({ ...aboutTask(record), reason: "the request is closed" });
      const approval = approvalView(
        record,
        request,
        await inputOf(host, call, record),
        approversSoFar(host.policies.current, record, request),
      );
      const judged = judgeApprover(host.policies.current, caller, record, request);
      if (judged.outcome !== "allow")
        return refuse({ ...aboutTask(record), reason: judged.reason, checks: judged.checks }, judged.needs);
      if (shownDigest !== undefined && !wasShownAs(approval, shownDigest)) {
        const facts = { ...aboutTask(record), reason: "the request differs from what was shown" };
        await host.store.commit({ audit: [audit("deny", facts)] });
        throw new WardenError("INVALID_ARGUMENT", "The request has changed since it was shown, so read it again");
      }

      if (outcome === "allow") runtime.capacity.checkMemory({ tenant: record.owner.tenant, owner: log.owner });
      const verdict = outcome === "allow" ? "approved" : "rejected";
      const { user, workload, actors } = record.owner;
      const decisionRecord = audit(outcome, {
        ...aboutTask(record),
        verdict,
        reason: reason || verdict,
        targets: approval.targets,
        ...heldAtVerdict(host.policies.current, record, request),
        requester: { user, workload, actors },
        shownDigest: shownDigest ?? shownDigestOf(approval),
      });
      call.span.aboutDecision(decisionRecord.id);
      log.audit(decisionRecord);
      log.alongside([host.store.people.addVerdict(personKey(caller), decisionRecord.id, id)]);
      if (outcome === "allow") {
        log.addEntry({
          kind: "approved",
          approval: { request, by: caller, reason, until: clock.now() + host.limits.approvalSeconds * 1000 },
        });
        await runtime.advance(log, { cause: "approval", context });
      } else {
        changeState(log, State.rejected, rejectionNotice(request.role, caller.user, reason, decisionRecord.id));
        await log.commit();
      }
      call.span.aboutState(record.state);
      return approval;
    }),
  );
}
