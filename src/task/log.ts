import { randomInt } from "node:crypto";
import type { Context } from "@opentelemetry/api";
import type { AuditRecord } from "../core/audit-record.js";
import type { Target } from "../core/decision.js";
import { ownerKey } from "../core/owner.js";
import { taskStateToNumber } from "../gen/lf/a2a/v1/a2a.js";
import { State } from "../protocol/states.js";
import type { Query } from "../store/driver.js";
import type { LogEvent, RowKind } from "../store/events.js";
import type { Store } from "../store/store.js";
import type { TaskRow, Write } from "../store/write.js";
import type { Reporter } from "../telemetry/reporter.js";
import { TaskTrace } from "../telemetry/task-trace.js";
import type { ApprovalRequest, Entry, Grant } from "./entries.js";
import type { TaskRecord } from "./record.js";
import { rowKindOf } from "./row-kinds.js";
import { entryEvent } from "./summary.js";

function listedState({ direct, state, seq }: TaskRecord): number {
  return direct || seq === 0 ? 0 : taskStateToNumber(state);
}

/** Changes to one task. The record shows them at once, so nobody but their writer may see it until they are committed. */
export class TaskLog {
  readonly record: TaskRecord;
  readonly trace: TaskTrace;
  readonly #store: Store;
  #owner: string | undefined;
  /** The number of the last event that is known to be stored. */
  committedSeq: number;
  /** The record's `storedBytes` as of that event, and as of the write that was taken last. */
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
  }

  get owner(): string {
    this.#owner ??= ownerKey(this.record.owner);
    return this.#owner;
  }

  /** Of the message that the next commit accepts. */
  get messageKey(): string | undefined {
    return this.#messageKey;
  }

  /** How many events are not yet on their way to the store. */
  get waiting(): number {
    return this.#events.length;
  }

  get uncommittedBytes(): number {
    return this.record.storedBytes - this.#committedBytes;
  }

  add(event: LogEvent): void {
    if (this.#sealed) return;
    this.#kinds.push(rowKindOf(event, (step) => this.record.steps.has(step)));
    this.record.apply(event);
    this.#events.push(event);
  }

  /** Ignores whatever is added from now on. The record may go on to another run, which a late write must not disturb. */
  seal(): void {
    this.#sealed = true;
  }

  note(entry: Entry): void {
    this.add(entryEvent(entry));
  }

  grant(grants: readonly Grant[]): void {
    const fresh = grants.filter((grant) => !this.record.grants.covers(grant));
    if (fresh.length > 0) this.note({ kind: "granted", grants: fresh });
  }

  /** The task is about to hold what these agents returned. */
  receive(targets: readonly Target[]): void {
    const fresh = targets.filter((target) => !this.record.has({ how: "received", target }));
    if (fresh.length > 0) this.note({ kind: "received", targets: fresh });
  }

  /** The task is about to quote another, whose readers need these. */
  quote(targets: readonly Target[]): void {
    const fresh = targets.filter((target) => !this.record.has({ how: "asked", target }));
    if (fresh.length > 0) this.note({ kind: "quoted", targets: fresh });
  }

  /** The task is about to hold content that was made with these proofs. */
  inherit(proofs: readonly string[]): void {
    const fresh = proofs.filter((proof) => !this.record.inheritedProofs.includes(proof));
    if (fresh.length > 0) this.note({ kind: "inherited", proofs: fresh });
  }

  audit(record: AuditRecord): void {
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

  /** Says that the write which was taken last is stored. */
  markCommitted({ task }: Write): void {
    this.committedSeq = task?.seq ?? this.committedSeq;
    this.#committedBytes = this.#takenBytes;
  }

  /** What has gathered since the last time, as one write. */
  take(): Write | undefined {
    const events = this.#events;
    if (events.length === 0 && this.#audit.length === 0) return undefined;
    this.#takenBytes = this.record.storedBytes;
    this.#queueApprovals();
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
    // Whoever ends a task keeps it until its callees are canceled, so that a crash in between is noticed.
    const ender = this.record.strayCalls.length > 0 ? this.#store.replica.worker : null;
    return {
      id,
      tenant: owner.tenant,
      owner: this.owner,
      skill,
      context_id: contextId,
      state: listedState(this.record),
      status_at: status.timestamp?.getTime() ?? 0,
      seq,
      worker: status.state === State.working || wait?.watching ? worker : ender,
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
    this.alongside(this.#store.approvals.replace(task_id, open));
  }
}
