/**
 * One run of a skill, from the top. How it ends is settled here, whatever the skill then catches or returns.
 *
 * A *pause* waits for the steps that have begun, and records them. The skill may have finished, or the run may be
 * *stopping*: it parks, is denied or is handed over. A run that is stopping begins and records nothing outside those
 * steps. An *end* (a failure, a cancel, `task.reject`) waits for nothing.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { type Context, context } from "@opentelemetry/api";
import { hasReason } from "../client/call-error.js";
import { State } from "../core/states.js";
import type { Message, TaskState } from "../gen/lf/a2a/v1/a2a.js";
import type { Session } from "../identity/session.js";
import type { Skill } from "../skill/skill.js";
import { WorkSpan } from "../telemetry/work-span.js";
import { Failures } from "./failures.js";
import type { Clearance } from "./gates.js";
import type { Host } from "./host.js";
import type { Reservation } from "./memory.js";
import { RunWriter, retryMs } from "./run-writer.js";
import { hasHadOrphanException, Interrupted, onlyLogged, type Scope, scopes } from "./skill-scope.js";
import { failure, joined, parkForInput, parkForProofs, type Question, type Shortfall } from "./statuses.js";
import type { TaskLog } from "./task-log.js";
import type { TaskRecord } from "./task-record.js";

export type Pause =
  | { readonly kind: "finish"; readonly reply?: Message }
  | { readonly kind: "handover" }
  | { readonly kind: "question"; readonly question: Question }
  | { readonly kind: "proofs"; readonly shortfall: Shortfall }
  | { readonly kind: "denial"; readonly message: Message };

/** Of two pauses the one that comes later here wins. */
const pauseOrder: readonly Pause["kind"][] = ["finish", "handover", "question", "proofs", "denial"];

/** The step that some code runs in. */
export interface StepState {
  /** It parked the task or was denied, so the run no longer waits for it and whatever it returns is not its result. */
  readonly interrupted: boolean;
  /** Its function has returned. Code that it left running is no longer part of it. */
  readonly returned: boolean;
}

/** A step, or an artifact that is being written in `step` or outside any. */
interface Work {
  readonly step: StepState | undefined;
}

const isRunning = (step: StepState | undefined): boolean => step !== undefined && !step.interrupted && !step.returned;

export interface RunStart {
  readonly host: Host;
  readonly log: TaskLog;
  readonly skill: Skill;
  readonly clearance: Clearance;
  readonly context: Context;
  /** The owner's call that started it, if one did. */
  readonly session: Session | undefined;
  readonly memory: Reservation;
}

export class Run {
  readonly host: Host;
  readonly log: TaskLog;
  readonly record: TaskRecord;
  readonly skill: Skill;
  readonly clearance: Clearance;
  readonly session: Session | undefined;
  readonly memory: Reservation;
  /** The scope of the skill's code outside any step. */
  readonly scope: Scope<StepState> = { owner: { current: this } };
  readonly writer: RunWriter;
  readonly failures = new Failures();
  /** The task as this run left it; undefined if someone else changed it first. It never rejects. */
  readonly settled: Promise<TaskRecord | undefined>;
  /** Resolves when the skill's function has returned, which may be long after the run is over, or never. */
  returned: Promise<void> | undefined;
  context: Context;
  /** Open from its beginning until its last commit. */
  span: WorkSpan | undefined;
  /** Set at shutdown: no further step begins. */
  draining = false;
  /** The size of what it has loaded beside its record: step results to replay, and other tasks. */
  loadedBytes = 0;
  /** Progress reports so far, outside steps. */
  progress = 0;
  /** A step that finished after the skill had been told that the run is stopping. */
  lateStep: string | undefined;
  readonly #onStall: ((error: unknown) => void)[] = [];
  #settle!: (record: TaskRecord | undefined) => void;
  #pause: Pause | undefined;
  #over = false;
  readonly #work = new Set<Work>();
  /** Resolves when the turn of the event loop in which the run began to stop is over. */
  #gathering: Promise<void> | undefined;
  #abort: AbortController | undefined;
  #deadline: NodeJS.Timeout | undefined;

