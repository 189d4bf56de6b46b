import { context } from "@opentelemetry/api";
import type { Check } from "../../core/decision.js";
import { ownerKey } from "../../core/owner.js";
import { UnsupportedValue } from "../../core/plain-data.js";
import { clock } from "../../core/time/clock.js";
import { aboutTask, auditRecord } from "../../gates/audit.js";
import { recheckAfterPolicyChange } from "../../gates/during-run.js";
import type { Message } from "../../gen/lf/a2a/v1/a2a.js";
import { Interrupted, interruptionMessage, isInterruption, scopes } from "../../skill/scope.js";
import type { StepContext, StepOptions } from "../../skill/task.js";
import type { StepResult } from "../../task/entries.js";
import { fingerprint, messageFingerprint } from "../../task/fingerprint.js";
import { loadStepResults } from "../../task/loader.js";
import { denialNotice } from "../../task/notices.js";
import type { StoredResult } from "../../task/record.js";
import { traced } from "../../telemetry/gate-span.js";
import { type StepSubject, WorkSpan } from "../../telemetry/work-span.js";
import type { Pause, StepState } from "./control.js";
import type { RunParts } from "./parts.js";
import { ReplayCheck } from "./replay-check.js";
import { ReplayOrder } from "./replay-order.js";
import { parseResult, recordError, recordValue, replayResult } from "./step-result.js";

type Parts = Pick<
  RunParts,
  | "admission"
  | "agent"
  | "control"
  | "journal"
  | "limits"
  | "log"
  | "metrics"
  | "policies"
  | "record"
  | "scope"
  | "skill"
  | "store"
  | "telemetry"
>;

/** A step that is running now. */
export interface Frame extends StepState {
  readonly name: string;
  readonly repeatable: boolean;
  readonly outer: Frame | undefined;
  /** True if a model asked for the step. */
  readonly isTool?: boolean;
  /** For a call of a language model, what identifies the call on replay. */
  readonly request?: string;
  /**
   * Set for a guard's call, which is all that its skill does. The call commits the log before it sends anything, and the
   * run ends right after it, so the step's start and result need no commits of their own.
   */
  readonly sharesCommits?: boolean;
  interrupted: boolean;
  returned: boolean;
  /** Open while its work runs. */
  span?: WorkSpan;
}

export function unknownOutcome(step: string): string {
  return `The step "${step}" was cut off and is not repeatable, so its outcome is unknown`;
}

/** A run's steps: each runs once, and replays from the record after that. */
export class Steps {
  readonly #run: Parts;
  readonly #seen = new Set<string>();
  /** Undefined unless earlier runs have recorded steps. */
  readonly fit: ReplayCheck | undefined;
  /** How many of the task's holdings may be in the recorded results that were handed to steps that run again. */
  heldByNestedResults = 0;
  readonly #order: ReplayOrder;
  #prefix: string | undefined;
  /** The large results of earlier runs, by their numbers in the log. */
  #loaded: Map<number, string> | undefined;

  constructor(run: Parts) {
    this.#run = run;
    this.#order = new ReplayOrder(run.record);
    this.fit = run.record.steps.size > 0 ? new ReplayCheck(run) : undefined;
  }

  /** The step that the calling code runs in, if any. */
  get frame(): Frame | undefined {
    const scope = scopes.getStore();
    return scope?.owner === this.#run.scope.owner ? (scope.step as Frame | undefined) : undefined;
  }

  /**
   * Loads the large step results before the skill starts, so that no replayed step has to wait for the store and lose
   * its order.
   */
  async loadResults(): Promise<void> {
    const run = this.#run;
    try {
      this.#loaded = await loadStepResults(run, run.record);
    } catch (error) {
      run.telemetry.log.warn({ ...run.log.trace.ids, err: error }, "The results of a task's steps cannot be read");
      throw this.park({ kind: "handover" });
    }
    run.control.throwIfOver();
  }

