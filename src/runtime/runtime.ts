/** Advances tasks: through the gates, into a run, and from one state to the next. */

import { setTimeout as sleep } from "node:timers/promises";
import { type Context, ROOT_CONTEXT } from "@opentelemetry/api";
import { hasReason } from "../client/call-error.js";
import { taskNotFound } from "../core/errors.js";
import { deepFreeze } from "../core/json.js";
import { memoryBytesOf } from "../core/limits.js";
import { clock } from "../core/time/clock.js";
import { type Admission, type GateResult, passGates } from "../gates/admission.js";
import { aboutTask, DecisionRecorder } from "../gates/audit.js";
import { prepareForApprovers, stillPending } from "../gates/authorization.js";
import { refuse } from "../gates/refusal.js";
import type { Session } from "../identity/session.js";
import { isParked, State } from "../protocol/states.js";
import type { Skill } from "../skill/skill.js";
import { inputQuestion } from "../task/entries.js";
import { dataKey } from "../task/grants.js";
import { changeState, failTask, parkForInput, parkForProofs } from "../task/lifecycle.js";
import { fullDetail, loadTask } from "../task/loader.js";
import { TaskLog } from "../task/log.js";
import { denialNotice } from "../task/notices.js";
import type { TaskRecord } from "../task/record.js";
import { placeInTrace } from "../telemetry/home.js";
import type { ResumeCause } from "../telemetry/task-trace.js";
import { Capacity } from "./capacity/capacity.js";
import type { Reservation } from "./capacity/memory.js";
import type { Holder } from "./capacity/shares.js";
import { renewOwner } from "./delegation/absent-owner.js";
import { Delegations } from "./delegation/delegations.js";
import { findSkill, type Host } from "./host.js";
import { ParkedRecords } from "./parked-records.js";
import { LostWrites } from "./recovery/lost-writes.js";
import { Run } from "./run/run.js";
import { Runs } from "./run/runs.js";
import { perform } from "./run/task-api.js";

/** Why a task is being advanced. */
export interface ResumeTrigger {
  readonly cause: ResumeCause;
  readonly context: Context;
  /** The owner's call. Absent for an approval or a recovery. */
  readonly session?: Session;
}

/**
 * A committed task. Its run, if it has one, begins on the next turn of the event loop, so the record does not change
 * until then.
 */
export interface AdvanceResult {
  readonly record: TaskRecord;
  readonly run?: Run;
}

type Start = Omit<ResumeTrigger, "cause"> & { readonly memory: Reservation };

const memoryWaitMs = 100;
const maxMemoryWaits = 600;

export class Runtime {
  readonly host: Host;
  readonly capacity: Capacity;
  readonly delegations: Delegations;
  /** By task id, from before a run's first commit until after its last. */
  readonly runs = new Runs();
  draining = false;
  readonly #parked: ParkedRecords;
  readonly #lostWrites: LostWrites;
  readonly #changeQueues = new Map<string, Promise<unknown>>();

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

