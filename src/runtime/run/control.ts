/**
 * Decides how a run ends, no matter what the skill catches or returns afterwards.
 *
 * A *pause* waits for the steps that have begun, and records them. A run pauses when the skill has finished, or when
 * the run is *stopping*: it parks, is denied or is handed over. A run that is stopping begins and records nothing
 * outside those steps. An *end* (a failure, a cancel, `task.reject`) waits for nothing.
 */
import type { Message, TaskState } from "../../gen/lf/a2a/v1/a2a.js";
import { Interrupted } from "../../skill/scope.js";
import { changeState, failTask, joinMissingProofs, type MissingProofs } from "../../task/lifecycle.js";
import type { TaskLog } from "../../task/log.js";
import type { HandOff, InputRequest } from "../../task/notices.js";

export type Pause =
  | { readonly kind: "finish"; readonly reply?: Message }
  | { readonly kind: "handover" }
  | { readonly kind: "question"; readonly question: InputRequest }
  | { readonly kind: "proofs"; readonly shortfall: MissingProofs }
  | { readonly kind: "denial"; readonly message: Message };

/** Of two pauses, the one that comes later in this list wins. */
const pauseOrder: readonly Pause["kind"][] = ["finish", "handover", "question", "proofs", "denial"];

/** The step that some code runs in. */
export interface StepState {
  /**
   * True if the step parked the task or was denied. The run no longer waits for it, and does not record what it
   * returns.
   */
  readonly interrupted: boolean;
  /** True once the step's function has returned. Code that it left running is no longer part of the step. */
  readonly returned: boolean;
}

/** A step, or an artifact that is being written in `step` or outside any. */
interface Work {
  readonly step: StepState | undefined;
}

const isRunning = (step: StepState | undefined): boolean => step !== undefined && !step.interrupted && !step.returned;

export interface ControlListener {
  /** Called when all the work that the pause waits for is done. */
  paused(pause: Pause): void;
  /** Called when the task's final state has been added to the log. */
  ended(): void;
}

export class RunControl {
  /** Set at shutdown, so that no further step begins. */
  isDraining = false;
  readonly #log: TaskLog;
  readonly #listener: ControlListener;
  readonly #work = new Set<Work>();
  #pause: Pause | undefined;
  #isOver = false;
  /** Resolves when the turn of the event loop in which the run began to stop is over. */
  #gathering: Promise<void> | undefined;
  #abort: AbortController | undefined;

  constructor(log: TaskLog, listener: ControlListener) {
    this.#log = log;
    this.#listener = listener;
  }

  get isOver(): boolean {
    return this.#isOver;
  }

  get isStopping(): boolean {
    return this.#pause !== undefined && this.#pause.kind !== "finish";
  }

  /**
   * Whether more requests for proofs may still join the pause, so that concurrent requests are all reported at once.
   * The skill gets the exception only after this period, so a request that it makes after catching the exception cannot
   * join.
   */
  get isGathering(): boolean {
    return this.#gathering !== undefined && this.#pause?.kind === "proofs";
  }

  /** Resolves when the skill may be told that the run is stopping. */
  get gathered(): Promise<void> | undefined {
    return this.#gathering;
  }

  /** Aborts when the run is over. It is made on demand, because most runs never look at it and it is not cheap. */
  get signal(): AbortSignal {
    this.#abort ??= new AbortController();
    if (this.#isOver) this.#abort.abort(new Interrupted());
    return this.#abort.signal;
  }

  /**
   * Returns the abort signal for code in `step`, or outside any step. A signal that was handed out before the run began
   * to stop may be in use in a step, so it aborts only when the running steps have finished.
   */
  signalFor(step: StepState | undefined): AbortSignal {
    return this.isStopping && !isRunning(step) ? AbortSignal.abort(new Interrupted()) : this.signal;
  }

  throwIfOver(): void {
    if (this.#isOver) throw new Interrupted();
  }

  /** Throws unless code in `step` (or outside any step, if undefined) may begin new work. */
  checkMayBegin(step: StepState | undefined): void {
    this.throwIfOver();
    if (!this.#pause || isRunning(step)) return;
    // A skill may return without awaiting a streamed artifact, whose source still has work to do.
    if (this.isStopping || ![...this.#work].some((work) => !work.step)) throw new Interrupted();
  }

  /** Whether work that was begun in `step` (or outside any step, if undefined) is still recorded. */
  mayContinue(step: StepState | undefined): boolean {
    return !this.#isOver && (!this.isStopping || (step !== undefined && !step.interrupted));
  }

  checkMayContinue(step: StepState | undefined): void {
    if (!this.mayContinue(step)) throw new Interrupted();
  }

  /** Makes a pause wait for `perform`. A run that is stopping waits for it only if it belongs to a step. */
  async track<T>(step: StepState | undefined, perform: () => Promise<T>): Promise<T> {
    const work = { step };
    this.#work.add(work);
    try {
      return await perform();
    } finally {
      this.#work.delete(work);
      // A run that is stopping closes at once, so that its signal has aborted before the skill's code goes on.
      if (this.isStopping) this.#completePause();
      else if (this.#pause) setImmediate(() => this.#completePause());
    }
  }

  pause(next: Pause): void {
    const before = this.#pause;
    const wasStopping = this.isStopping;
    if (before?.kind === "proofs" && next.kind === "proofs") {
      this.#pause = { kind: "proofs", shortfall: joinMissingProofs(before.shortfall, next.shortfall) };
    } else if (!before || pauseOrder.indexOf(next.kind) > pauseOrder.indexOf(before.kind)) {
      this.#pause = next;
    }
    if (wasStopping) setImmediate(() => this.#completePause());
    else if (this.isStopping) this.#gather();
    else this.#completePause();
  }

  end(state: TaskState, message?: Message): void {
    if (this.#isOver) return;
    changeState(this.#log, state, message);
    this.#listener.ended();
  }

  /** Fails the task, and returns what to throw into the skill. */
  fail(summary: string, error?: unknown, handOff?: HandOff, words?: string): Interrupted {
    if (!this.#isOver) {
      failTask(this.#log, summary, error, handOff, words);
      this.#listener.ended();
    }
    return new Interrupted();
  }

  /** From here on nothing is recorded, and the signal is aborted. */
  markOver(): void {
    this.#isOver = true;
    this.#log.seal();
    this.#abort?.abort(new Interrupted());
  }

  #gather(): void {
    this.#gathering = new Promise((resolve) =>
      setImmediate(() => {
        this.#gathering = undefined;
        this.#completePause();
        resolve();
      }),
    );
  }

  /** Tells the listener of the pause, unless it still has work to wait for. */
  #completePause(): void {
    const pause = this.#pause;
    if (this.#isOver || !pause || this.#gathering) return;
    for (const { step } of this.#work) if (pause.kind === "finish" || (step && !step.interrupted)) return;
    this.#listener.paused(pause);
  }
}
