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
import type { Message, SendMessageRequest, StreamResponse, Task, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { isParked, isTerminal, State } from "../protocol/states.js";
import { wordsOf } from "./answer-text.js";
import { hasReason, namingPeer, Undelivered, unreadable } from "./call-error.js";
import type { AgentDescription, CallOptions, Connection, MessageOptions } from "./connection.js";
import { type KnownTask, type TaskEvent, TaskFold } from "./task-fold.js";
import { unlessWithdrawn } from "./timeouts.js";
import { pause, Tries, withRetries } from "./tries.js";

export interface FollowOptions extends MessageOptions {
  readonly acceptedOutputModes?: readonly string[];
  /** Changes the message for the agent that will get it, once its card is known. */
  adapt?(message: Message, agent: AgentDescription): Message;
  /** Whether to keep following a task that has parked, as when it waits for an approval. */
  waitsThrough?(task: KnownTask): boolean;
}

/** A 0.3 server may give no history unless it is asked for some, and the answer may be there. */
const v03HistoryLength = 100_000;
const firstPollMs = 50;
const maxPollMs = 2000;

const isEcho = (reply: Message, sent: Message): boolean =>
  reply.role === "ROLE_USER" && reply.messageId === sent.messageId && wordsOf(reply.parts) === wordsOf(sent.parts);

/** Some agents keep no tasks. Their stream is all there is. */
const meansNoTask = (error: unknown): boolean =>
  hasReason(error, "TASK_NOT_FOUND", "UNSUPPORTED_OPERATION", "NOT_FOUND");

export class RemoteTask {
  readonly #connection: Connection;
  readonly #fold: TaskFold;
  readonly #id: string | undefined;
  #historyLength: number | undefined;

  /** Whether the agent's card said that it is an a2a-warden server, when it was last read. */
  followsConventions = false;

  constructor(connection: Connection, id?: string) {
    this.#connection = connection;
    this.#id = id;
    this.#fold = new TaskFold(id);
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
    if (message) this.#fold.beginTurn();
    for (;;) {
      let onceOnly = false;
      try {
        const agent = await unlessWithdrawn(connection.describe(options.signal), withdrawn());
        onceOnly = agent.onceOnly;
        this.followsConventions = agent.conventions !== undefined;
        this.#fold.isTolerant = !this.followsConventions;
        this.#historyLength = agent.isV03 ? v03HistoryLength : undefined;
        const isWatching = !unsent;
        const isFollowUp = Boolean(unsent?.taskId);
        // Servers other than a2a-warden may start a follow-up's stream with the task's old, parked state. They also do
        // not guarantee that events continue exactly where a snapshot ends. For them, we trust the stored task over the
        // stream.
        const streamIsUnreliable = agent.streams && !agent.conventions && (isFollowUp || !unsent);
        let first = true;
        for await (const { payload } of this.#open(unsent, agent, { ...options, withdrawn: withdrawn() })) {
          if (!payload) continue;
          unsent = undefined;
          mayHaveArrived = true;
          tries.succeeded();
          if (payload.$case === "statusUpdate" && this.task && !agent.conventions)
            yield* await this.#fetchMissed(this.task, payload.value.status, streamIsUnreliable, options);
          const events = this.#fold.take(payload);
          if (events.length > 0) pollMs = 0;
          yield* events;
          const stale =
            streamIsUnreliable &&
            isFollowUp &&
            (payload.$case === "artifactUpdate" || (first && payload.$case === "task"));
          first = false;
          // More of the reply may follow a message, and so may a task.
          if (payload.$case === "message" && !agent.conventions) continue;
          if (this.#isSettled(options, stale)) return;
        }
        if (first) throw new WardenError("UNAVAILABLE", "The agent closed the stream without an answer");
        if (message && this.reply && isEcho(this.reply, options.adapt?.(message, agent) ?? message))
          throw unreadable("The agent only repeated our message, and gave no answer");
        if (this.reply?.taskId) yield* await this.#fetchNamedTask(this.reply.taskId, options);
        if (this.#fold.hasOnlyMessages) yield* this.#fold.take({ $case: "task", value: await this.#get(options) });
        if (this.#isSettled(options, false)) return;
        if (isWatching && this.task?.status.state === "TASK_STATE_UNSPECIFIED")
          throw unreadable("The task's status.state is unknown");
      } catch (caught) {
        const error = namingPeer(connection.url, caught);
        // A reply that breaks off cannot be read again, and the part that came must not pass for the whole.
        if (!unsent && this.id === undefined) throw error;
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
   * If `next` ends or parks the task, reads the stored task and returns the artifact events that the stream missed. A
   * stream that can be trusted is checked only if it has brought no words, which may then be in the history alone.
   */
  async #fetchMissed(
    { status, artifacts }: KnownTask,
    next: TaskStatus | undefined,
    isUnreliable: boolean,
    options: CallOptions,
  ): Promise<TaskEvent[]> {
    if (!next || !(isTerminal(next.state) || isParked(next.state))) return [];
    const hasAnswer = artifacts.some(({ parts }) => wordsOf(parts) !== "");
    const isWhole = next.state === State.completed ? hasAnswer || (next.message && artifacts.length > 0) : next.message;
    if (isWhole && !isUnreliable) return [];
    const stored = await this.#get(options).catch((error) => {
      if (isUnreliable || !meansNoTask(error)) throw error;
    });
    // If the stored task has not reached this state yet, it is older than the stream and is ignored.
    return stored && stored.status?.state === next.state
      ? this.#fold.take({ $case: "task", value: { ...stored, status } })
      : [];
  }

  /**
   * A message that names a task may be only a progress report of a task that has since failed. So the stored task
   * decides the outcome, and the message is the answer only if the agent has no such task.
   */
  async #fetchNamedTask(id: string, options: CallOptions): Promise<TaskEvent[]> {
    const connection = this.#connection;
    const read = (): Promise<Task> => connection.get({ id, historyLength: this.#historyLength }, options);
    try {
      return this.#fold.take({ $case: "task", value: await withRetries(connection.tries, options, read) });
    } catch (error) {
      if (meansNoTask(error)) return [];
      // The message has arrived, even if this read has not.
      throw error instanceof Undelivered ? new WardenError(error.reason, error.message, error.details) : error;
    }
  }

  #isSettled({ waitsThrough }: FollowOptions, stale: boolean): boolean {
    const { task, reply } = this.#fold;
    if (reply || !task) return true;
    return isTerminal(task.status.state) || (isParked(task.status.state) && !stale && !waitsThrough?.(task));
  }

  #get(options: CallOptions): Promise<Task> {
    if (this.id === undefined) throw new TypeError("There is no task to watch yet");
    return this.#connection.get({ id: this.id, historyLength: this.#historyLength }, options);
  }

  async *#open(
    given: Message | undefined,
    agent: AgentDescription,
    options: FollowOptions,
  ): AsyncGenerator<StreamResponse> {
    const connection = this.#connection;
    const { streams } = agent;
    if (given) {
      const message = options.adapt?.(given, agent) ?? given;
      const acceptedOutputModes = [...(options.acceptedOutputModes ?? [])];
      // Without a stream, a first message returns at once so that the task's id is known.
      const configuration = { acceptedOutputModes, returnImmediately: !streams && message.taskId === "" };
      const request: SendMessageRequest = { tenant: "", message, configuration };
      return streams ? yield* connection.stream(request, options) : yield await connection.send(request, options);
    }
    const read = async (): Promise<StreamResponse> => ({ payload: { $case: "task", value: await this.#get(options) } });
    // A 0.3 subscription need not begin with the task, and stays silent if the task is waiting.
    if (!streams || agent.isV03) yield await read();
    if (!streams) return;
    try {
      let isEmpty = true;
      for await (const event of connection.subscribe({ id: this.id as string }, options)) {
        isEmpty = false;
        yield event;
      }
      if (!isEmpty) return;
    } catch (error) {
      // Subscribing to a task that has ended gives UNSUPPORTED_OPERATION, or at other servers one of these errors.
      const others = agent.conventions ? [] : (["INVALID_ARGUMENT", "TASK_NOT_FOUND", "INTERNAL"] as const);
      if (!hasReason(error, "UNSUPPORTED_OPERATION", ...others)) throw error;
    }
    yield await read();
  }
}