  /**
   * Loads a task for `work` to change. Changes to one task run one at a time, so that they do not conflict within this
   * process.
   */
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
    const turn = this.#changeQueues.get(taskId)?.then(attempt, attempt) ?? attempt();
    const done = (): unknown => this.#changeQueues.get(taskId) === turn && this.#changeQueues.delete(taskId);
    this.#changeQueues.set(taskId, turn);
    turn.then(done, done);
    return turn;
  }

  /** Runs the gates on the task in `log`, and commits the log with their decision. */
  async advance(log: TaskLog, trigger: ResumeTrigger): Promise<AdvanceResult> {
    const { record, owner } = log;
    const { session } = trigger;
    const holder = { tenant: record.owner.tenant, owner };
    if (session) this.capacity.check(holder);
    const memory = this.capacity.memory.open(holder);
    memory.resize(record.heldBytes + record.unloadedBytes);
    const releaseCapacity = this.capacity.enter(holder);
    const resumed = record.state === State.submitted ? undefined : log.trace.resume(trigger.cause);
    const context = resumed?.context ?? trigger.context;
    const recorder = new DecisionRecorder(this.host, context);
    let run: Run | undefined;
    try {
      log.trace.setActive(context);
      run = await this.#decide(log, { context, session, memory }, recorder);
      await (run ? run.claim() : log.commit());
    } catch (error) {
      recorder.fail();
      run?.abandon();
      throw error;
    } finally {
      log.trace.setActive(undefined);
      resumed?.span.end();
      if (run) void run.settled.then((finalRecord) => this.#retire(run as Run, finalRecord, releaseCapacity));
      else {
        releaseCapacity();
        memory.close();
      }
    }
    if (isParked(record.state)) {
      this.capacity.parked(owner);
      this.#parked.keep(record);
    }
    this.delegations.unwatch(record.id);
    this.delegations.remember(record.id, session);
    if (run) setImmediate(() => this.#begin(run, holder, memory));
    return { record, run };
  }

  /**
   * Begins a run, but first waits for up to a minute while the tenant's memory is full. This is needed because a burst
   * of small requests is admitted before any of them has written output. A run that already holds counted memory does
   * not wait, because waiting would only keep the memory full.
   */
  #begin(run: Run, holder: Holder, memory: Reservation, waits = 0): void {
    const mustWait = !this.capacity.memory.hasRoom(holder) && waits < maxMemoryWaits && !memory.isCounted;
    if (mustWait && !run.isOver) setTimeout(() => this.#begin(run, holder, memory, waits + 1), memoryWaitMs);
    else run.begin((each) => perform(each, this.delegations));
  }

  /**
   * Repairs the tasks that lost writes, right after a reconnect. Only this replica knows how far its runs got, and it
   * may never load those tasks again otherwise.
   */
  async #repairLostWrites(): Promise<void> {
    const repair = (id: string): Promise<void> =>
      this.change(id, ROOT_CONTEXT, async () => {}).catch((error) => {
        if (hasReason(error, "UNAVAILABLE")) throw error;
      });
    for (const id of await this.#lostWrites.tasksWithLostWrites()) await repair(id);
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
    for (const run of this.runs.values()) run.drain();
    await within(seconds * 1000, settled());
    for (const run of this.runs.values()) run.handOver();
    await within(
      2000,
      settled().then(() => this.delegations.close()),
    );
    for (const run of this.runs.values()) run.abandon();
  }

  #retire(run: Run, finalRecord: TaskRecord | undefined, releaseCapacity: () => void): void {
    this.runs.remove(run);
    if (isParked(run.log.record.state)) this.capacity.parked(run.log.owner);
    releaseCapacity();
    this.#lostWrites.remember(run.log);
    if (finalRecord && isParked(finalRecord.state)) this.#parked.keep(finalRecord);
    if (finalRecord) this.delegations.settle(finalRecord, run.context);
    else if (run.hasBegun) {
      // The run lost its task. If another replica canceled the task, the callees must be canceled from here, because
      // this replica has the user's token. If a failover lost events, `change` repairs the task.
      this.change(run.log.record.id, run.context, async ({ record }) =>
        this.delegations.settle(record, run.context),
      ).catch(() => {});
    }
  }

  async #decide(log: TaskLog, trigger: Start, recorder: DecisionRecorder): Promise<Run | undefined> {
    const { host } = this;
    const { record } = log;
    const skill = findSkill(host, record.skill);
    if (!skill) return this.#fail(log, `The skill "${record.skill}" has been removed`);
    const { decisionId } = recorder;
    const areClaimsOld = !trigger.session && clock.now() - record.claimsAt > host.limits.claimsSeconds * 1000;
    const renewal = areClaimsOld ? await renewOwner(host, record, trigger.context, { mustBeNew: true }) : undefined;
    if (renewal?.session) log.addEntry({ kind: "claims", owner: renewal.session.caller, at: clock.now() });
    else if (renewal) {
      log.audit(
        recorder.record("resume", "needs", record.owner, {
          ...aboutTask(record),
          reason: "the owner's claims are too old",
        }),
      );
      parkForProofs(log, host, {
        decisionId,
        pending: stillPending(record),
        inputComplete: true,
        freshToken: true,
        offered: renewal.offered,
      });
      return undefined;
    }

    deepFreeze(record.owner);
    deepFreeze(record.firstMessage);
    const isNew = record.state === State.submitted;
    const result = await passGates(host, log, skill, recorder);
    const fromCaller = trigger.session !== undefined && record.targets === undefined;
    if ((result.outcome === "deny" && isNew) || (result.outcome === "invalid" && fromCaller)) {
      return refuse(host.store, log, skill, result, recorder);
    }
    log.audit(recorder.record(isNew ? "invoke" : "resume", outcomeOf(result), record.owner, aboutTask(record)));

    if (result.outcome === "allow") return this.#start(log, skill, result, trigger);
    if (result.outcome === "deny") changeState(log, State.rejected, denialNotice(decisionId));
    else if (result.outcome === "needs") this.#park(log, skill, decisionId, result);
    else if (result.outcome === "missing" && !record.targets)
      parkForInput(log, host.limits, {
        name: inputQuestion,
        fields: result.fields,
        unread: result.unread,
        schema: skill.inputSchema,
      });
    else this.#fail(log, "The skill has changed, and no longer takes this task's input");
    return undefined;
  }

  #start(log: TaskLog, skill: Skill, admission: Admission, { context, session, memory }: Start): Run | undefined {
    const { host } = this;
    const { record } = log;
    // Attributes may change between runs, as a running total does. The gates have just judged their new values.
    const keys = (targets: Admission["targets"] = []): string => targets.map(dataKey).sort().join("\n");
    if (record.steps.size > 0 && keys(record.targets) !== keys(admission.targets)) {
      return this.#fail(log, "The task's targets have changed since its steps ran");
    }
    log.grant(admission.grants);
    log.addEntry({ kind: "run", worker: host.store.replica.worker, targets: admission.targets });
    if (record.state !== State.working) changeState(log, State.working);
    const run = new Run({ host, log, skill, admission, context, session, memory });
    if (this.draining) run.drain();
    this.runs.add(run);
    return run;
  }

  #park(
    log: TaskLog,
    skill: Skill,
    decisionId: string,
    { pending, input, inputComplete }: Extract<GateResult, { outcome: "needs" }>,
  ): void {
    const problem = inputComplete ? prepareForApprovers(this.host, log, skill, input, pending) : undefined;
    if (problem) this.#fail(log, problem);
    else parkForProofs(log, this.host, { decisionId, pending, inputComplete });
  }

  #fail(log: TaskLog, summary: string): undefined {
    failTask(log, summary);
  }
}

/**
 * Missing or invalid input is audited as `allow`, because no gate refused: gate 2 has passed and gate 3 has not run
 * yet.
 */
function outcomeOf({ outcome }: GateResult): "allow" | "needs" | "deny" {
  return outcome === "missing" || outcome === "invalid" ? "allow" : outcome;
}
