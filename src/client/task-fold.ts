/** Builds a task's current state from its events. A later snapshot is converted into the events that were missed. */
import { isDeepStrictEqual } from "node:util";
import type { Artifact, Message, Part, StreamResponse, Task, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { joinTextParts, measureParts, textPart } from "../protocol/parts.js";
import { isTerminal } from "../protocol/states.js";
import { invalidResponse } from "./call-error.js";
import { maxResponseBytes } from "./link.js";

/**
 * One event of a call. Its `$case` is `task`, `statusUpdate`, `artifactUpdate` or `message`.
 *
 * @example
 * ```ts
 * const onEvent = (event: TaskEvent): void => {
 *   if (event.$case === "statusUpdate") console.log(event.value.status?.state);
 * };
 * await legal.call("review-contract", { contractId: "nda-northwind" }, { onEvent });
 * ```
 */
export type TaskEvent = NonNullable<StreamResponse["payload"]>;
export type KnownTask = Task & { status: TaskStatus };

/** The keys of an event's metadata that describe the whole task, and are copied to it. */
const taskMetadataKeys = ["withheld", "needs", "usage", "classification", "proofs"];

const copy = (artifact: Artifact): Artifact => ({ ...artifact, parts: [...artifact.parts] });

/**
 * Returns the parts of `all` that follow `seen`, or undefined if `all` does not start with `seen`. It allows for a
 * server that has joined the chunks of a long text.
 */
function partsAfter(seen: readonly Part[], all: readonly Part[]): Part[] | undefined {
  const startsWith = (whole: readonly Part[], start: readonly Part[]): boolean =>
    start.every((part, index) => isDeepStrictEqual(part, whole[index]));
  if (startsWith(all, seen)) return all.slice(seen.length);
  const [known, whole] = [joinTextParts(seen), joinTextParts(all)];
  const [had, has] = [known.pop()?.content, whole[known.length]];
  if (had?.$case !== "text" || has?.content?.$case !== "text")
    return startsWith(whole, joinTextParts(seen)) ? whole.slice(known.length + 1) : undefined;
  if (!startsWith(whole, known) || !has.content.value.startsWith(had.value)) return undefined;
  const rest = has.content.value.slice(had.value.length);
  return [...(rest === "" ? [] : [{ ...has, content: textPart(rest).content }]), ...whole.slice(known.length + 1)];
}

/** Timestamps are not compared, because some agents set a new one when they store a status. */
export function sameStatus(one: TaskStatus, other: TaskStatus): boolean {
  return one.state === other.state && one.message?.messageId === other.message?.messageId;
}

export class TaskFold {
  task: KnownTask | undefined;
  /** The answer of an agent that sent a message in place of a task. */
  reply: Message | undefined;
  #artifacts = new Map<string, Artifact>();
  #bytes = 0;

  /** Applies an event to the task, and returns the events that are new to the consumer. */
  take(event: TaskEvent): TaskEvent[] {
    if (event.$case === "message") {
      this.reply = event.value;
      return [event];
    }
    const id = event.$case === "task" ? event.value.id : event.value.taskId;
    if (id === "" || (this.task && id !== this.task.id)) throw invalidResponse("An event names another task, or none");
    if (event.$case === "task") return this.#takeSnapshot(event.value);
    const { contextId } = event.value;
    this.task ??= { id, contextId, status: { state: "TASK_STATE_SUBMITTED" }, artifacts: [], history: [] };
    const taskMetadata = Object.entries(event.value.metadata ?? {}).filter(([key]) => taskMetadataKeys.includes(key));
    if (taskMetadata.length > 0) this.task.metadata = { ...this.task.metadata, ...Object.fromEntries(taskMetadata) };
    if (event.$case === "artifactUpdate") {
      this.#takeChunk(this.task, event.value.artifact, event.value.append);
      return [event];
    }
    const { status } = event.value;
    if (!status) throw invalidResponse("A status update has no status");
    this.task.status = status;
    return [event];
  }

  #takeChunk(task: Task, artifact: Artifact | undefined, append: boolean): void {
    if (!artifact) throw invalidResponse("An artifact update has no artifact");
    const known = this.#artifacts.get(artifact.artifactId);
    this.#bytes += measureParts(artifact.parts, "artifact") - (known && !append ? measureParts(known.parts) : 0);
    if (this.#bytes > maxResponseBytes) throw invalidResponse(`The task's artifacts pass ${maxResponseBytes} bytes`);
    if (known && append) for (const part of artifact.parts) known.parts.push(part);
    else if (known) Object.assign(known, { metadata: undefined }, copy(artifact));
    else this.#artifacts.set(artifact.artifactId, task.artifacts[task.artifacts.push(copy(artifact)) - 1] as Artifact);
  }

  #takeSnapshot(snapshot: Task): TaskEvent[] {
    const { id: taskId, contextId, status, metadata } = snapshot;
    if (!status) throw invalidResponse("The task has no status");
    const before = this.task;
    const missed: TaskEvent[] = before ? [] : [{ $case: "task", value: snapshot }];
    for (const artifact of before ? snapshot.artifacts : []) {
      const seen = this.#artifacts.get(artifact.artifactId)?.parts;
      const added = seen && partsAfter(seen, artifact.parts);
      const [append, parts] = [added !== undefined, added ?? artifact.parts];
      if (append && parts.length === 0) continue;
      const lastChunk = isTerminal(status.state) && artifact.metadata?.partial !== true;
      const value = { taskId, contextId, artifact: { ...artifact, parts }, append, lastChunk };
      missed.push({ $case: "artifactUpdate", value });
    }
    if (before && !sameStatus(before.status, status))
      missed.push({ $case: "statusUpdate", value: { taskId, contextId, status, metadata } });

    this.task = { ...snapshot, status, artifacts: [] };
    this.#artifacts = new Map();
    this.#bytes = 0;
    for (const artifact of snapshot.artifacts) this.#takeChunk(this.task, artifact, false);
    return missed;
  }
}
