/** Moves tasks on: through the gates, into a run, and from one state to the next. */

import { setTimeout as sleep } from "node:timers/promises";
import { type Context, ROOT_CONTEXT } from "@opentelemetry/api";
import { hasReason } from "../client/call-error.js";
import { taskNotFound } from "../core/errors.js";
import { deepFreeze } from "../core/json.js";
import { memoryBytesOf } from "../core/limits.js";
import { isParked, State } from "../core/states.js";
import type { Session } from "../identity/session.js";
import type { Skill } from "../skill/skill.js";
import { placeInTrace } from "../telemetry/home.js";
import type { ResumeCause } from "../telemetry/task-trace.js";
import { prepareForApprovers, stillPending } from "./authorization.js";
import { Capacity } from "./capacity.js";
import { Delegations } from "./delegations.js";
import { inputQuestion } from "./entries.js";
import { aboutTask, Evidence } from "./evidence.js";
import { type Clearance, type Passage, passGates } from "./gates.js";
import { targetKey } from "./grants.js";
import { findSkill, type Host } from "./host.js";
import { LostWrites } from "./lost-writes.js";
import type { Reservation } from "./memory.js";
import { ParkedRecords } from "./parked-records.js";
import { refuse } from "./refusal.js";
import { Run } from "./run.js";
import { Runs } from "./runs.js";
import type { Holder } from "./shares.js";
import { denial, failure, parkForInput, parkForProofs } from "./statuses.js";
import { perform } from "./task-api.js";
import { fullDetail, loadTask } from "./task-loader.js";
import { TaskLog } from "./task-log.js";
import type { TaskRecord } from "./task-record.js";

/** Why a task is being moved on. */
export interface Occasion {
  readonly context: Context;
  /** The owner's call. Absent for an approval or a recovery. */
  readonly session?: Session;
}

/** A committed task. Its run, if it has one, begins on the next turn of the event loop: until then the record stands still. */
export interface Progress {
  readonly record: TaskRecord;
  readonly run?: Run;
}

type Start = Occasion & { readonly memory: Reservation };

const waitMs = 100;
const maxWaits = 600;

export class Runtime {
  readonly host: Host;
  readonly capacity: Capacity;
  readonly delegations: Delegations;
  /** By task id, from before a run's first commit until after its last. */
  readonly runs = new Runs();
  draining = false;
  readonly #parked: ParkedRecords;
  readonly #lostWrites: LostWrites;
  readonly #turns = new Map<string, Promise<unknown>>();

