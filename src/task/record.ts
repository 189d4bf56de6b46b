import type { Target } from "../core/decision.js";
import { structureBytesOf } from "../core/heap-size.js";
import type { Message, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { measureMessage, overheadOfParts } from "../protocol/parts.js";
import { isTerminal, State } from "../protocol/states.js";
import type { LogEvent } from "../store/events.js";
import { ArtifactRecord, measureChunk } from "./artifact-record.js";
import {
  type ApprovalRequest,
  type Approved,
  type CallState,
  type Entry,
  type HeldFile,
  inputQuestion,
  type KeptValue,
  type Overlap,
  type Pending,
  reportKey,
} from "./entries.js";
import { entryOf, TaskSummary } from "./summary.js";
import { increment } from "./usage-record.js";

/** An approval request, with what it is for. */
export interface RequestedAction {
  readonly request: ApprovalRequest;
  readonly targets: readonly Target[];
  /** Requests that together allow one action share this value. */
  readonly action: string;
  readonly tool?: Pending["tool"];
  /** How many holdings the task had when the request was decided, or has now if it is still open. */
  readonly held: number;
}

export type GivenApproval = Approved & RequestedAction;

/** A step's `stepped` entry. It is kept as text, so that a skill that changes its result cannot change the record. */
export interface StoredResult {
  /** The entry's number in the log. */
  readonly seq: number;
  readonly bytes: number;
  /** How many holdings the task had when the step finished. */
  readonly held: number;
  /** Absent for a large result, which stays in the store until a replay needs it. */
  readonly json?: string;
}

const maxKeptResultBytes = 16 * 1024;

export interface StepRecord {
  readonly repeatable: boolean;
  readonly within?: string;
  /** Set for a call of a language model. */
  readonly request?: string;
  /** A retry lets it run once more. */
  readonly redo?: true;
  /** The number of the event that began it. */
  readonly began: number;
  /** Absent while the step runs. It stays absent if the step was interrupted. */
  readonly result?: StoredResult;
}

/** The full state of a task, built by applying its events in order. */
export class TaskRecord extends TaskSummary {
  seq = 0;
  /** Who wrote the event numbered `seq`. */
  writer = 0;
  /**
   * True if events are missing from the log. The record then has only the events before the gap, and is shown as
   * failed.
   */
  damaged = false;
  readonly history: Message[] = [];
  readonly artifacts = new ArtifactRecord();
  /** The steps by name. Finished steps are in the order in which they finished. */
  readonly steps = new Map<string, StepRecord>();
  /** The owner's messages, by the question that they answer. */
  readonly answers = new Map<string, Message[]>();
  /**
   * The values that the schemas produced from `answers`, by question. The input is kept only once an approver needs to
   * see it.
   */
  readonly values = new Map<string, KeptValue>();
  /** How often one of `values` has been replaced by another. */
  valueChanges = 0;
  readonly approvals: GivenApproval[] = [];
  /** The email digests of every token that the owner has called with. */
  readonly ownerEmails: string[] = [];
  readonly calls = new Map<string, CallState>();
  /** The digests of the follow-ups whose content was not kept, by message id. */
  readonly ignored = new Map<string, string>();
  /** The id of a follow-up whose content was not read, until a status has said so. */
  unread: string | undefined;
  /** The stored files that the task holds, by URL. It is made on demand, because most tasks have none. */
  files: Map<string, HeldFile> | undefined;
  /** How often the skill has made each report of usage. */
  reports: Map<string, number> | undefined;
  /** The questions whose answers the skill has taken. */
  readonly answered = new Set<string>();
  /** How many holdings the task had when each request of the skill was allowed. It is kept only for `holds` rules. */
  judged: Map<string, number> | undefined;
  readonly overlaps: Overlap[] = [];
  /** The resources that the skill has had to wait for. The details of those requests may describe them. */
  waitedFor: Set<string> | undefined;
  worker = "";
  /** The number of crashes since the task last finished a step or parked. */
  crashes = 0;
  progress = 0;
  /** The number of the event with which the task last parked. */
  parkedAt = 0;
  storedBytes = 0;
  /** The size of the step results that are not kept here. */
  unloadedBytes = 0;
  #entryBytes = 0;
  #historyBytes = 0;
  #historyOverhead = 0;
  #progressBytes = 0;

  get firstMessage(): Message {
    return this.history[0] as Message;
  }

  /** For a task that has ended, the calls whose callees may still be working. Empty for any other task. */
  get unfinishedCalls(): [string, CallState][] {
    if (this.calls.size === 0 || !isTerminal(this.state)) return [];
    return [...this.calls].filter(([, { ended, taskId, unconfirmed }]) => !ended && (taskId || unconfirmed));
  }

  /** An upper bound on the task's size on the wire. A status message counts twice, because it is in the history too. */
  get shownBytes(): number {
    return this.#historyBytes + this.#progressBytes + this.artifacts.bytes;
  }

  /** What its messages and artifacts take in memory beyond their size on the wire. */
  get overheadBytes(): number {
    return this.#historyOverhead + this.artifacts.overhead;
  }

  /** The approximate size of the record in memory. */
  get heldBytes(): number {
    return this.shownBytes + this.overheadBytes + this.#entryBytes - this.unloadedBytes;
  }

  /** The request to a gate that an open approval request stands for. */
  pendingOf({ binding }: ApprovalRequest): Pending | undefined {
    return this.wait?.pending.find((pending) => pending.binding === binding);
  }

  /** What an open approval request is for. All that the gates ask for before a run is one action. */
  askedBy(request: ApprovalRequest): RequestedAction {
    const { targets = [], action, tool, byRun } = this.pendingOf(request) ?? {};
    return {
      request,
      targets,
      tool,
      action: action ?? (byRun ? request.binding : "start"),
      held: this.holdings.length,
    };
  }

  override apply(event: LogEvent): void {
    this.seq += event.pieces?.length ?? 1;
    super.apply(event);
    if (event.$case === "entry") {
      this.storedBytes += event.value.length;
      this.#entryBytes += event.value.length;
      const entry = entryOf(event);
      if (entry.kind === "stepped") this.#finishStep(entry.name, event.value);
    } else if (event.$case === "chunk") {
      const bytes = measureChunk(event.value);
      this.storedBytes += bytes;
      this.artifacts.apply(event.value, bytes, event.pieces?.length ?? 1, this.seq);
    } else if (event.$case === "status") {
      this.#applyStatus(event.value);
    } else {
      const question = this.wait?.question ?? inputQuestion;
      this.answers.set(question, [...(this.answers.get(question) ?? []), event.value]);
      const bytes = measureMessage(event.value);
      this.storedBytes += bytes;
      this.#historyBytes += bytes;
      this.#historyOverhead += overheadOfParts(event.value.parts) + structureBytesOf(event.value.metadata);
      this.history.push(event.value);
    }
  }

  #finishStep(name: string, json: string): void {
    const isKept = json.length <= maxKeptResultBytes;
    const result = { seq: this.seq, bytes: json.length, held: this.holdings.length, json: isKept ? json : undefined };
    if (!isKept) this.unloadedBytes += json.length;
    const started = this.steps.get(name) as StepRecord;
    this.steps.delete(name);
    this.steps.set(name, { ...started, result });
  }

  #applyStatus({ state, message }: TaskStatus): void {
    this.#progressBytes = message ? measureMessage(message) : 0;
    this.storedBytes += this.#progressBytes;
    // Each progress report replaces the last, so it stays out of the history. Questions and final messages are added to
    // it.
    if (!message || state === State.working) return;
    this.#historyBytes += this.#progressBytes;
    this.history.push(message);
  }

  protected override applyEntry(entry: Entry): void {
    super.applyEntry(entry);
    switch (entry.kind) {
      case "opened":
      case "claims": {
        const { emailDigest } = entry.owner;
        if (emailDigest && !this.ownerEmails.includes(emailDigest)) this.ownerEmails.push(emailDigest);
        break;
      }
      case "file":
        this.files ??= new Map();
        this.files.set(entry.url, entry);
        break;
      case "ignored":
        this.ignored.set(entry.messageId, entry.digest);
        if (entry.unread) this.unread = entry.messageId;
        break;
      case "run":
      case "taken":
        this.worker = entry.worker;
        break;
      case "released":
        this.worker = "";
        if (entry.crashed) this.crashes++;
        break;
      case "value":
        if (this.values.has(entry.question)) this.valueChanges++;
        this.values.set(entry.question, entry);
        break;
      case "rerun":
        this.artifacts.rerun.add(entry.artifact);
        break;
      case "step":
        // A call to another agent goes on where it stopped, so what it has shown still holds.
        if (!this.calls.has(entry.name)) this.artifacts.forget(entry.name);
        this.steps.set(entry.name, {
          repeatable: entry.repeatable,
          within: entry.within,
          request: entry.request,
          redo: entry.redo,
          began: this.seq,
        });
        this.progress = Math.max(this.progress, entry.progress);
        break;
      case "stepped":
        this.crashes = 0;
        break;
      case "parked":
        this.unread = undefined;
        this.parkedAt = this.seq;
        this.progress = Math.max(this.progress, entry.progress);
        this.crashes = 0;
        for (const { resource } of entry.wait.pending.flatMap(({ targets }) => targets))
          this.waitedFor = (this.waitedFor ?? new Set<string>()).add(resource);
        if (entry.wait.refused) this.answers.get(entry.wait.question ?? inputQuestion)?.pop();
        break;
      case "call":
        this.calls.set(entry.name, entry.state);
        break;
      case "usage":
        if ("used" in entry) this.reports = increment(this.reports, reportKey(entry));
        break;
      case "judged":
        this.judged = (this.judged ?? new Map()).set(entry.request, entry.held);
        break;
      case "overlap":
        this.overlaps.push(entry);
        break;
      case "whole":
        this.artifacts.markWhole(entry.names);
        break;
      case "answered":
        this.answered.add(entry.name);
        break;
      case "approved":
        this.approvals.push({ ...entry.approval, ...this.askedBy(entry.approval.request) });
        break;
    }
  }
}