  #takeResult({ seq, json = this.#loaded?.get(seq) }: StoredResult): StepResult {
    this.#loaded?.delete(seq);
    return parseResult(json as string);
  }

  /** Parks the task, and returns what to throw. The steps around the call will run again, so they must be repeatable. */
  park(pause: Pause): Interrupted {
    for (let frame = this.frame; frame; frame = frame.outer) {
      if (!frame.repeatable)
        return this.#run.control.fail(
          `The step "${frame.name}" had to wait, but is not repeatable; ask before the step`,
        );
      frame.interrupted = true;
    }
    this.#run.control.pause(pause);
    return new Interrupted();
  }

  /** Rejects the task once the other running steps have finished, and returns what to throw. */
  deny(message: Message): Interrupted {
    for (let frame = this.frame; frame; frame = frame.outer) frame.interrupted = true;
    this.#run.control.pause({ kind: "denial", message });
    return new Interrupted();
  }

  async step(
    name: string,
    work: (step: StepContext) => unknown,
    { repeatable = false, request, sharesCommits }: StepOptions & Pick<Frame, "request" | "sharesCommits"> = {},
    subject?: StepSubject,
  ): Promise<unknown> {
    const run = this.#run;
    const outer = this.frame;
    run.control.checkMayBegin(outer);
    if (typeof name !== "string" || name === "") throw run.control.fail("A step needs a name");
    const recorded = run.record.steps.get(name);
    // The steps nested in a finished step are not replayed, but their names still may not be reused.
    if (this.#seen.has(name) || (recorded && recorded.within !== outer?.name))
      throw run.control.fail(`The step name "${name}" is used twice`);
    this.#seen.add(name);
    this.fit?.reached(name);

    if (recorded?.result) {
      if (outer) this.heldByNestedResults = Math.max(this.heldByNestedResults, recorded.result.held);
      await this.#order.turnOf(name);
      return replayResult(this.#takeResult(recorded.result));
    }
    if (recorded && !repeatable && !recorded.redo) throw run.control.fail(unknownOutcome(name));
    this.checkStillAllowed();
    if (!outer && run.control.isDraining) throw this.park({ kind: "handover" });
    const isTool = subject && "tool" in subject;
    const hasEffects = !repeatable || (subject !== undefined && "agent" in subject);
    const frame: Frame = {
      name,
      repeatable,
      outer,
      isTool,
      request,
      sharesCommits,
      interrupted: false,
      returned: false,
    };
    return run.control.track(frame, async () => {
      if (!recorded && this.fit?.isBehind) await this.#checkFit(frame, hasEffects);
      return this.#perform(frame, work, subject);
    });
  }

  /** Stops the run, and throws, if the policy has changed and no longer allows what the task was granted. */
  checkStillAllowed(): void {
    const { policies, record, admission } = this.#run;
    const objections = recheckAfterPolicyChange(policies.current, record, admission);
    if (objections.length > 0) throw this.#stopForPolicy(objections);
  }

  async #perform(frame: Frame, work: (step: StepContext) => unknown, subject?: StepSubject): Promise<unknown> {
    const run = this.#run;
    const { name, repeatable } = frame;
    run.log.addEntry({
      kind: "step",
      name,
      repeatable,
      within: frame.outer?.name,
      request: frame.request,
      progress: run.journal.progressReports,
      at: clock.now(),
    });
    if (!frame.sharesCommits) await run.journal.commit();

    const span = WorkSpan.ofStep(run, run.record, run.log.redaction?.apply(name) ?? name, subject);
    frame.span = span;
    // A call to another agent has a message id in place of the key, which is costly to make.
    const idempotencyKey = subject && "agent" in subject ? "" : `${this.#keyPrefix()}:${encodeURIComponent(name)}`;
    const step = { signal: run.control.signal, idempotencyKey };
    let outcome: { value: unknown } | { error: unknown };
    try {
      outcome = {
        value: await context.with(span.context, () => scopes.run({ ...run.scope, step: frame }, work, step)),
      };
    } catch (error) {
      outcome = { error: run.log.redaction?.scrub(error) ?? error };
      // The step awaited something that stopped the run. That interruption must not be recorded as the step's result.
      if (run.control.isStopping && isInterruption(error)) frame.interrupted = true;
      else if (!frame.interrupted && !isInterruption(error)) span.threw(error);
    }
    frame.span = undefined;
    frame.returned = true;
    span.end(run.control.isOver || frame.interrupted);
    if (run.control.isOver || frame.interrupted) throw new Interrupted();

    const result = "error" in outcome ? recordError(outcome.error) : this.#recordValue(name, outcome.value);
    const { stepBytes } = run.limits;
    const json = JSON.stringify(result);
    // The step awaited outside code that caught the interruption and returned it as a value. Do not record that value.
    if (run.control.isStopping && repeatable && json.includes(interruptionMessage)) throw new Interrupted();
    if (run.log.redaction?.isIn(json))
      throw run.control.fail(
        `The step "${name}" ran, but its result holds an access token; return only the data that you need`,
      );
    const bytes = Buffer.byteLength(json);
    if (bytes > stepBytes)
      throw run.control.fail(`The result of the step "${name}" is past limits.stepBytes (${stepBytes})`);
    run.journal.checkRecordRoom(bytes);
    // Until it is committed, the result is in memory three times: as a value, as text and as bytes.
    run.journal.checkMemory(3 * bytes);
    run.log.addEntry({ kind: "stepped", name, result, at: clock.now() });
    if (run.control.isStopping && !run.control.isGathering) run.journal.lateStep = name;
    if (!frame.sharesCommits) await run.journal.commit();
    return replayResult(result, "error" in outcome ? outcome.error : undefined);
  }

  /**
   * Returns the prefix of the steps' idempotency keys. It is derived from the first message, because a task that was
   * lost in a failover or a restore is created again from that message, and must get the same keys. Format 1 tasks use
   * their id.
   */
  #keyPrefix(): string {
    const { id, opened, owner, skill, firstMessage } = this.#run.record;
    this.#prefix ??=
      opened.format === undefined
        ? (opened.retry?.first ?? id)
        : fingerprint([ownerKey(owner), skill, messageFingerprint(firstMessage)]);
    return this.#prefix;
  }

  #recordValue(name: string, value: unknown): StepResult {
    try {
      return recordValue(value);
    } catch (error) {
      // This is not thrown as the step's own error, because a skill that caught it might do the work again.
      const what =
        error instanceof UnsupportedValue ? `holds ${error.kind}, which cannot be recorded` : "cannot be recorded";
      throw this.#run.control.fail(
        `The step "${name}" ran, but its result ${what}; return only the data that you need`,
        error,
      );
    }
  }

  async #checkFit({ name, outer }: Frame, hasEffects: boolean): Promise<void> {
    const objection = await this.fit?.objectionTo(name, hasEffects);
    this.#run.control.checkMayContinue(outer);
    if (objection) throw this.#run.control.fail(objection);
  }

  /**
   * Hands the task over, so that the gates check it under the new policy. Inside a step that is not repeatable, rejects
   * the task instead.
   */
  #stopForPolicy(checks: readonly Check[]): Interrupted {
    const run = this.#run;
    let { frame } = this;
    while (frame?.repeatable) frame = frame.outer;
    if (!frame) return this.park({ kind: "handover" });
    const facts = {
      ...aboutTask(run.record),
      reason: "the policy no longer allows the task",
      checks,
      policyHash: run.policies.current.hash,
    };
    const refusal = auditRecord("resume", "deny", run.record.owner, context.active(), facts);
    run.log.audit(refusal);
    // The task cannot park here to wait for a proof, so a rule that requires one counts as a denial.
    const denials = checks.map((check): Check => ({ ...check, outcome: "deny" }));
    traced(run, checks[0]?.gate ?? "data", context.active(), { ...refusal, checks: denials });
    return this.deny(denialNotice(refusal.id));
  }
}
