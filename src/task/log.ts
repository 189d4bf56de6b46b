import { randomInt } from "node:crypto";
import type { Context } from "@opentelemetry/api";
import type { AuditRecord } from "../core/audit-record.js";
import type { Target } from "../core/decision.js";
import { ownerKey, personKey } from "../core/owner.js";
import { taskStateToNumber } from "../gen/lf/a2a/v1/a2a.js";
import { State } from "../protocol/states.js";
import type { Query } from "../store/driver.js";
import type { LogEvent, RowKind } from "../store/events.js";
import type { Store } from "../store/store.js";
import type { TaskRow, Write } from "../store/write.js";
import type { Reporter } from "../telemetry/reporter.js";
import { TaskTrace } from "../telemetry/task-trace.js";
import type { ApprovalRequest, Entry, Grant } from "./entries.js";
import { awaitedConnections } from "./notices.js";
import type { TaskRecord } from "./record.js";
import type { Redaction } from "./redaction.js";
import { rowKindOf } from "./row-kinds.js";
import { entryEvent } from "./summary.js";

function listedState({ direct, state, seq }: TaskRecord): number {
  return direct || seq === 0 ? 0 : taskStateToNumber(state);
}

/**
 * Collects changes to one task and commits them. Each change is applied to `record` at once, so only the writer may see
 * the record until the changes are committed.
 */
export class TaskLog {
  readonly record: TaskRecord;
  readonly trace: TaskTrace;
  /** Set once the run has been given an access token. */
  redaction: Redaction | undefined;
  readonly #store: Store;
  #owner: string | undefined;
  /** The number of the last event that is known to be stored. */
  committedSeq: number;
  /** The record's `storedBytes` at `committedSeq`. `#takenBytes` is the same figure at the last call to `take`. */
  #committedBytes: number;
  #takenBytes = 0;
  readonly #writer = randomInt(1, 2 ** 31);
  #sealed = false;
  #events: LogEvent[] = [];
  #kinds: RowKind[] = [];
  #audit: AuditRecord[] = [];
  #queries: Query[] = [];
  #messageKey: string | undefined;
  #stateBefore: number;
  #requestsBefore: readonly ApprovalRequest[] | undefined;
  #connectionsBefore: readonly string[];

  /** `cause`: the call that these changes come from, if one does. */
  constructor(host: Reporter & { readonly store: Store }, record: TaskRecord, cause: Context, owner?: string) {
    this.#store = host.store;
    this.trace = new TaskTrace(host, record, cause);
    this.record = record;
    this.committedSeq = record.seq;
    this.#committedBytes = record.storedBytes;
    this.#owner = owner;
    this.#stateBefore = listedState(record);
    this.#requestsBefore = record.wait?.requests;
    this.#connectionsBefore = awaitedConnections(record.wait);
  }

  get owner(): string {
    this.#owner ??= ownerKey(this.record.owner);
    return this.#owner;
  }

  /** The key of the message that the next commit accepts. */
  get messageKey(): string | undefined {
    return this.#messageKey;
  }

  /** How many events have been added since the last call to `take`. */
  get waiting(): number {
    return this.#events.length;
  }

  get uncommittedBytes(): number {
    return this.record.storedBytes - this.#committedBytes;
  }

