/**
 * Builds, from a task's events, the state that decides who may see the task and how its events are shown. Reads, lists,
 * streams and webhooks all use it, so they cannot disagree. It keeps no artifacts, history or step results:
 * `TaskRecord` adds those.
 */

import type { Caller } from "../core/caller.js";
import type { Target } from "../core/decision.js";
import type { TaskState, TaskStatus } from "../gen/lf/a2a/v1/a2a.js";
import { isParked, State } from "../protocol/states.js";
import type { LogEvent } from "../store/events.js";
import type { Entry, Grant, Opened, Wait } from "./entries.js";
import { Grants, plainTarget, targetKey } from "./grants.js";
import { type Notice, noticeIn } from "./notices.js";
import { UsageRecord } from "./usage-record.js";

/** Data that may be in a task's content. */
export interface Holding {
  /**
   * `granted`: the gates allowed the target. `received`: a callee returned the data. `asked`: the task has no grant for
   * the target, but its content may mention it, for example when the input names a target that the task waited for.
   */
  readonly how: "granted" | "asked" | "received";
  readonly target: Target;
  /** For a grant: how many holdings the task had just after it, or `elsewhere` if it was copied from another task. */
  readonly grantedAt?: number | "elsewhere";
}

/** The placeholder classification for a call's result when the store has no record of the real one. */
export const unrecordedLevel = "";

/** An event keeps its parsed entry, so that it is parsed once however many streams follow its task. */
type EntryEvent = Extract<LogEvent, { $case: "entry" }> & { entry?: Entry };

export function entryEvent(entry: Entry): EntryEvent {
  return { $case: "entry", value: JSON.stringify(entry), entry };
}

export function entryOf(event: EntryEvent): Entry {
  event.entry ??= JSON.parse(event.value) as Entry;
  return event.entry;
}

const holdingKey = ({ how, target }: Holding): string => `${how} ${targetKey(target)}`;

export class TaskSummary {
  readonly id: string;
  opened!: Opened;
  /** The task's owner, with the claims of their latest call. */
  owner!: Caller;
  claimsAt = 0;
  /** True while the skill replies with a message and callers have not been shown a task. */
  direct = false;
  status: TaskStatus = { state: State.submitted };
  /** The facts behind the status, if the server itself wrote its message. */
  notice: Notice | undefined;
  wait: Wait | undefined;
  /** What the skill declared when it last ran; undefined until it first does. */
  targets: readonly Target[] | undefined;
  grants = new Grants();
  /** The holdings, oldest first. The list only grows, so a reader needs to check only the new items at its end. */
  holdings: Holding[] = [];
  /** The `scope:` and `acr:` proofs that came with content from other tasks. */
  inheritedProofs: readonly string[] = [];
  /** Goes up whenever something changes that a reader's access depends on. */
  accessVersion = 0;
  usage = new UsageRecord();
  #positions: Map<string, number> | undefined;

  constructor(id: string) {
    this.id = id;
  }

  get skill(): string {
    return this.opened.skill;
  }

  get contextId(): string {
    return this.opened.contextId;
  }

  get state(): TaskState {
    return this.status.state;
  }

  has(holding: Holding): boolean {
    return this.positionOf(holding) > 0;
  }

  targetsHeld(kind: Holding["how"]): Target[] {
    return this.holdings.flatMap(({ how, target }) => (how === kind ? [target] : []));
  }

  grantedAt(target: Target): Holding["grantedAt"] {
    return this.holdings[this.positionOf({ how: "granted", target }) - 1]?.grantedAt;
  }

  /** Returns the holding's position in `holdings`, counted from 1, or 0 if the task does not have it. */
  positionOf(holding: Holding): number {
    this.#positions ??= new Map(this.holdings.map((each, at) => [holdingKey(each), at + 1]));
    return this.#positions.get(holdingKey(holding)) ?? 0;
  }

  /**
   * Returns an independent copy that can apply later events. It holds no reference to the task's artifacts or history.
   */
  copySummary(): TaskSummary {
    const { opened, owner, claimsAt, direct, status, notice, wait, targets, inheritedProofs } = this;
    return Object.assign(new TaskSummary(this.id), {
      ...{ opened, owner, claimsAt, direct, status, notice, wait, targets, inheritedProofs },
      grants: new Grants(this.grants),
      holdings: [...this.holdings],
      usage: this.usage.copy(),
    });
  }

  apply(event: LogEvent): void {
    if (event.$case === "entry") this.applyEntry(entryOf(event));
    if (event.$case !== "status") return;
    const { state } = event.value;
    this.status = event.value;
    this.notice = noticeIn(event.value);
    this.direct &&= state === State.working || state === State.completed;
    if (!isParked(state)) this.wait = undefined;
  }

  protected applyEntry(entry: Entry): void {
    switch (entry.kind) {
      case "opened":
      case "claims":
        if (entry.kind === "opened") {
          this.opened = entry;
          this.direct = entry.direct;
        }
        this.owner = entry.owner;
        this.claimsAt = entry.at;
        break;
      case "run":
        this.targets = entry.targets;
        this.accessVersion++;
        break;
      case "granted":
        this.grants.add(entry.grants);
        this.#hold("granted", entry.grants);
        break;
      case "received":
        this.#hold("received", entry.targets);
        break;
      case "quoted":
        this.#hold("asked", entry.targets);
        break;
      case "inherited":
        this.inheritedProofs = [...new Set([...this.inheritedProofs, ...entry.proofs])];
        this.accessVersion++;
        break;
      case "parked":
        this.wait = entry.wait;
        for (const { targets, byRun } of entry.wait.pending) if (!byRun) this.#hold("asked", targets);
        break;
      case "call":
        if (entry.state.skill === undefined && entry.state.sent > 0) this.#holdUnrecorded(entry.state.agent);
        break;
      case "usage":
        this.usage.apply(entry);
        break;
    }
  }

  #hold(how: Holding["how"], targets: readonly (Target & Pick<Grant, "copied">)[]): void {
    const granted: { grantedAt?: Holding["grantedAt"] }[] = [];
    for (const target of targets) {
      const holding: Holding = { how, target: plainTarget(target), grantedAt: target.copied && "elsewhere" };
      if (this.has(holding)) continue;
      this.holdings.push(holding);
      this.#positions?.set(holdingKey(holding), this.holdings.length);
      if (how === "granted" && !target.copied) granted.push(holding);
    }
    for (const holding of granted) holding.grantedAt = this.holdings.length;
    this.accessVersion++;
  }

  /** Store format 1 did not record which skill a call used, so the skill is taken from the call's grant. */
  #holdUnrecorded(agent: string): void {
    const called = [...this.grants].filter(({ resource }) => resource.startsWith(`agents/${agent}/`));
    this.#hold(
      "received",
      called.map(({ resource }) => ({ resource, action: "read", classification: unrecordedLevel })),
    );
  }
}
