/** What the console's inbox and request pages read. */

import type { AuditRecord } from "../../core/audit-record.js";
import { invalidField } from "../../core/errors.js";
import { isId } from "../../core/id.js";
import { measureJson } from "../../core/json.js";
import { personKey } from "../../core/owner.js";
import { couldHaveDecided, validApprovals } from "../../gates/approvers.js";
import { type Ground, groundsFor } from "../../gates/grounds.js";
import type { Approval } from "../../gen/warden/v1/approvals.js";
import type { StoredFile } from "../../protocol/files.js";
import type { Host } from "../../runtime/host.js";
import { loadTask, shownDetail } from "../../task/loader.js";
import { listApprovals, viewFor } from "../approvals.js";
import type { Call } from "../call.js";

/** The gates may hide a long run of a role's requests. One page looks at this many pages' worth, and says where it stopped. */
const pagesSearched = 4;

export async function inbox(
  host: Host,
  call: Call,
  after: string,
  size: number,
): Promise<{ approvals: Approval[]; next: string }> {
  const approvals: Approval[] = [];
  let next = after;
  for (let pages = 0; pages < pagesSearched && approvals.length < size; pages++) {
    const page = await listApprovals(host, call, { pageToken: next }, size);
    approvals.push(...page.approvals);
    next = page.nextPageToken;
    if (next === "") break;
  }
  return { approvals, next };
}

export interface OpenRequest {
  readonly approval: Approval;
  /** The conditions of each rule that asks for it. */
  readonly grounds: readonly (readonly Ground[])[];
  /** The approvals of the same action that people have given in other roles. */
  readonly given: readonly { readonly role: string; readonly user: string }[];
  /** The other roles that the same action still waits for. */
  readonly awaited: readonly string[];
  /** The task's stored files whose address is in the request's details. */
  readonly filesInDetails: readonly StoredFile[];
}

/** Returns an open request, if the caller may decide it now or after a step-up. */
export async function openRequest(host: Host, call: Call, id: string): Promise<OpenRequest | undefined> {
  const row = isId(id) ? await host.store.approvals.find(id) : undefined;
  const record = row && (await loadTask(host, row.task_id, shownDetail({ artifacts: false })));
  const requests = record?.wait?.requests ?? [];
  const request = requests.find((open) => open.id === id);
  const approval = record && request && (await viewFor(host, call, record, request));
  if (!approval) return undefined;
  call.memory.take(measureJson(approval, "approval", -8));
  if (approval.needs.length > 0) return { approval, grounds: [], given: [], awaited: [], filesInDetails: [] };
  const given = validApprovals(host.policies.current, record, request.binding)
    .filter((other) => other.request.role !== request.role)
    .map((other) => ({ role: other.request.role, user: other.by.user ?? "" }));
  const awaited = requests.filter((other) => other.binding === request.binding && other !== request);
  const details = JSON.stringify(approval.details ?? null);
  const filesInDetails = [...(record.files?.values() ?? [])].filter(({ url }) => details.includes(JSON.stringify(url)));
  const grounds = groundsFor(host.policies.current, record, request);
  return { approval, grounds, given, awaited: awaited.map(({ role }) => role), filesInDetails };
}

/** Whether a request has been decided and is closed, as far as this caller may know. */
export async function isDecided(host: Host, { caller }: Call, id: string): Promise<boolean> {
  const verdict = isId(id) ? await host.store.people.anyVerdictOn(id) : undefined;
  if (verdict?.tenant !== caller.tenant) return false;
  const { taskId = "", role = "", targets = [] } = verdict;
  const record = await loadTask(host, taskId, shownDetail({ artifacts: false }));
  if (!record || record.wait?.requests.some((open) => open.id === id)) return false;
  return couldHaveDecided(host.policies.current, caller, record, { id, role, targets });
}

/** Returns the audit records of the caller's own approvals and rejections, newest first. */
export function ownVerdicts(
  { store }: Host,
  { caller }: Call,
  filter: { readonly before?: string; readonly approvalId?: string },
  size: number,
): Promise<AuditRecord[]> {
  if (filter.before !== undefined && !isId(filter.before)) throw invalidField("before", "is not a decision id");
  return store.people.verdicts(personKey(caller), filter, size);
}
