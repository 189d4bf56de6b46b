/**
 * One run of a skill from its beginning. The runtime claims the run and begins it, and the run settles once its last
 * write is stored. `RunControl` decides when the run stops, and this class turns that into the task's next state.
 */
import { type Context, context } from "@opentelemetry/api";
import type { AuditRecord } from "../../core/audit-record.js";
import { clock } from "../../core/time/clock.js";
import type { Message } from "../../gen/lf/a2a/v1/a2a.js";
import { State } from "../../protocol/states.js";
import { hasHadOrphanException, logOnlyHandler, type SkillScope, scopes } from "../../skill/scope.js";
import { type MissingProofs, parkForInput, parkForProofs } from "../../task/lifecycle.js";
import type { TaskLog } from "../../task/log.js";
import type { TaskRecord } from "../../task/record.js";
import { WorkSpan } from "../../telemetry/work-span.js";
import type { Reservation } from "../capacity/memory.js";
import { describeCallError } from "../delegation/call-failure.js";
import type { Host } from "../host.js";
import { type Pause, RunControl, type StepState } from "./control.js";
import { Failures } from "./failures.js";
import { Journal } from "./journal.js";
import type { RunParts } from "./parts.js";
import { RunWriter } from "./writer.js";

export interface RunStart extends Pick<RunParts, "log" | "skill" | "admission" | "session" | "context"> {
  readonly host: Host;
  readonly memory: Reservation;
}

/**
 * A skill may keep running after its run is over, and so keep the record in memory. If the skill never returns, this
 * registry releases the memory reservation when the run is garbage-collected.
 */
const abandonedRuns = new FinalizationRegistry<Reservation>((memory) => memory.close());

export class Run {
  readonly log: TaskLog;
  /** The task as this run left it, or undefined if someone else changed it first. It never rejects. */
  readonly settled: Promise<TaskRecord | undefined>;
  readonly #start: RunStart;
  readonly #control: RunControl;
  readonly #writer: RunWriter;
  readonly #journal: Journal;
  readonly #failures = new Failures();
  readonly #scope: SkillScope<StepState> = { owner: { current: this } };
  readonly #onStall: ((error: unknown) => void)[] = [];
  #settle!: (record: TaskRecord | undefined) => void;
  #context: Context;
  /** Open from the run's beginning until its last commit. */
  #span: WorkSpan | undefined;
  #cancelDeadline: (() => void) | undefined;
  /** Resolves when the skill's function has returned, which may be long after the run is over, or never. */
  #returned: Promise<void> | undefined;

