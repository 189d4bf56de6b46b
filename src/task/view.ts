/** A task and its events, as one reader may see them. */

import type { Artifact, Message, StreamResponse, Task, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { joinTextParts } from "../protocol/parts.js";
import { isTerminal, State } from "../protocol/states.js";
import type { Usage } from "../protocol/usage.js";
import { type LogEvent, maxSeparateChunks } from "../store/events.js";
import { type Notice, withoutContent } from "./notices.js";
import type { TaskRecord } from "./record.js";
import type { TaskSummary } from "./summary.js";

/** Returns the metadata for a reader who may see the content, or undefined if there is none. */
function metadataOf(usage: Usage | undefined, { guarding }: Visibility): object | undefined {
  if (!usage && !guarding) return undefined;
  const proofs = guarding?.proofs.length ? { proofs: guarding.proofs } : undefined;
  return { ...(usage && { usage }), ...(guarding && { classification: guarding.classification, ...proofs }) };
}

export interface ViewOptions {
  readonly historyLength?: number;
  readonly artifacts?: boolean;
}

/** How a task's content is guarded, for the agent that called it and takes that content in. */
export interface Guarding {
  /** The highest classification that the task holds. */
  readonly classification: string;
  /** The `scope:` and `acr:` proofs needed to read the content. */
  readonly proofs: readonly string[];
}

/** How much of a task one reader may see. `gates/access.ts` decides it. */
export interface Visibility {
  /** `none`: the task appears not to exist. `state`: the reader sees the task's state, but not its content. */
  readonly sees: "none" | "state" | "all";
  readonly owns: boolean;
  /** The proofs that the owner lacks to see the content. Set only if a token with these proofs would be enough. */
  readonly needs?: readonly string[];
  /** Set only for the owner of a task that another agent's call created. */
  readonly guarding?: Guarding;
}

function withheld({ needs }: Visibility): object {
  return needs ? { withheld: true, needs } : { withheld: true };
}

function withTaskIds(message: Message, { id, contextId }: TaskSummary): Message {
  return { ...message, taskId: id, contextId };
}

/** Whether a notice is shown although the task's content is withheld. */
function isShownAnyway({ decisionId, handOff }: Notice, { owns }: Visibility): boolean {
  // The owner needs a gate's notice to continue the task. A hand-off is for operators, who are rarely allowed to read
  // the content.
  return (owns && decisionId !== undefined) || handOff !== undefined;
}

function statusView(task: TaskSummary, sight: Visibility): TaskStatus {
  const { status, notice, wait } = task;
  const { message } = status;
  if (message && sight.sees === "all") return { ...status, message: withTaskIds(message, task) };
  const isShown = message && notice && isShownAnyway(notice, sight);
  return { ...status, message: isShown ? withTaskIds(withoutContent(message, notice, wait), task) : undefined };
}

function artifactViews(record: TaskRecord): Artifact[] {
  return Array.from(record.artifacts.byName.values(), ({ artifact, whole, chunks }) => ({
    ...artifact,
    parts: chunks > maxSeparateChunks ? joinTextParts(artifact.parts) : [...artifact.parts],
    metadata: whole || !isTerminal(record.state) ? artifact.metadata : { ...artifact.metadata, partial: true },
  }));
}

export function taskView(
  record: TaskRecord,
  sight: Visibility,
  { historyLength, artifacts = true }: ViewOptions = {},
): Task {
  if (sight.sees !== "all") return statusOnlyView(record, sight);
  const { id, contextId, history } = record;
  const status = statusView(record, sight);
  const recent = historyLength === undefined ? history : history.slice(Math.max(0, history.length - historyLength));
  return {
    id,
    contextId,
    status,
    artifacts: artifacts ? artifactViews(record) : [],
    history: recent.map((message) => withTaskIds(message, record)),
    metadata: metadataOf(record.usage.total, sight),
  };
}

/** The task with its status, and without its artifacts and history. */
export function statusOnlyView(task: TaskSummary, sight: Visibility): Task {
  const { id, contextId } = task;
  const metadata = sight.sees === "all" ? undefined : withheld(sight);
  return { id, contextId, status: statusView(task, sight), artifacts: [], history: [], metadata };
}

/** The answer of a skill that made no task. */
export function replyView(task: TaskSummary, sight: Visibility): Message {
  return {
    ...(task.status.message as Message),
    contextId: task.contextId,
    metadata: metadataOf(task.usage.total, sight),
  };
}

/** The task's present status, as an event. */
export function statusUpdate(task: TaskSummary, sight: Visibility): StreamResponse {
  const usage = task.state === State.working ? undefined : task.usage.total;
  const metadata = sight.sees === "all" ? metadataOf(usage, sight) : withheld(sight);
  const value = { taskId: task.id, contextId: task.contextId, status: statusView(task, sight), metadata };
  return { payload: { $case: "statusUpdate", value } };
}

/**
 * Returns the stream response for the event that `task` has just applied, or undefined if this reader does not get one.
 */
export function eventView(event: LogEvent, task: TaskSummary, sight: Visibility): StreamResponse | undefined {
  if (event.$case === "status") return statusUpdate(task, sight);
  if (event.$case !== "chunk" || sight.sees !== "all") return undefined;
  const { artifact, append, last: lastChunk } = event.value;
  const metadata = metadataOf(undefined, sight);
  const value = { taskId: task.id, contextId: task.contextId, artifact, append, lastChunk, metadata };
  return { payload: { $case: "artifactUpdate", value } };
}
