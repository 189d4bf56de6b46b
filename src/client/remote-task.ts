/**
 * Follows one task at another agent. It reconnects when a stream breaks, and polls an agent that cannot stream.
 *
 *   const remote = new RemoteTask(connection);          // or (connection, taskId)
 *   for await (const event of remote.send(message, { token })) …
 *   remote.task ?? remote.reply                         // the result of all events so far
 *
 * `send` and `watch` end when the task ends or parks. A later `send` is a follow-up, and no event is yielded twice.
 * When the tries run out, they throw the last error. That error is `Undelivered` only if no attempt can have reached
 * the agent.
 */
import { WardenError } from "../core/errors.js";
import type { Message, SendMessageRequest, StreamResponse, TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { isParked, isTerminal } from "../protocol/states.js";
import { hasReason, Undelivered } from "./call-error.js";
import type { CallOptions, Connection, MessageOptions } from "./connection.js";
import { type KnownTask, type TaskEvent, TaskFold } from "./task-fold.js";
import { unlessWithdrawn } from "./timeouts.js";
import { pause, Tries } from "./tries.js";

export interface FollowOptions extends MessageOptions {
  readonly acceptedOutputModes?: readonly string[];
  /** Whether to keep following a task that has parked, as when it waits for an approval. */
  waitsThrough?(task: KnownTask): boolean;
}

const firstPollMs = 50;
const maxPollMs = 2000;

export class RemoteTask {
  readonly #connection: Connection;
  readonly #fold = new TaskFold();
  readonly #id: string | undefined;

  /** Whether the agent's card said that it is an a2a-warden server, when it was last read. */
  followsConventions = false;

  constructor(connection: Connection, id?: string) {
    this.#connection = connection;
    this.#id = id;
  }

  get id(): string | undefined {
    return this.#fold.task?.id ?? this.#id;
  }

  get task(): KnownTask | undefined {
    return this.#fold.task;
  }

  get reply(): Message | undefined {
    return this.#fold.reply;
  }

  send(message: Message, options: FollowOptions = {}): AsyncGenerator<TaskEvent, undefined> {
    const contextId = this.task?.contextId ?? message.contextId;
    return this.#follow({ ...message, taskId: this.id ?? message.taskId, contextId }, options);
  }

  watch(options: FollowOptions = {}): AsyncGenerator<TaskEvent, undefined> {
    return this.#follow(undefined, options);
  }

  async *#follow(message: Message | undefined, options: FollowOptions): AsyncGenerator<TaskEvent, undefined> {
    const connection = this.#connection;
    const tries = new Tries(connection.tries, options);
    let unsent = message;
    let mayHaveArrived = false;
    // A message that may have arrived can no longer be withdrawn, because we need the answer to learn its task's id.
    const withdrawn = (): AbortSignal | undefined => (unsent && !mayHaveArrived ? options.withdrawn : undefined);
    let pollMs = 0;
    this.#fold.reply = undefined;
    for (;;) {
      let onceOnly = false;
      try {
        const agent = await unlessWithdrawn(connection.describe(options.signal), withdrawn());
        onceOnly = agent.onceOnly;
        this.followsConventions = agent.conventions !== undefined;
        const isFollowUp = Boolean(unsent?.taskId);
        // Servers other than a2a-warden may start a follow-up's stream with the task's old, parked state. They also do
        // not guarantee that events continue exactly where a snapshot ends. For them, we trust the stored task over the
        // stream.
        const streamIsUnreliable = agent.streams && !agent.conventions && (isFollowUp || !unsent);
        let first = true;
        for await (const { payload } of this.#open(unsent, agent.streams, { ...options, withdrawn: withdrawn() })) {
          if (!payload) continue;
          unsent = undefined;
          mayHaveArrived = true;
          tries.succeeded();
          if (streamIsUnreliable && payload.$case === "statusUpdate" && this.task)
            yield* await this.#fetchMissedArtifacts(this.task, payload.value.status?.state, options);
          const events = this.#fold.take(payload);
          if (events.length > 0) pollMs = 0;
          yield* events;
          const stale =
            streamIsUnreliable && isFollowUp && (first ? payload.$case === "task" : payload.$case === "artifactUpdate");
          first = false;
          if (this.#isSettled(options, stale)) return;
        }
        if (first) throw new WardenError("UNAVAILABLE", "The agent closed the stream without an answer");
        if (this.#isSettled(options, false)) return;
      } catch (error) {
        const notSent = error instanceof Undelivered;
        if (unsent && !notSent && !onceOnly) throw error;
        mayHaveArrived ||= !notSent;
        const failure = notSent && mayHaveArrived ? new WardenError(error.reason, error.message, error.details) : error;
        await unlessWithdrawn(tries.failed(failure), withdrawn());
        continue;
      }
      pollMs = Math.min(maxPollMs, pollMs * 2 || firstPollMs);
      await pause(pollMs, options.signal);
    }
  }

  /**
   * If `state` ends or parks the task, reads the stored task and returns the artifact events that the stream missed.
   */
  async #fetchMissedArtifacts(
    { id, status }: KnownTask,
    state: TaskState | undefined,
    options: CallOptions,
  ): Promise<TaskEvent[]> {
    if (!state || !(isTerminal(state) || isParked(state))) return [];
    const stored = await this.#connection.get({ id }, options);
    // If the stored task has not reached this state yet, it is older than the stream and is ignored.
    return stored.status?.state === state ? this.#fold.take({ $case: "task", value: { ...stored, status } }) : [];
  }

  #isSettled({ waitsThrough }: FollowOptions, stale: boolean): boolean {
    const { task, reply } = this.#fold;
    if (reply || !task) return true;
    return isTerminal(task.status.state) || (isParked(task.status.state) && !stale && !waitsThrough?.(task));
  }

  async *#open(message: Message | undefined, streams: boolean, options: FollowOptions): AsyncGenerator<StreamResponse> {
    const connection = this.#connection;
    if (message) {
      const acceptedOutputModes = [...(options.acceptedOutputModes ?? [])];
      // Without a stream, a first message returns at once so that the task's id is known.
      const configuration = { acceptedOutputModes, returnImmediately: !streams && message.taskId === "" };
      const request: SendMessageRequest = { tenant: "", message, configuration };
      return streams ? yield* connection.stream(request, options) : yield await connection.send(request, options);
    }
    const { id } = this;
    if (id === undefined) throw new TypeError("There is no task to watch yet");
    try {
      if (streams) return yield* connection.subscribe({ id }, options);
    } catch (error) {
      // Subscribing to a task that has ended gives UNSUPPORTED_OPERATION, so read the task instead.
      if (!hasReason(error, "UNSUPPORTED_OPERATION")) throw error;
    }
    yield { payload: { $case: "task", value: await connection.get({ id }, options) } };
  }
}