  constructor({ host, log, skill, clearance, context, session, memory }: RunStart) {
    this.memory = memory;
    this.host = host;
    this.log = log;
    this.record = log.record;
    this.skill = skill;
    this.clearance = clearance;
    this.context = context;
    this.session = session;
    this.writer = new RunWriter(host.store, log, {
      stalled: (error) => {
        for (const reject of this.#onStall.splice(0)) reject(error);
      },
      lost: () => this.lose(),
    });
    this.settled = new Promise((resolve) => {
      this.#settle = resolve;
    });
  }

  get over(): boolean {
    return this.#over;
  }

  get begun(): boolean {
    return this.#deadline !== undefined;
  }

  get isStopping(): boolean {
    return this.#pause !== undefined && this.#pause.kind !== "finish";
  }

  /**
   * Whether requests for proofs may still join the pause, so that those made side by side are all named at once.
   * The skill is told nothing until this is over, so a request that it makes after catching the exception cannot join.
   */
  get isGathering(): boolean {
    return this.#gathering !== undefined && this.#pause?.kind === "proofs";
  }

  /** Resolves when the skill may be told that the run is stopping. */
  get gathered(): Promise<void> | undefined {
    return this.#gathering;
  }

  /**
   * The signal for code in `step`, or outside any. One that was handed out before the run began to stop may be in use in
   * a step, so it aborts only when the running steps have finished.
   */
  signalFor(step: StepState | undefined): AbortSignal {
    return this.isStopping && !isRunning(step) ? AbortSignal.abort(new Interrupted()) : this.signal;
  }

  /** Made on demand: most runs never look at it, and it is not cheap. */
  get signal(): AbortSignal {
    this.#abort ??= new AbortController();
    if (this.#over) this.#abort.abort(new Interrupted());
    return this.#abort.signal;
  }

  /** Like `settled`, for a caller who is waiting: it rejects when the store is away, and the run goes on. */
  outcome(): Promise<TaskRecord | undefined> {
    return new Promise((resolve, reject) => {
      this.#onStall.push(reject);
      void this.settled.then(resolve);
    });
  }

  /** `perform` runs the skill, and gives its reply if it has one. */
  begin(perform: (run: Run) => Promise<Message | undefined>): void {
    if (this.#over) return;
    const seconds = this.skill.deadlineSeconds ?? this.host.limits.runSeconds;
    this.#deadline = setTimeout(() => this.fail(`The skill passed its deadline of ${seconds} s`), seconds * 1000);
    this.span = WorkSpan.ofSkill(this.host, this.record, this.context);
    this.context = this.span.context;
    this.log.trace.setActive(this.context);
    this.returned = scopes
      .run(this.scope, () => context.with(this.context, perform, undefined, this))
      .then(
        (reply) => this.pause({ kind: "finish", reply }),
        (error) => void (this.#pause ?? this.fail("The skill failed", error)),
      );
  }

  /** Throws if the run is over. */
  checkOpen(): void {
    if (this.#over) throw new Interrupted();
  }

  /** Throws unless code in `step`, or outside any, may begin something. */
  proceed(step: StepState | undefined): void {
    this.checkOpen();
    if (!this.#pause || isRunning(step)) return;
    // A skill may return without awaiting a streamed artifact, whose source still has work to do.
    if (this.isStopping || ![...this.#work].some((work) => !work.step)) throw new Interrupted();
  }

  /** Whether what was begun in `step`, or outside any, is still recorded. */
  records(step: StepState | undefined): boolean {
    return !this.#over && (!this.isStopping || (step !== undefined && !step.interrupted));
  }

  /** Throws unless what was begun in `step`, or outside any, may go on. */
  carryOn(step: StepState | undefined): void {
    if (!this.records(step)) throw new Interrupted();
  }

  /** A run that has finished waits for `perform`. One that is stopping does so only if it belongs to a step. */
  async track<T>(step: StepState | undefined, perform: () => Promise<T>): Promise<T> {
    const work = { step };
    this.#work.add(work);
    try {
      return await perform();
    } finally {
      this.#work.delete(work);
      // A run that is stopping closes at once, so that its signal has aborted before the skill's code goes on.
      if (this.isStopping) this.#rest();
      else if (this.#pause) setImmediate(() => this.#rest());
    }
  }

  /** Resolves once the log is committed, if the run is still this task's. */
  async commit(): Promise<void> {
    await this.writer.flush().catch(() => {});
    this.checkOpen();
    if (this.memory.isCounted) this.memory.resize(this.#heldBytes);
  }

  /** Waits through an outage of the store, as the run's writes do. */
  async readStore<T>(read: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await read();
      } catch (error) {
        if (!hasReason(error, "UNAVAILABLE")) throw error;
      }
      await sleep(retryMs);
      this.checkOpen();
    }
  }

  pause(next: Pause): void {
    const before = this.#pause;
    const wasStopping = this.isStopping;
    if (before?.kind === "proofs" && next.kind === "proofs") {
      this.#pause = { kind: "proofs", shortfall: joined(before.shortfall, next.shortfall) };
    } else if (!before || pauseOrder.indexOf(next.kind) > pauseOrder.indexOf(before.kind)) {
      this.#pause = next;
    }
    if (wasStopping) setImmediate(() => this.#rest());
    else if (this.isStopping) this.#gather();
    else this.#rest();
  }

  #gather(): void {
    this.#gathering = new Promise((resolve) =>
      setImmediate(() => {
        this.#gathering = undefined;
        this.#rest();
        resolve();
      }),
    );
  }

  end(state: TaskState, message?: Message): void {
    if (this.#over) return;
    this.log.setStatus(state, message);
    this.#close();
  }

  /** Fails the task, and returns what to throw into the skill. */
  fail(summary: string, error?: unknown): Interrupted {
    if (!this.#over) this.end(State.failed, failure(this.host, this.log, summary, error));
    return new Interrupted();
  }

  /** An exception from the skill's code that nothing caught. Once the run is stopping, libraries may throw what they like. */
  uncaught(error: unknown, step: StepState | undefined): void {
    if (this.records(step)) this.fail("The skill threw an exception that nothing caught", error);
    else
      this.host.telemetry.log.debug({ ...this.log.trace.ids, err: error }, "A run that had stopped threw an exception");
  }

  get #heldBytes(): number {
    return this.record.heldBytes + this.loadedBytes + this.log.uncommittedBytes;
  }

  /** Fails the task unless there is memory for it to hold `bytes` more. */
  checkMemory(bytes: number): void {
    if (!this.memory.grow(this.#heldBytes + bytes))
      throw this.fail("The tenant's running tasks hold too much output (limits.memoryBytes)");
  }

  /** Fails the task unless its record can take `bytes` more. */
  checkRecordRoom(bytes: number): void {
    const { recordBytes } = this.host.limits;
    if (this.record.storedBytes + bytes > recordBytes)
      throw this.fail(`The task's record is past limits.recordBytes (${recordBytes})`);
  }

  /** Lets go of the task as it is, for any worker to take up. */
  release(): void {
    if (this.#over) return;
    this.log.note({ kind: "released", crashed: hasHadOrphanException() });
    this.#close();
  }

  /** The task is no longer this run's. */
  lose(): void {
    this.writer.abandon();
    this.#stop();
    this.#leave(undefined);
  }

  #rest(): void {
    const pause = this.#pause;
    if (this.#over || !pause || this.#gathering) return;
    for (const { step } of this.#work) if (pause.kind === "finish" || (step && !step.interrupted)) return;
    if (pause.kind === "finish") {
      this.#finish(pause.reply);
    } else if (pause.kind === "handover") {
      this.release();
    } else if (pause.kind === "denial") {
      this.end(State.rejected, pause.message);
    } else {
      if (pause.kind === "question") parkForInput(this.host, this.log, pause.question, this.progress);
      else this.#parkForProofs(pause.shortfall);
      this.#close();
    }
  }

  #parkForProofs(shortfall: Shortfall): void {
    const targets = shortfall.pending.flatMap((pending) => pending.targets);
    if (this.lateStep !== undefined) this.log.note({ kind: "overlap", step: this.lateStep, targets });
    parkForProofs(this.host, this.log, shortfall, this.progress);
  }

  #finish(reply: Message | undefined): void {
    const unawaited = this.failures.unawaited();
    if (unawaited) {
      this.fail("Something that the skill did not await failed", unawaited.error);
      return;
    }
    const { overlaps, grants } = this.record;
    const doubtful = overlaps.find(({ targets }) => targets.some((target) => !grants.find(target)));
    if (doubtful) {
      const cause = `the step "${doubtful.step}" may have recorded the interruption as its result`;
      this.fail(`The skill finished without coming back to a request that it had waited for, so ${cause}`);
      return;
    }
    const written = this.record.artifacts.byName;
    const missing = Object.keys(this.skill.artifacts).find((name) => !written.get(name)?.whole);
    if (missing === undefined) this.end(State.completed, reply);
    else this.fail(`The skill did not write the artifact "${missing}" that it promises`);
  }

  #close(): void {
    this.#stop();
    this.writer.flush().then(
      () => this.#leave(this.record),
      () => this.#leave(undefined),
    );
  }

  #leave(committed: TaskRecord | undefined): void {
    if (committed) this.log.trace.take()();
    this.span?.end(!committed || committed.state === State.working);
    this.span = undefined;
    this.#settle(committed);
  }

  #stop(): void {
    if (this.#over) return;
    this.#over = true;
    clearTimeout(this.#deadline);
    this.log.seal();
    this.scope.owner.current = onlyLogged(this.host.telemetry.log, { taskId: this.record.id });
    // The signal's listeners are the skill's code, whoever it is that ends the run.
    if (this.#abort) scopes.run(this.scope, () => this.#abort?.abort(new Interrupted()));
  }
}
