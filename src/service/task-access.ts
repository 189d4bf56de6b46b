/** Loads a task and checks that the caller may access it. Every read is audited, except an owner's full read. */

import type { AuditRecord } from "../core/audit-record.js";
import { permissionDenied, taskNotFound, type WardenError } from "../core/errors.js";
import { isId } from "../core/id.js";
import { type Access, accessTo, checkBan, type TaskAction } from "../gates/access.js";
import { aboutTask, auditRecord } from "../gates/audit.js";
import type { Host } from "../runtime/host.js";
import type { TaskHead } from "../store/task-reader.js";
import { type Detail, loadTask } from "../task/loader.js";
import type { TaskRecord } from "../task/record.js";
import { traced } from "../telemetry/gate-span.js";
import type { Call } from "./call.js";

export type AccessHost = Pick<Host, "agent" | "limits" | "metrics" | "policies" | "store" | "telemetry">;

export function isOwnersFullView({ owns, sees }: Access): boolean {
  return owns && sees === "all";
}

const bannedReason = "the caller is banned";
const unknownReason = "the caller has no such task";

/** The error for a caller who may not know that the task exists. */
export function noAccess({ banned }: Access, decisionId: string): WardenError {
  return banned ? permissionDenied(decisionId) : taskNotFound();
}

/** Refuses a banned caller, and audits the attempt. Every operation begins with this. */
export function refuseIfBanned(
  host: AccessHost,
  { caller, context }: Call,
  kind: AuditRecord["kind"],
): Promise<never> | undefined {
  const policy = host.policies.current;
  const ban = checkBan(policy, caller);
  if (!ban) return undefined;
  const record = auditRecord(kind, "deny", caller, context, {
    checks: [ban],
    reason: bannedReason,
    policyHash: policy.hash,
  });
  return host.store
    .commit({ audit: [traced(host, "skill", context, record)] })
    .then(() => Promise.reject(permissionDenied(record.id)));
}

export function accessRecord(
  host: Pick<Host, "policies">,
  { caller, context }: Pick<Call, "caller" | "context">,
  task: Parameters<typeof aboutTask>[0],
  { sees, checks, banned }: Access,
  action: TaskAction = "read",
): AuditRecord {
  const allowed = action === "read" ? sees === "all" : sees !== "none";
  const cause = banned ? bannedReason : sees === "none" ? "the task is someone else's" : "the content is withheld";
  const reason = allowed ? undefined : cause;
  return auditRecord(action, allowed ? "allow" : "deny", caller, context, {
    ...aboutTask(task),
    checks,
    reason,
    policyHash: host.policies.current.hash,
  });
}

/**
 * Refuses access to a task that does not exist. The attempt is audited like one on someone else's task, so that
 * response times do not reveal which tasks exist.
 */
export async function refuseUnknown(
  host: AccessHost,
  { caller, context }: Call,
  id: string,
  kind: AuditRecord["kind"],
): Promise<never> {
  const facts = { taskId: isId(id) ? id : undefined, reason: unknownReason };
  await host.store.commit({
    audit: [traced(host, "data", context, auditRecord(kind, "deny", caller, context, facts))],
  });
  throw taskNotFound();
}

export async function authorizeAccess(
  host: AccessHost,
  call: Call,
  id: string,
  detail: Detail,
  action: TaskAction = "read",
): Promise<{ record: TaskRecord; access: Access }> {
  // Only the owner reserves memory before the load. For anyone else, an out-of-memory error here would reveal that the
  // task exists, so they reserve it after the access check.
  const admit = ({ owner, bytes }: TaskHead): void => {
    if (owner === call.session.owner && action === "read")
      call.memory.take(Math.min(bytes, host.limits.taskBytes), { taskId: id });
  };
  const record = (await loadTask(host, id, detail, { admit })) ?? (await refuseUnknown(host, call, id, action));
  call.span.aboutTask(record);
  // The caller's tenant can read its audit records at the console, so they must say nothing of another tenant's task.
  if (record.owner.tenant !== call.caller.tenant) return refuseUnknown(host, call, id, action);
  const access = accessTo(host.policies.current, call.caller, record, action);
  if (access.sees !== "none" && action === "read")
    call.memory.take(record.overheadBytes + (access.owns ? 0 : record.shownBytes));
  // A cancel that is allowed is audited with the change that it makes.
  if (action === "read" ? !isOwnersFullView(access) : access.sees === "none") {
    const decision = accessRecord(host, call, record, access, action);
    await host.store.commit({ audit: [traced(host, "data", call.context, decision)] });
    if (access.sees === "none") throw noAccess(access, decision.id);
  }
  return { record, access };
}