  constructor(host: Host) {
    this.host = host;
    this.capacity = new Capacity(host);
    this.delegations = new Delegations(host);
    this.#parked = new ParkedRecords(host.store, memoryBytesOf(host.limits) / 10);
    this.#lostWrites = new LostWrites(host);
    host.store.onReconnect(() => this.#repairLostWrites());
  }

  /** Whether this process is running the task, or watching or canceling a callee for it. */
  holds(taskId: string): boolean {
    return this.runs.has(taskId) || this.delegations.holds(taskId);
  }

  /** Loads a task for `work` to change. Changes to one task take turns, so that this process does not race itself. */
  change<T>(taskId: string, cause: Context, work: (log: TaskLog) => Promise<T>): Promise<T> {
    const attempt = async (): Promise<T> => {
      const record = (await this.#parked.take(taskId)) ?? (await loadTask(this.host, taskId, fullDetail));
      if (!record) throw taskNotFound();
      const { seq } = record;
      const log = new TaskLog(this.host, record, cause);
      if (!this.runs.has(taskId)) await this.#lostWrites.repair(log);
      const result = await work(log);
      if (record.seq !== seq && !this.runs.has(taskId))
        this.delegations.settle(record, placeInTrace(this.host.telemetry, record.opened.trace, cause).parent);
      return result;
    };
    const turn = this.#turns.get(taskId)?.then(attempt, attempt) ?? attempt();
    const done = (): unknown => this.#turns.get(taskId) === turn && this.#turns.delete(taskId);
    this.#turns.set(taskId, turn);
    turn.then(done, done);
    return turn;
  }

  /** Asks the gates about the task as `log` has it, and commits the log with their answer. */
  async advance(log: TaskLog, occasion: Occasion): Promise<Progress> {
    const { record, owner } = log;
    const { session } = occasion;
    const holder = { tenant: record.owner.tenant, owner };
    if (session) this.capacity.check(holder);
    const memory = this.capacity.memory.open(holder);
    memory.resize(record.heldBytes + record.unloadedBytes);
    const leavePlace = this.capacity.enter(holder);
    const resumed = record.state === State.submitted ? undefined : log.trace.resume(causeOf(record, occasion));
    const context = resumed?.context ?? occasion.context;
    const evidence = new Evidence(this.host, context);
    let run: Run | undefined;
    try {
      log.trace.setActive(context);
      run = await this.#decide(log, { context, session, memory }, evidence);
      await (run ? run.writer.claim() : log.commit());
    } catch (error) {
      evidence.fail();
      run?.lose();
      throw error;
    } finally {
      log.trace.setActive(undefined);
      resumed?.span.end();
      if (run) void run.settled.then((left) => this.#retire(run as Run, left, leavePlace));
      else {
        leavePlace();
        memory.close();
      }
    }
    if (isParked(record.state)) {
      this.capacity.parked(owner);
      this.#parked.keep(record);
    }
    this.delegations.unwatch(record.id);
    this.delegations.remember(record.id, session);
    if (run) setImmediate(() => this.#begin(run, holder));
    return { record, run };
  }

  /**
   * A burst of small requests is admitted before any of them has written its output. So a run that holds next to nothing
   * waits while its tenant's memory is full, for a minute at most. One that holds more would only keep it full by waiting.
   */
  #begin(run: Run, holder: Holder, waits = 0): void {
    const mustWait = !this.capacity.memory.hasRoom(holder) && waits < maxWaits && !run.memory.isCounted;
    if (mustWait && !run.over) setTimeout(() => this.#begin(run, holder, waits + 1), waitMs);
    else run.begin((each) => perform(each, this.delegations));
  }

  /** Only this replica knows how far its runs got, so it must not wait until one of those tasks comes to it again. */
  async #repairLostWrites(): Promise<void> {
    const repair = (id: string): Promise<void> =>
      this.change(id, ROOT_CONTEXT, async () => {}).catch((error) => {
        if (hasReason(error, "UNAVAILABLE")) throw error;
      });
    for (const id of await this.#lostWrites.tasksSetBack()) await repair(id);
  }

  /** Lets running steps finish for up to `seconds`, then hands over whatever is left. */
  async drain(seconds: number): Promise<void> {
    this.draining = true;
    const settled = (): Promise<unknown> => Promise.all(this.runs.values().map((run) => run.settled));
    const within = async (ms: number, work: Promise<unknown>): Promise<void> => {
      const timer = new AbortController();
      await Promise.race([work, sleep(ms, undefined, timer).catch(() => {})]);
      timer.abort();
    };
    for (const run of this.runs.values()) run.draining = true;
    await within(seconds * 1000, settled());
    for (const run of this.runs.values()) run.release();
    await within(
      2000,
      settled().then(() => this.delegations.close()),
    );
    for (const run of this.runs.values()) run.lose();
  }

  #retire(run: Run, left: TaskRecord | undefined, leavePlace: () => void): void {
    this.runs.remove(run);
    if (isParked(run.record.state)) this.capacity.parked(run.log.owner);
    leavePlace();
    releaseMemoryOf(run);
    this.#lostWrites.remember(run.log);
    if (left && isParked(left.state)) this.#parked.keep(left);
    if (left) this.delegations.settle(left, run.context);
    else if (run.begun) {
      // Another replica may have canceled it, and the user's token is here. Or a failover has set it back.
      this.change(run.record.id, run.context, async ({ record }) => this.delegations.settle(record, run.context)).catch(
        () => {},
      );
    }
  }

  async #decide(log: TaskLog, occasion: Start, evidence: Evidence): Promise<Run | undefined> {
    const { host } = this;
    const { record } = log;
    const skill = findSkill(host, record.skill);
    if (!skill) return this.#fail(log, `The skill "${record.skill}" has been removed`);
    const { decisionId } = evidence;
    if (!occasion.session && Date.now() - record.claimsAt > host.limits.claimsSeconds * 1000) {
      log.audit(
        evidence.record("resume", "needs", record.owner, {
          ...aboutTask(record),
          reason: "the owner's claims are too old",
        }),
      );
      parkForProofs(host, log, { decisionId, pending: stillPending(record), inputComplete: true, freshToken: true });
      return undefined;
    }

    deepFreeze(record.owner);
    deepFreeze(record.firstMessage);
    const isNew = record.state === State.submitted;
    const passage = await passGates(host, log, skill, evidence);
    const fromCaller = occasion.session !== undefined && record.targets === undefined;
    if ((passage.outcome === "deny" && isNew) || (passage.outcome === "invalid" && fromCaller)) {
      return refuse(host, log, skill, passage, evidence);
    }
    log.audit(evidence.record(isNew ? "invoke" : "resume", outcomeOf(passage), record.owner, aboutTask(record)));

    if (passage.outcome === "allow") return this.#start(log, skill, passage, occasion);
    if (passage.outcome === "deny") log.setStatus(State.rejected, denial(decisionId));
    else if (passage.outcome === "needs") this.#park(log, skill, decisionId, passage);
    else if (passage.outcome === "missing" && !record.targets)
      parkForInput(host, log, {
        name: inputQuestion,
        fields: passage.fields,
        unread: passage.unread,
        schema: skill.inputSchema,
      });
    else this.#fail(log, "The skill has changed, and no longer takes this task's input");
    return undefined;
  }

  #start(log: TaskLog, skill: Skill, clearance: Clearance, { context, session, memory }: Start): Run | undefined {
    const { host } = this;
    const { record } = log;
    const keys = (targets: Clearance["targets"] = []): string => targets.map(targetKey).sort().join("\n");
    if (record.steps.size > 0 && keys(record.targets) !== keys(clearance.targets)) {
      return this.#fail(log, "The task's targets have changed since its steps ran");
    }
    log.grant(clearance.grants);
    log.note({ kind: "run", worker: host.store.replica.worker, targets: clearance.targets });
    if (record.state !== State.working) log.setStatus(State.working);
    const run = new Run({ host, log, skill, clearance, context, session, memory });
    run.loadedBytes = record.unloadedBytes;
    run.draining = this.draining;
    this.runs.add(run);
    return run;
  }

  #park(
    log: TaskLog,
    skill: Skill,
    decisionId: string,
    { pending, input, inputComplete }: Extract<Passage, { outcome: "needs" }>,
  ): void {
    const problem = inputComplete ? prepareForApprovers(this.host, log, skill, input, pending) : undefined;
    if (problem) this.#fail(log, problem);
    else parkForProofs(this.host, log, { decisionId, pending, inputComplete });
  }

  #fail(log: TaskLog, summary: string): undefined {
    log.setStatus(State.failed, failure(this.host, log, summary));
  }
}

const abandonedRuns = new FinalizationRegistry<Reservation>((memory) => memory.close());

/** A skill that ignores the end of its run keeps the run's record alive, so that stays counted. */
function releaseMemoryOf(run: Run): void {
  const { memory, returned } = run;
  if (!returned || !memory.isCounted) {
    memory.close();
    return;
  }
  abandonedRuns.register(run, memory);
  void returned.then(() => memory.close());
}

function causeOf({ state, crashes }: TaskRecord, { session, context }: Occasion): ResumeCause {
  if (session) return "message";
  if (isParked(state)) return context === ROOT_CONTEXT ? "callee" : "approval";
  return crashes > 0 ? "crash" : "handover";
}

/** Input that is short or wrong is no gate's doing: gate 2 has allowed, and gate 3 is yet to be asked. */
function outcomeOf({ outcome }: Passage): "allow" | "needs" | "deny" {
  return outcome === "missing" || outcome === "invalid" ? "allow" : outcome;
}
