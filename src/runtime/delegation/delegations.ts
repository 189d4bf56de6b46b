/**
 * Holds this process's in-memory state for tasks that call other agents: tokens and open streams. None of it is stored.
 */

import { type Context, ROOT_CONTEXT } from "@opentelemetry/api";
import { hasReason } from "../../client/call-error.js";
import type { CallOptions } from "../../client/connection.js";
import { RemoteTask } from "../../client/remote-task.js";
import { sameStatus } from "../../client/task-fold.js";
import { withRetries } from "../../client/tries.js";
import type { AuditRecord } from "../../core/audit-record.js";
import { messageOf } from "../../core/errors.js";
import { recentEntries } from "../../core/recent-entries.js";
import { aboutTask, auditRecord } from "../../gates/audit.js";
import type { TaskStatus } from "../../gen/lf/a2a/v1/a2a.js";
import type { Session } from "../../identity/session.js";
import { isTerminal } from "../../protocol/states.js";
import type { CallState } from "../../task/entries.js";
import type { TaskRecord } from "../../task/record.js";
import { traceIds } from "../../telemetry/log.js";
import type { Host } from "../host.js";
import { type AbsentOwnerHost, renewOwner } from "./absent-owner.js";
import type { RegisteredAgent } from "./registered-agents.js";

type Parts = AbsentOwnerHost & Pick<Host, "callees">;

/**
 * How long a finished send or cancel is remembered. A commit or a sweep may still look for it, so this is longer than
 * either takes.
 */
const lingerMs = 10_000;

export class Delegations {
  readonly #host: Parts;
  /**
   * The owner's latest call for each task. Its token is used when the task resumes without a call, for example after an
   * approval.
   */
  readonly #sessions = recentEntries<Session>(100_000);
  readonly #watches = new Map<string, AbortController>();
  /**
   * Messages that are being sent. If a task ends during a send, the outcome is not in its record and is found only
   * here.
   */
  readonly #sending = new Map<string, Promise<CallState>>();
  /** The outcomes of sends that have just finished, because the task's end may be committed a moment later. */
  readonly #sent = recentEntries<CallState>(100_000, lingerMs);
  /** The cancellations of callees that are in progress, by the id of the task that has ended. */
  readonly #canceling = new Map<string, Promise<void>>();

  constructor(host: Parts) {
    this.#host = host;
  }

  remember(taskId: string, session: Session | undefined): void {
    if (session && this.#host.callees) this.#sessions.set(taskId, session);
  }

  sessionOf(taskId: string): Session | undefined {
    return this.#sessions.get(taskId);
  }

  /**
   * Registers a message that is being sent. Call the returned function with the call's state once the send has
   * succeeded or failed.
   */
  sending(taskId: string, call: string): (state: CallState) => void {
    const key = `${taskId} ${call}`;
    let settle!: (state: CallState) => void;
    const sending = new Promise<CallState>((resolve) => {
      settle = resolve;
    });
    this.#sending.set(key, sending);
    return (state) => {
      settle(state);
      if (this.#sending.get(key) !== sending) return;
      this.#sending.delete(key);
      this.#sent.set(key, state);
    };
  }

  /** While this is true the sweeper leaves the task alone. */
  holds(taskId: string): boolean {
    return this.#watches.has(taskId) || this.#canceling.has(taskId);
  }

  /** Watches a callee's task until it moves on from `status`, or can no longer be watched. */
  watch(
    taskId: string,
    { connection }: RegisteredAgent,
    remoteId: string,
    status: TaskStatus,
    options: CallOptions,
  ): void {
    const watch = this.#watches.get(taskId) ?? new AbortController();
    this.#watches.set(taskId, watch);
    const remote = new RemoteTask(connection, remoteId);
    const follow = async (): Promise<void> => {
      for await (const _ of remote.watch({ ...options, signal: watch.signal, waitsThrough: () => true })) {
        const now = remote.task?.status;
        if (!now || !sameStatus(now, status)) return;
      }
    };
    const stopWatching = (): unknown => this.#watches.get(taskId) === watch && this.unwatch(taskId);
    follow().then(stopWatching, stopWatching);
  }

  unwatch(taskId: string): void {
    this.#watches.get(taskId)?.abort();
    this.#watches.delete(taskId);
  }

  /**
   * Called after each commit that may have ended a task. If the task has ended, cancels what it left running at other
   * agents.
   */
  settle(record: TaskRecord, context: Context = ROOT_CONTEXT): void {
    if (!isTerminal(record.state) || (!this.#host.callees && record.calls.size === 0)) return;
    const session = this.#sessions.get(record.id);
    this.#sessions.delete(record.id);
    this.unwatch(record.id);
    for (const [name, { ended }] of record.calls) if (ended) this.#sent.delete(`${record.id} ${name}`);
    if (record.unfinishedCalls.length === 0 || this.#canceling.has(record.id)) return;
    const forget = (): void => void setTimeout(() => this.#canceling.delete(record.id), lingerMs).unref();
    // If the store is unavailable, the task stays assigned to this worker, and a later sweep tries again.
    this.#canceling.set(record.id, this.#cancelAll(record, session, context).then(forget, forget));
  }

  /** Resolves when the cancels under way have been delivered or reported. */
  async close(): Promise<void> {
    for (const taskId of this.#watches.keys()) this.unwatch(taskId);
    await Promise.all(this.#canceling.values());
  }

  async #cancelAll(record: TaskRecord, session: Session | undefined, context: Context): Promise<void> {
    const { store } = this.#host;
    const audit: AuditRecord[] = [];
    const cancelOne = async ([name, recorded]: [string, CallState]): Promise<void> => {
      const key = `${record.id} ${name}`;
      const call = recorded.taskId ? recorded : await (this.#sending.get(key) ?? this.#sent.get(key) ?? recorded);
      await this.#cancel(record, call, session, context).catch((error) =>
        audit.push(this.#reportFailedCancel(record, call, error, context)),
      );
    };
    await Promise.all(record.unfinishedCalls.map(cancelOne));
    await store.commit({ audit, queries: [store.tasks.clearWorker(record.id)] });
  }

  async #cancel(record: TaskRecord, call: CallState, session: Session | undefined, context: Context): Promise<void> {
    const { callees } = this.#host;
    const id = call.taskId;
    if (id === undefined && !call.unconfirmed) return;
    if (id === undefined) throw new Error("it is not known whether it began a task");
    const callee = callees?.find(call.agent);
    if (!callee) throw new Error("it is no longer in the registry");
    const credentials =
      callees?.credentials(callee, session, call.scopes) ??
      callees?.credentials(callee, (await renewOwner(this.#host, record, context)).session, call.scopes);
    if (!credentials) throw new Error("the user's token is not at hand");
    const options = { ...credentials, context };
    await withRetries(callee.connection.tries, options, () => callee.connection.cancel({ id }, options)).catch(
      (error) => {
        if (!hasReason(error, "TASK_NOT_CANCELABLE")) throw error;
      },
    );
  }

  #reportFailedCancel(record: TaskRecord, call: CallState, error: unknown, context: Context): AuditRecord {
    const { telemetry, callees } = this.#host;
    const { team, contact } = callees?.find(call.agent)?.entry ?? {};
    const reason = `the cancel did not reach ${call.agent}${call.taskId ? `, where task ${call.taskId} may still be running` : ""}`;
    telemetry.log.error(
      { ...traceIds(context), taskId: record.id, contextId: record.contextId, team, contact },
      `${reason}: ${messageOf(error)}`,
    );
    return auditRecord("call", "deny", record.owner, context, { ...aboutTask(record), reason });
  }
}