  constructor(start: RunStart) {
    const { host, log, memory } = start;
    this.log = log;
    this.#start = start;
    this.#context = start.context;
    this.#control = new RunControl(log, { paused: (pause) => this.#handlePause(pause), ended: () => this.#close() });
    this.#writer = new RunWriter(host.store, log, {
      stalled: (error) => {
        for (const reject of this.#onStall.splice(0)) reject(error);
      },
      lost: () => this.abandon(),
    });
    this.#journal = new Journal(log, this.#writer, this.#control, memory, host.limits);
    this.settled = new Promise((resolve) => {
      this.#settle = resolve;
    });
  }

  get context(): Context {
    return this.#context;
  }

  get hasBegun(): boolean {
    return this.#cancelDeadline !== undefined;
  }

  get isOver(): boolean {
    return this.#control.isOver;
  }

  /**
   * Commits the write that assigns the task to this run. Rejects with `Conflict` if another writer changed the task
   * first.
   */
  claim(): Promise<void> {
    return this.#writer.claim();
  }

  /** `perform` runs the skill, and gives its reply if it has one. */
  begin(perform: (parts: RunParts) => Promise<Message | undefined>): void {
    if (this.isOver) return;
    const { host, log, skill, admission, session } = this.#start;
    const [control, journal, failures, scope] = [this.#control, this.#journal, this.#failures, this.#scope];
    const seconds = skill.deadlineSeconds ?? host.limits.runSeconds;
    this.#cancelDeadline = clock.setTimer(seconds * 1000, () =>
      control.fail(`The skill passed its deadline of ${seconds} s`),
    );
    const { record } = log;
    const span = WorkSpan.ofSkill(host, record, this.#context);
    this.#span = span;
    this.#context = span.context;
    log.trace.setActive(span.context);
    const own = {
      skill,
      admission,
      session,
      log,
      record,
      control,
      journal,
      failures,
      scope,
      span,
      context: span.context,
    };
    const parts: RunParts = Object.assign(own, host);
    this.#returned = scopes
      .run(scope, () => context.with(span.context, perform, undefined, parts))
      .then(
        (reply) => control.pause({ kind: "finish", reply }),
        // Once the run is stopping, the exception is the interruption itself, or what a library made of it.
        (error) => void (control.isStopping || control.fail(summaryOf(error, record), error)),
      );
  }

  /** Like `settled`, for a caller who is waiting. It rejects if the store is unavailable, but the run continues. */
  outcome(): Promise<TaskRecord | undefined> {
    return new Promise((resolve, reject) => {
      this.#onStall.push(reject);
      void this.settled.then(resolve);
    });
  }

  /** Cancels the task. `audit` is stored with the new state, unless the run is over already. */
  cancel(audit?: AuditRecord): void {
    if (audit && !this.isOver) this.log.audit(audit);
    this.#control.end(State.canceled);
  }

  /** Lets the running steps finish, and hands the task over before the next one. */
  drain(): void {
    this.#control.isDraining = true;
  }

  /** Releases the task in its current state, so that any worker can resume it. */
  handOver(): void {
    if (this.isOver) return;
    this.log.addEntry({ kind: "released", crashed: hasHadOrphanException() });
    this.#close();
  }

  /** Stops without writing anything more, because the task is no longer this run's. */
  abandon(): void {
    this.#writer.abandon();
    this.#stop();
    this.#release(undefined);
  }

  /**
   * Handles an uncaught exception from the skill's code by failing the task. If that code was already interrupted, the
   * exception is only logged, because libraries may throw anything when they are aborted.
   */
  uncaught(error: unknown, step: StepState | undefined): void {
    const { log } = this.#start.host.telemetry;
    if (this.#control.mayContinue(step)) this.#control.fail("The skill threw an exception that nothing caught", error);
    else
      log.debug(
        { ...this.log.trace.ids, err: this.log.redaction?.scrub(error) ?? error },
        "A run that had stopped threw an exception",
      );
  }

  #handlePause(pause: Pause): void {
    if (pause.kind === "finish") this.#finish(pause.reply);
    else if (pause.kind === "handover") this.handOver();
    else if (pause.kind === "denial") this.#control.end(State.rejected, pause.message);
    else if (pause.kind === "proofs") this.#parkForProofs(pause.shortfall);
    else {
      parkForInput(this.log, this.#start.host.limits, pause.question, this.#journal.progressReports);
      this.#close();
    }
  }

  #parkForProofs(shortfall: MissingProofs): void {
    const { lateStep, progressReports } = this.#journal;
    const targets = shortfall.pending.flatMap((pending) => pending.targets);
    if (lateStep !== undefined) this.log.addEntry({ kind: "overlap", step: lateStep, targets });
    parkForProofs(this.log, this.#start.host, shortfall, progressReports);
    this.#close();
  }

  /** The skill has returned. The task completes unless something shows that its work is not done. */
  #finish(reply: Message | undefined): void {
    const control = this.#control;
    const { overlaps, grants, artifacts } = this.log.record;
    const unawaited = this.#failures.unawaited();
    const unresolvedOverlap = overlaps.find(({ targets }) => targets.some((target) => !grants.find(target)));
    const missing = Object.keys(this.#start.skill.artifacts).find((name) => !artifacts.byName.get(name)?.whole);
    if (unawaited) {
      control.fail("Something that the skill did not await failed", unawaited.error);
    } else if (unresolvedOverlap) {
      const cause = `the step "${unresolvedOverlap.step}" may have recorded the interruption as its result`;
      control.fail(`The skill finished without coming back to a request that it had waited for, so ${cause}`);
    } else if (missing !== undefined) {
      control.fail(`The skill did not write the artifact "${missing}" that it promises`);
    } else {
      control.end(State.completed, reply);
    }
  }

  #close(): void {
    this.#stop();
    this.#writer.flush().then(
      () => this.#release(this.log.record),
      () => this.#release(undefined),
    );
  }

  #stop(): void {
    if (this.isOver) return;
    this.#cancelDeadline?.();
    this.#scope.owner.current = logOnlyHandler(this.#start.host.telemetry.log, { taskId: this.log.record.id });
    // The abort signal's listeners are the skill's code, so they must run in the skill's scope, no matter who ends the
    // run.
    scopes.run(this.#scope, () => this.#control.markOver());
  }

  #release(committed: TaskRecord | undefined): void {
    if (committed) this.log.trace.take()();
    this.#span?.end(!committed || committed.state === State.working);
    this.#span = undefined;
    releaseMemory(this.#start.memory, this.#control, this.#returned);
    this.#settle(committed);
  }
}

/** A skill's own error may hold anything, so its caller is told more only about a call that failed. */
function summaryOf(error: unknown, { calls }: TaskRecord): string {
  const failedCall = calls.size > 0 ? describeCallError(error) : undefined;
  return failedCall ? `The skill failed. ${failedCall.summary}` : "The skill failed";
}

/** The memory stays counted until the skill returns, or until nothing is left that could use `control`. */
function releaseMemory(memory: Reservation, control: RunControl, returned: Promise<void> | undefined): void {
  if (returned && memory.isCounted) {
    abandonedRuns.register(control, memory);
    void returned.then(() => memory.close());
  } else {
    memory.close();
  }
}
