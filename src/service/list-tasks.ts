import type { AuditRecord } from "../core/audit-record.js";
import { invalidField } from "../core/errors.js";
import { isId } from "../core/id.js";
import { accessTo, checkOversight } from "../gates/access.js";
import { type ListTasksRequest, type ListTasksResponse, type Task, taskStateToNumber } from "../gen/lf/a2a/v1/a2a.js";
import { measureMessage } from "../protocol/parts.js";
import { State } from "../protocol/states.js";
import { outOfMemory } from "../runtime/capacity/memory.js";
import type { Cursor, ListFilter, ListScope } from "../store/task-lists.js";
import type { TaskHead } from "../store/task-reader.js";
import { loadTasks, shownDetail } from "../task/loader.js";
import { taskView } from "../task/view.js";
import type { Call } from "./call.js";
import { checkHistoryLength, checkId } from "./requests.js";
import { type AccessHost, accessRecord, isOwnersFullView } from "./task-access.js";

const everyState = Object.values(State).map(taskStateToNumber);

export async function listTasks(host: AccessHost, call: Call, request: ListTasksRequest): Promise<ListTasksResponse> {
  const { pageSize = 50, historyLength, includeArtifacts = false } = request;
  if (pageSize < 1 || pageSize > 100) throw invalidField("pageSize", "must be from 1 to 100");
  checkHistoryLength("historyLength", historyLength);
  const [scope, filter, cursor] = [scopeOf(host, call), filterOf(request), cursorOf(request.pageToken)];
  const [rows, totalSize] = await Promise.all([
    host.store.lists.page(scope, filter, cursor, pageSize + 1),
    host.store.lists.total(scope, filter),
  ]);

  const tasks: Task[] = [];
  const audit: AuditRecord[] = [];
  let bytes = 0;
  const page = rows.slice(0, pageSize);
  let taken = page.length;
  const options = { historyLength, artifacts: includeArtifacts };
  const admit = ({ bytes: size }: TaskHead): void => {
    if (!call.memory.fits(Math.min(size, host.limits.taskBytes))) throw outOfMemory();
  };
  for await (const record of loadTasks(host, page, shownDetail(options), { admit })) {
    const access = accessTo(host.policies.current, call.caller, record);
    if (access.sees === "none") continue;
    const task = taskView(record, access, options);
    const size = sizeOf(task) + (task.artifacts.length > 0 ? record.artifacts.bytes : 0);
    // End the page early if it would grow larger than a client accepts.
    bytes += size;
    if (bytes > host.limits.taskBytes && tasks.length > 0) {
      taken = page.findIndex(({ id }) => id === record.id);
      break;
    }
    call.memory.take(size + record.overheadBytes);
    tasks.push(task);
    if (!isOwnersFullView(access)) audit.push(accessRecord(host, call, record, access));
  }
  if (audit.length > 0) await host.store.commit({ audit });
  const last = taken < rows.length ? rows[taken - 1] : undefined;
  return {
    tasks,
    nextPageToken: pageTokenOf(last),
    pageSize,
    totalSize,
  };
}

export function scopeOf({ agent, policies }: AccessHost, { caller, session }: Call): ListScope {
  const overseen = agent.skills.filter(
    ({ id }) => checkOversight(policies.current, caller, id, "read").outcome === "allow",
  );
  return { tenant: caller.tenant, owner: session.owner, skills: overseen.map(({ id }) => id) };
}

function filterOf({ status, contextId, statusTimestampAfter }: ListTasksRequest): ListFilter {
  const since = statusTimestampAfter?.getTime();
  if (status === "UNRECOGNIZED") throw invalidField("status", "is not a task state");
  if (Number.isNaN(since)) throw invalidField("statusTimestampAfter", "is not a time");
  checkId("contextId", contextId);
  return {
    states: status === "TASK_STATE_UNSPECIFIED" ? everyState : [taskStateToNumber(status)],
    contextId: contextId || undefined,
    since,
  };
}

export function pageTokenOf(last: Cursor | undefined): string {
  return last ? Buffer.from(`${last.status_at} ${last.id}`).toString("base64url") : "";
}

export function cursorOf(token: string): Cursor | undefined {
  if (token === "") return undefined;
  const [, time, id = ""] = /^(\d{1,15}) (.+)$/.exec(Buffer.from(token, "base64url").toString()) ?? [];
  if (!isId(id)) throw invalidField("pageToken", "is not a token that ListTasks gave");
  return { status_at: Number(time), id };
}

function sizeOf({ status, history }: Task): number {
  return [status?.message, ...history].reduce((bytes, message) => bytes + (message ? measureMessage(message) : 0), 400);
}
