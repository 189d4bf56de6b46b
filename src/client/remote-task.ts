/**
 * One task at another agent, followed across broken streams, or by polling where it cannot stream.
 *
 *   const remote = new RemoteTask(connection);          // or (connection, taskId)
 *   for await (const event of remote.send(message, { token })) …
 *   remote.task ?? remote.reply                         // all events so far, folded
 *
 * `send` and `watch` end when the task ends or parks. A later `send` is a follow-up, and no event comes twice.
 * When the tries run out they throw the last error, which is `Undelivered` only if no try can have arrived.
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
    // A message that may have arrived has to name its task, so it can no longer be withdrawn.
    const withdrawn = (): AbortSignal | undefined => (unsent && !mayHaveArrived ? options.withdrawn : undefined);
    let pollMs = 0;
    this.#fold.reply = undefined;
    for (;;) {
      let onceOnly = false;
      try {
        const agent = await unlessWithdrawn(connection.describe(options.signal), withdrawn());
        onceOnly = agent.onceOnly;
        this.followsConventions = agent.conventions !== undefined;
        const followsUp = Boolean(unsent?.taskId);
        // Other servers may open a follow-up's stream with the state that it answers, and promise no exact join
        // between a snapshot and the events after it. So there the stored task has the last word.
        const doubtful = agent.streams && !agent.conventions && (followsUp || !unsent);
        let first = true;
        for await (const { payload } of this.#open(unsent, agent.streams, { ...options, withdrawn: withdrawn() })) {
          if (!payload) continue;
          unsent = undefined;
          mayHaveArrived = true;
          tries.succeeded();
          if (doubtful && payload.$case === "statusUpdate" && this.task)
            yield* await this.#settle(this.task, payload.value.status?.state, options);
          const events = this.#fold.take(payload);
          if (events.length > 0) pollMs = 0;
          yield* events;
          const stale =
            doubtful && followsUp && (first ? payload.$case === "task" : payload.$case === "artifactUpdate");
          first = false;
          if (this.#rests(options, stale)) return;
        }
        if (first) throw new WardenError("UNAVAILABLE", "The agent closed the stream without an answer");
        if (this.#rests(options, false)) return;
      } catch (error) {
        const harmless = error instanceof Undelivered;
        if (unsent && !harmless && !onceOnly) throw error;
        mayHaveArrived ||= !harmless;
        const failure =
          harmless && mayHaveArrived ? new WardenError(error.reason, error.message, error.details) : error;
        await unlessWithdrawn(tries.failed(failure), withdrawn());
        continue;
      }
      pollMs = Math.min(maxPollMs, pollMs * 2 || firstPollMs);
      await pause(pollMs, options.signal);
    }
  }

  /** Before a task comes to rest in `state`: what its stored artifacts have that the stream did not give. */
  async #settle({ id, status }: KnownTask, state: TaskState | undefined, options: CallOptions): Promise<TaskEvent[]> {
    if (!state || !(isTerminal(state) || isParked(state))) return [];
    const stored = await this.#connection.get({ id }, options);
    // A store that lags behind the stream knows less than the stream.
    return stored.status?.state === state ? this.#fold.take({ $case: "task", value: { ...stored, status } }) : [];
  }

  #rests({ waitsThrough }: FollowOptions, stale: boolean): boolean {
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
      // That is the answer for a task that has ended.
      if (!hasReason(error, "UNSUPPORTED_OPERATION")) throw error;
    }
    yield { payload: { $case: "task", value: await connection.get({ id }, options) } };
  }
}
