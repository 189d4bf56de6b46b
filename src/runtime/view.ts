/** A task and its events, as one reader may see them. */

import { isJsonObject } from "../core/json.js";
import { dataOf, joinTextParts } from "../core/parts.js";
import { isTerminal, State } from "../core/states.js";
import type { Usage } from "../core/usage.js";
import type { Artifact, Message, StreamResponse, Task, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { maxSeparateChunks, type TaskEvent } from "../store/events.js";
import type { Access } from "./access.js";
import { withoutCalleeWords, withoutReason } from "./statuses.js";
import type { TaskRecord } from "./task-record.js";
import type { TaskSummary } from "./task-summary.js";

/** What a reader of the content is told beside it. Undefined when there is nothing to tell. */
function metadataOf(usage: Usage | undefined, { guarding }: Sight): object | undefined {
  if (!usage && !guarding) return undefined;
  const proofs = guarding?.proofs.length ? { proofs: guarding.proofs } : undefined;
  return { ...(usage && { usage }), ...(guarding && { classification: guarding.classification, ...proofs }) };
}

export interface ViewOptions {
  readonly historyLength?: number;
  readonly artifacts?: boolean;
}

export type Sight = Pick<Access, "sees" | "owns" | "needs" | "guarding">;

function withheld({ needs }: Sight): object {
  return needs ? { withheld: true, needs } : { withheld: true };
}

function placed(message: Message, { id, contextId }: TaskSummary): Message {
  return { ...message, taskId: id, contextId };
}

/** What a gate said holds proofs and ids but no content, and the owner cannot go on without it. */
function isFromGate({ state, message }: TaskStatus): boolean {
  return (state === State.authRequired || state === State.rejected) && dataOf(message?.parts ?? []).length > 0;
}

/** A hand-off names a team from the registry, and is meant for operators, who seldom may read the content. */
function isHandOff({ state, message }: TaskStatus): boolean {
  return state === State.failed && dataOf(message?.parts ?? []).some((data) => isJsonObject(data) && "handOff" in data);
}

function statusView(task: TaskSummary, { sees, owns }: Sight): TaskStatus {
  const { status, wait } = task;
  const shown = sees === "all" || (owns && isFromGate(status)) || isHandOff(status);
  if (!shown || !status.message) return { ...status, message: undefined };
  return {
    ...status,
    message: placed(sees === "all" ? status.message : withoutReason(withoutCalleeWords(status.message, wait)), task),
  };
}

function artifactViews(record: TaskRecord): Artifact[] {
  return Array.from(record.artifacts.byName.values(), ({ artifact, whole, chunks }) => ({
    ...artifact,
    parts: chunks > maxSeparateChunks ? joinTextParts(artifact.parts) : [...artifact.parts],
    metadata: whole || !isTerminal(record.state) ? undefined : { partial: true },
  }));
}

export function taskView(
  record: TaskRecord,
  sight: Sight,
  { historyLength, artifacts = true }: ViewOptions = {},
): Task {
  const { id, contextId, history } = record;
  const status = statusView(record, sight);
  if (sight.sees !== "all") return { id, contextId, status, artifacts: [], history: [], metadata: withheld(sight) };
  const recent = historyLength === undefined ? history : history.slice(Math.max(0, history.length - historyLength));
  return {
    id,
    contextId,
    status,
    artifacts: artifacts ? artifactViews(record) : [],
    history: recent.map((message) => placed(message, record)),
    metadata: metadataOf(record.usage.total, sight),
  };
}

/** The answer of a skill that made no task. */
export function replyView(task: TaskSummary, sight: Sight): Message {
  return {
    ...(task.status.message as Message),
    contextId: task.contextId,
    metadata: metadataOf(task.usage.total, sight),
  };
}

/** The task's present status, as an event. */
export function statusUpdate(task: TaskSummary, sight: Sight): StreamResponse {
  const usage = task.state === State.working ? undefined : task.usage.total;
  const metadata = sight.sees === "all" ? metadataOf(usage, sight) : withheld(sight);
  const value = { taskId: task.id, contextId: task.contextId, status: statusView(task, sight), metadata };
  return { payload: { $case: "statusUpdate", value } };
}

/** The event that `task` has just applied. Undefined if this reader does not get it. */
export function eventView(event: TaskEvent, task: TaskSummary, sight: Sight): StreamResponse | undefined {
  if (event.$case === "status") return statusUpdate(task, sight);
  if (event.$case !== "chunk" || sight.sees !== "all") return undefined;
  const { artifact, append, last: lastChunk } = event.value;
  const metadata = metadataOf(undefined, sight);
  const value = { taskId: task.id, contextId: task.contextId, artifact, append, lastChunk, metadata };
  return { payload: { $case: "artifactUpdate", value } };
}
