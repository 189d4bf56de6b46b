/** Builds a task's current state from its events. A later snapshot is converted into the events that were missed. */
import { isDeepStrictEqual } from "node:util";
import { measureJson } from "../core/json.js";
import type { Artifact, Message, Part, StreamResponse, Task, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { joinTextParts, measureParts, textPart } from "../protocol/parts.js";
import { isTerminal, State } from "../protocol/states.js";
import { unreadable } from "./call-error.js";
import { maxResponseBytes } from "./links/link.js";
import { Turn } from "./turn.js";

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

const isEmptyText = ({ content }: Part): boolean => content?.$case === "text" && content.value === "";

const measureArtifact = ({ parts, metadata }: Artifact): number =>
  measureParts(parts, "artifact") + (metadata ? measureJson(metadata, "artifact.metadata") : 0);

/** The id for an artifact that came without one. */
const idAt = (index: number): string => `artifact-${index + 1}`;

/** Gives each artifact an id. Some agents store each chunk of a stream as an artifact, so those with one id are joined. */
function distinctArtifacts(given: readonly Artifact[]): Artifact[] {
  const byId = new Map<string, Artifact>();
  for (const [index, artifact] of given.entries()) {
    const artifactId = artifact.artifactId || idAt(index);
    const known = byId.get(artifactId);
    if (known) for (const part of artifact.parts) known.parts.push(part);
    else byId.set(artifactId, { ...copy(artifact), artifactId });
  }
  return [...byId.values()];
}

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
  /** The answer of an agent that sent a message in place of a task. Several message events are joined. */
  reply: Message | undefined;
  /** Whether to look elsewhere for the message of a last status that has none. An a2a-warden server never needs it. */
  isTolerant = true;
  readonly #id: string | undefined;
  #turn = new Turn();
  #artifacts = new Map<string, Artifact>();
  #bytes = 0;

  /** `id` is the task's, if the task exists already. */
  constructor(id?: string) {
    this.#id = id;
  }

  /** Whether the agent has answered our last message with messages about the task, and with no event of the task. */
  get hasOnlyMessages(): boolean {
    return !this.#turn.hasTaskEvent && this.#turn.latest !== undefined;
  }

  /** Call it before a message is sent. */
  beginTurn(): void {
    this.reply = undefined;
    this.#turn = new Turn();
  }

  /** Applies an event to the task, and returns the events that are new to the consumer. */
  take(event: TaskEvent): TaskEvent[] {
    if (event.$case === "message") return this.#takeMessage(event.value) ? [event] : [];
    const known = this.task?.id ?? this.#id;
    // When an agent's code throws, the JavaScript SDK reports the failure under a new task id.
    const isFailure = event.$case === "statusUpdate" && event.value.status?.state === State.failed;
    const id = (isFailure && known) || (event.$case === "task" ? event.value.id : event.value.taskId) || known;
    if (!id || id !== (this.task?.id ?? id)) throw unreadable("An event names another task, or none");
    // A message that a task follows was not the reply.
    if (this.reply) this.#turn.noteMessage(this.reply);
    this.reply = undefined;
    const hadOnlyMessages = this.hasOnlyMessages;
    this.#turn.hasTaskEvent = true;
    if (event.$case === "task") return this.#takeSnapshot({ ...event.value, id }, hadOnlyMessages);
    const { contextId } = event.value;
    this.task ??= { id, contextId, status: { state: "TASK_STATE_SUBMITTED" }, artifacts: [], history: [] };
    const taskMetadata = Object.entries(event.value.metadata ?? {}).filter(([key]) => taskMetadataKeys.includes(key));
    if (taskMetadata.length > 0) this.task.metadata = { ...this.task.metadata, ...Object.fromEntries(taskMetadata) };
    if (event.$case === "artifactUpdate") {
      const { artifact: given, lastChunk } = event.value;
      if (!given) throw unreadable("An artifact update has no artifact");
      // Some agents end a text with an empty chunk, and leave out `append`. That must not erase the text.
      const onlyCloses = lastChunk && this.#artifacts.has(given.artifactId) && given.parts.every(isEmptyText);
      const append = event.value.append || (this.isTolerant && onlyCloses);
      const { artifacts } = this.task;
      const continued = append ? artifacts.at(-1)?.artifactId : undefined;
      const artifact = given.artifactId ? given : { ...given, artifactId: continued ?? idAt(artifacts.length) };
      this.#turn.noteArtifact();
      this.#takeChunk(this.task, artifact, append);
      return [{ ...event, value: { ...event.value, artifact, append } }];
    }
    const { status } = event.value;
    if (!status) throw unreadable("A status update has no status");
    this.task.status = this.#statusOf(status, this.task);
    return [{ ...event, value: { ...event.value, status: this.task.status } }];
  }

  /** Returns false for a message that is only an echo of ours. */
  #takeMessage(message: Message): boolean {
    const isEcho = message.role === "ROLE_USER";
    const isAboutTask = this.#turn.hasTaskEvent || (message.taskId !== "" && (this.task ?? this.#id) !== undefined);
    if (isAboutTask) {
      if (!isEcho) this.#turn.noteMessage(message);
      return !isEcho;
    }
    this.#turn.count(message);
    // Some agents give their one reply the role of the user, so an echo counts until something else comes.
    if (!this.reply || this.reply.role === "ROLE_USER") this.reply = { ...message, parts: [...message.parts] };
    else if (isEcho) return false;
    else for (const part of message.parts) this.reply.parts.push(part);
    return true;
  }

  #statusOf(status: TaskStatus, task: Task): TaskStatus {
    if (!this.isTolerant) return status;
    const isNewProgress = status.state === State.working && status !== task.status;
    if (isNewProgress && status.message) this.#turn.noteProgress(status.message);
    return this.#turn.completed(status, task);
  }

  #takeChunk(task: Task, artifact: Artifact, append: boolean): void {
    const known = this.#artifacts.get(artifact.artifactId);
    this.#bytes += measureArtifact(artifact) - (known && !append ? measureArtifact(known) : 0);
    if (this.#bytes > maxResponseBytes) throw unreadable(`The task's artifacts pass ${maxResponseBytes} bytes`);
    if (known && append) {
      for (const part of artifact.parts) known.parts.push(part);
      if (artifact.metadata) known.metadata = { ...known.metadata, ...artifact.metadata };
    } else if (known) Object.assign(known, { metadata: undefined }, copy(artifact));
    else this.#artifacts.set(artifact.artifactId, task.artifacts[task.artifacts.push(copy(artifact)) - 1] as Artifact);
  }

  #takeSnapshot(given: Task, hadOnlyMessages: boolean): TaskEvent[] {
    if (!given.status) throw unreadable("The task has no status");
    const before = this.task;
    const artifacts = distinctArtifacts(given.artifacts);
    // A task that still waits after it answered our follow-up with a message is asking that message.
    const asksAgain = hadOnlyMessages && given.status.state === State.inputRequired;
    const asked = asksAgain ? { ...given.status, message: this.#turn.latest } : given.status;
    // An agent that stores no artifacts must not take back those that it has streamed.
    const stored = {
      ...given,
      artifacts: artifacts.length === 0 && this.isTolerant ? (before?.artifacts ?? []) : artifacts,
    };
    const status = this.#statusOf(asked, stored);
    const snapshot = { ...stored, status };
    const { id: taskId, contextId, metadata } = snapshot;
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

    this.task = { ...snapshot, artifacts: [] };
    this.#artifacts = new Map();
    this.#bytes = 0;
    for (const artifact of snapshot.artifacts) this.#takeChunk(this.task, artifact, false);
    return missed;
  }
}
