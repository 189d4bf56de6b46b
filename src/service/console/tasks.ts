/** What the console's task pages read. Access is decided and audited as for `ListTasks` and `GetTask`. */

import type { AuditRecord } from "../../core/audit-record.js";
import type { Caller } from "../../core/caller.js";
import { isTokenProof, missingProofs } from "../../core/decision.js";
import { type Access, accessTo, checkOversight } from "../../gates/access.js";
import { approversSoFar, judgeApprover } from "../../gates/approvers.js";
import { type Task, type TaskState, taskStateToNumber } from "../../gen/lf/a2a/v1/a2a.js";
import { isTerminal, State } from "../../protocol/states.js";
import { byCodeUnits } from "../../store/write.js";
import type { ApprovalRequest, Relayed } from "../../task/entries.js";
import { accessDetail, loadTasks, shownDetail } from "../../task/loader.js";
import { awaitedConnections, needsOf } from "../../task/notices.js";
import type { TaskRecord } from "../../task/record.js";
import { taskView } from "../../task/view.js";
import type { Call } from "../call.js";
import { cursorOf, pageTokenOf, scopeOf } from "../list-tasks.js";
import { type AccessHost, accessRecord, authorizeAccess, isOwnersFullView } from "../task-access.js";
import { loadTimeline, type Timeline } from "./timeline.js";

/** What anyone who may know of a task sees of it. None of it is the task's content. */
export interface TaskOutline {
  readonly id: string;
  readonly skill: string;
  readonly owner: Pick<Caller, "user" | "workload">;
  readonly state: TaskState;
  readonly changedAt: Date | undefined;
  /** The proofs that it waits for. */
  readonly needs: readonly string[];
  readonly needsFreshToken: boolean;
}

function outlineOf({ id, skill, owner: { user, workload }, state, status, wait }: TaskRecord): TaskOutline {
  const needs = wait ? needsOf(wait) : [];
  const needsFreshToken = wait?.freshToken === true;
  return { id, skill, owner: { user, workload }, state, changedAt: status.timestamp, needs, needsFreshToken };
}

export interface TaskQuery {
  /** The `ownerKey` of each workload that has acted for the caller. */
  readonly owners: readonly string[];
  /** Leaves out the tasks that the caller only oversees. */
  readonly ownOnly: boolean;
  readonly state?: TaskState;
  readonly skill?: string;
  readonly pageToken: string;
}

export async function taskOutlines(
  host: AccessHost,
  call: Call,
  { owners, ownOnly, state, skill, pageToken }: TaskQuery,
  size: number,
): Promise<{ tasks: TaskOutline[]; next: string }> {
  const overseen = scopeOf(host, call);
  const skills = overseen.skills.filter((id) => !ownOnly && (skill ?? id) === id);
  const scopes = [{ ...overseen, skills }, ...owners.map((owner) => ({ ...overseen, owner, skills: [] }))];
  const filter = { states: (state ? [state] : Object.values(State)).map(taskStateToNumber), skill };
  const cursor = cursorOf(pageToken);
  const found = await Promise.all(scopes.map((scope) => host.store.lists.page(scope, filter, cursor, size + 1)));
  const rows = [...new Map(found.flat().map((row) => [row.id, row])).values()].sort(
    (one, other) => other.status_at - one.status_at || byCodeUnits(other.id, one.id),
  );

  const tasks: TaskOutline[] = [];
  const audit: AuditRecord[] = [];
  for await (const record of loadTasks(host, rows.slice(0, size), accessDetail)) {
    const access = accessTo(host.policies.current, call.caller, record);
    if (access.sees === "none") continue;
    tasks.push(outlineOf(record));
    if (!isOwnersFullView(access)) audit.push(accessRecord(host, call, record, access));
  }
  if (audit.length > 0) await host.store.commit({ audit });
  return { tasks, next: pageTokenOf(rows.length > size ? rows[size - 1] : undefined) };
}

export interface TaskDetail extends TaskOutline {
  /** The task as `GetTask` gives it to this reader. */
  readonly task: Task;
  readonly access: Access;
  /** The proofs with which a token would show the withheld content. Empty if no token would. */
  readonly neededToRead: readonly string[];
  readonly mayCancel: boolean;
  readonly waitsUntil: number | undefined;
  readonly relayed: readonly Pick<Relayed, "agent" | "approvals" | "connectUrl">[];
  /** The connections that would let the task go on. Empty unless the reader owns it. */
  readonly toConnect: readonly string[];
  readonly requests: readonly (ApprovalRequest & { readonly mayDecide: boolean; readonly given: number })[];
  readonly timeline: Timeline;
  /** The URLs of the task's files that this server keeps. */
  readonly storedFiles: ReadonlySet<string>;
}

export async function taskDetail(host: AccessHost, call: Call, id: string): Promise<TaskDetail> {
  const { caller } = call;
  const { record, access } = await authorizeAccess(host, call, id, shownDetail());
  const policy = host.policies.current;
  // `authorizeAccess` reserves this before the load for the owning workload alone.
  if (access.owns) call.memory.take(record.shownBytes);
  const { wait } = record;
  const missing = missingProofs(access.checks);
  const tokenSuffices = missing.every(isTokenProof) && access.checks.every(({ outcome }) => outcome !== "deny");
  const mayOversee = (): boolean => checkOversight(policy, caller, record.skill, "cancel").outcome === "allow";
  return {
    ...outlineOf(record),
    task: taskView(record, access),
    access,
    neededToRead: tokenSuffices ? missing : [],
    mayCancel: !isTerminal(record.state) && (access.owns || mayOversee()),
    waitsUntil: wait?.until,
    requests: (wait?.requests ?? []).map((request) => ({
      ...request,
      mayDecide: judgeApprover(policy, caller, record, request).outcome !== "deny",
      given: approversSoFar(policy, record, request).length,
    })),
    relayed: access.owns || access.sees === "all" ? (wait?.relayed ?? []) : [],
    toConnect: access.owns ? awaitedConnections(wait) : [],
    storedFiles: new Set(record.files?.keys()),
    timeline: await loadTimeline(host, record, access),
  };
}