  add(given: LogEvent): void {
    if (this.#sealed) return;
    const event = this.redaction?.apply(given) ?? given;
    this.#kinds.push(rowKindOf(event, (step) => this.record.steps.has(step)));
    this.record.apply(event);
    this.#events.push(event);
  }

  /** Ignores all events added from now on. Another run may reuse the record, and a late write must not change it. */
  seal(): void {
    this.#sealed = true;
  }

  addEntry(entry: Entry): void {
    this.add(entryEvent(entry));
  }

  grant(grants: readonly Grant[]): void {
    const added = grants.filter((grant) => !this.record.grants.covers(grant));
    if (added.length > 0) this.addEntry({ kind: "granted", grants: added });
  }

  /** Records that the task is about to hold what these agents returned. */
  receive(targets: readonly Target[]): void {
    const added = targets.filter((target) => !this.record.has({ how: "received", target }));
    if (added.length > 0) this.addEntry({ kind: "received", targets: added });
  }

  /** Records that the task is about to quote another task, whose readers must be allowed these targets. */
  quote(targets: readonly Target[]): void {
    const added = targets.filter((target) => !this.record.has({ how: "asked", target }));
    if (added.length > 0) this.addEntry({ kind: "quoted", targets: added });
  }

  /** Records that the task is about to hold content that was made with these proofs. */
  inherit(proofs: readonly string[]): void {
    const added = proofs.filter((proof) => !this.record.inheritedProofs.includes(proof));
    if (added.length > 0) this.addEntry({ kind: "inherited", proofs: added });
  }

  audit(given: AuditRecord): void {
    const record = this.redaction?.apply(given) ?? given;
    this.#audit.push(record);
    this.trace.noteDecision(record);
  }

  /** Makes the next commit fail if this message was accepted before. */
  accept(messageKey: string): void {
    this.#messageKey = messageKey;
  }

  /** Runs these in the next commit's transaction. */
  alongside(queries: readonly Query[]): void {
    this.#queries.push(...queries);
  }

  /** Rejects with `Conflict` if someone else has changed the task since it was loaded. */
  async commit(): Promise<void> {
    const write = this.take();
    const report = this.trace.take();
    if (write) await this.#store.commit(write);
    if (write) this.markCommitted(write);
    report();
  }

  /** Records that the write last returned by `take` is stored. */
  markCommitted({ task }: Write): void {
    this.committedSeq = task?.seq ?? this.committedSeq;
    this.#committedBytes = this.#takenBytes;
  }

  /** Returns all changes since the last call as one write, or undefined if there are none. */
  take(): Write | undefined {
    const events = this.#events;
    if (events.length === 0 && this.#audit.length === 0) return undefined;
    this.#takenBytes = this.record.storedBytes;
    this.#queueApprovals();
    this.#queueConnections();
    const { seq, writer: followsWriter } = this.record;
    if (events.length > 0) this.record.writer = this.#writer;
    const row = this.#row();
    const task = {
      row,
      events,
      follows: seq - events.length,
      seq,
      writer: this.#writer,
      followsWriter,
      kinds: this.#kinds,
      stateBefore: this.#stateBefore,
      messageKey: this.#messageKey,
    };
    const write = { task: events.length > 0 ? task : undefined, audit: this.#audit, queries: this.#queries };
    this.#events = [];
    this.#kinds = [];
    this.#audit = [];
    this.#queries = [];
    this.#messageKey = undefined;
    this.#stateBefore = row.state;
    return write;
  }

  #row(): TaskRow {
    const { id, owner, skill, contextId, status, seq, worker, wait } = this.record;
    // The worker that ends a task stays assigned to it until its callees are canceled. If the worker crashes in
    // between, recovery finds the task and cancels them.
    const cancelingWorker = this.record.unfinishedCalls.length > 0 ? this.#store.replica.worker : null;
    return {
      id,
      tenant: owner.tenant,
      owner: this.owner,
      skill,
      context_id: contextId,
      state: listedState(this.record),
      status_at: status.timestamp?.getTime() ?? 0,
      seq,
      worker: status.state === State.working || wait?.watching ? worker : cancelingWorker,
      wake_at: wait?.until ?? null,
    };
  }

  #queueApprovals(): void {
    const { id: task_id, owner, wait } = this.record;
    const before = this.#requestsBefore;
    this.#requestsBefore = wait?.requests;
    if (before === wait?.requests || !(before?.length || wait?.requests.length)) return;
    const open = (wait?.requests ?? []).map(({ id, role }) => ({
      id,
      task_id,
      role,
      tenant: owner.tenant,
      requester: owner.user ?? "",
    }));
    const { approvals, notifications } = this.#store;
    const opened = open.filter(({ id }) => !before?.some((earlier) => earlier.id === id));
    this.alongside(approvals.replace(task_id, open));
    if (before?.length) this.alongside([notifications.keepOnly(task_id, open)]);
    this.alongside(notifications.add(opened, this.record.skill));
  }

  /** Keeps the table of the tasks that wait for a connection in step with the log. */
  #queueConnections(): void {
    const { id, owner, wait } = this.record;
    const names = awaitedConnections(wait);
    if (names.join() !== this.#connectionsBefore.join())
      this.alongside(this.#store.connections.waitFor(id, personKey(owner), names));
    this.#connectionsBefore = names;
  }
}
