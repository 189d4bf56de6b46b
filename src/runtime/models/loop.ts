/** One framework's loop: each call of the model or of a tool is a step, and each tool passes gate 3 first. */
import { AsyncResource } from "node:async_hooks";
import type { Target } from "../../core/decision.js";
import { digest } from "../../core/id.js";
import { isDenied } from "../../gates/during-run.js";
import type {
  AskModel,
  GatedTool,
  ModelAnswer,
  ModelLoop,
  ModelRequest,
  ToolCall,
  ToolResult,
  ToolStep,
  Turn,
} from "../../skill/model-loop.js";
import { Interrupted, isInterruption } from "../../skill/scope.js";
import type { StepContext, Task } from "../../skill/task.js";
import { plainTarget } from "../../task/grants.js";
import { budgetRefusal, countApart, estimateTokens, hasBudget } from "../capacity/budgets.js";
import { callTarget } from "../delegation/calls.js";
import { earlierTurns, userTurn } from "./conversation.js";
import { ModelSteps, type RecordedAnswer } from "./model-steps.js";
import type { LoopParts } from "./parts.js";

/** The error that a model is shown in place of a tool's result. It does not say which rule denied the call. */
export function toolDenial(decisionId: string): Error {
  const message = `Permission denied (decision ${decisionId}). The tool did not run.`;
  return Object.assign(new Error(message), { name: "PermissionDenied" });
}

export class Loop implements ModelLoop {
  readonly #parts: LoopParts;
  readonly #task: Task;
  readonly #names: ModelSteps;
  readonly #isShared: boolean;
  readonly #abort = new AbortController();
  /**
   * The async scope in which the loop was opened. A framework's streams may call a tool from inside the model's step,
   * but the tool's step must not count as a part of that one.
   */
  readonly #scope = new AsyncResource("ModelLoop");

  constructor(parts: LoopParts, task: Task, prefix: string, isShared: boolean) {
    this.#parts = parts;
    this.#task = task;
    this.#names = new ModelSteps(parts.run.record, prefix);
    this.#isShared = isShared;
    parts.run.control.signal.addEventListener("abort", () => this.#abort.abort(new Interrupted()), { once: true });
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  async messages(): Promise<Turn[]> {
    const earlier = this.#isShared ? await earlierTurns(this.#parts) : [];
    return [...earlier, await userTurn(this.#parts, this.#parts.run.record, this.#parts.run.admission.input)];
  }

  async offers({ targets, callee }: GatedTool): Promise<boolean> {
    const { policies, record, callees } = this.#parts.run;
    if (callee && !callees?.find(callee.agent)) return false;
    const known = typeof targets !== "function" ? targets : targets.length === 0 ? await fixedTargets(targets) : [];
    const calls = callee ? [callTarget(policies.current, callee)] : [];
    return !isDenied(policies.current, record, [...known.map(plainTarget), ...calls]);
  }

  fail(summary: string, error?: unknown): Error {
    const { control } = this.#parts.run;
    return control.isStopping || this.signal.aborted || isInterruption(error)
      ? new Interrupted()
      : control.fail(summary, error);
  }

  callModel<Response>(request: ModelRequest, ask: AskModel<Response>): Promise<Response> {
    return this.#inScope(() => this.#callModel(request, ask));
  }

  callTool<Extra>(
    call: ToolCall & { readonly signal?: AbortSignal },
    tool: GatedTool,
    use: (step: ToolStep) => Promise<ToolResult<Extra>>,
  ): Promise<ToolResult<Extra>> {
    return this.#inScope(() => this.#callTool(call, tool, use)) as Promise<ToolResult<Extra>>;
  }

  /** Frameworks hand a tool's exception to the model and go on, so an interruption also aborts the loop's signal. */
  async #inScope<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await this.#scope.runInAsyncScope(work);
    } catch (error) {
      if (error instanceof Interrupted) {
        await this.#parts.run.control.gathered;
        this.#abort.abort(error);
      }
      throw error;
    }
  }

  /**
   * Runs `work` with a signal that aborts with the step's, or with the framework's. The framework's signal also aborts
   * when another call parks the task. That is not passed on, because a step that has begun finishes undisturbed.
   */
  async #withSignals<T>(
    step: AbortSignal,
    framework: AbortSignal | undefined,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    if (!framework) return work(step);
    const both = new AbortController();
    const pass = (): void => {
      if (step.aborted) both.abort(step.reason);
      else if (framework.aborted && !this.#parts.run.control.isStopping) both.abort(framework.reason);
    };
    pass();
    for (const signal of [step, framework]) signal.addEventListener("abort", pass);
    try {
      return await work(both.signal);
    } finally {
      for (const signal of [step, framework]) signal.removeEventListener("abort", pass);
    }
  }

  async #callModel<Response>(call: ModelRequest, ask: AskModel<Response>): Promise<Response> {
    const { run, steps } = this.#parts;
    const request = digest(call.lastMessage);
    const name = this.#names.forModel(request);
    const isReplay = run.record.steps.get(name)?.result !== undefined;
    if (!isReplay && hasBudget(run.limits)) await this.#checkBudget();
    let failure: unknown;
    const work = async ({ signal }: StepContext): Promise<RecordedAnswer<Response>> => {
      const answer = await this.#withSignals(signal, call.signal, (both) => this.#ask(call, ask, both)).catch(
        (error) => {
          failure = error;
          throw error;
        },
      );
      this.#count(call.model, answer);
      return { response: answer.response, said: answer.said, shared: this.#isShared };
    };
    try {
      const subject = { provider: call.provider, model: call.model };
      const answer = (await steps.step(name, work, { repeatable: true, request }, subject)) as RecordedAnswer<Response>;
      this.#names.noteAnswer(name, answer.said);
      return answer.response;
    } catch (error) {
      if (error instanceof Interrupted) throw error;
      // A replay passes over a failure that the framework retried, or was about to retry when the server stopped.
      if (isReplay && (this.#names.hasRecorded(request) || this.#wasLastOutcome(name)))
        return this.#callModel(call, ask);
      // The framework needs the provider's own error, to decide whether to retry.
      throw failure ?? error;
    }
  }

  /** A call that is cut short reports no usage. It still counts, or a caller could cancel just before each answer ends. */
  async #ask<Response>(
    call: ModelRequest,
    ask: AskModel<Response>,
    signal: AbortSignal,
  ): Promise<ModelAnswer<Response>> {
    const { run } = this.#parts;
    let characters = 0;
    try {
      return await ask(signal, (piece) => {
        characters += piece.length;
      });
    } catch (error) {
      if (hasBudget(run.limits) && (signal.aborted || characters > 0))
        await countApart(run, run.log, estimateTokens(call.prompt, characters));
      throw error;
    }
  }

  /** Whether the record shows nothing that the skill did after this step, so that it cannot have acted on its outcome. */
  #wasLastOutcome(step: string): boolean {
    const { steps, artifacts, parkedAt } = this.#parts.run.record;
    const endedAt = steps.get(step)?.result?.seq ?? 0;
    const later = [[parkedAt], ...artifacts.writes.values(), Array.from(steps.values(), ({ began }) => began)];
    return later.flat().every((seq) => seq < endedAt);
  }

  async #checkBudget(): Promise<void> {
    const { run, steps } = this.#parts;
    const refusal = await run.journal.read(() => budgetRefusal(run, run.record.owner.tenant, run.log.owner));
    run.control.checkMayBegin(steps.frame);
    if (refusal) throw run.control.fail(refusal.message);
  }

  #count(model: string, { usage, finishReason }: ModelAnswer<unknown>): void {
    const { run, steps } = this.#parts;
    if (finishReason) steps.frame?.span?.aboutAnswer(finishReason);
    // The answer came after the run had ended, so the task's record takes no report.
    if (run.control.isOver && hasBudget(run.limits))
      void countApart(run, run.log, (usage.inputTokens ?? 0) + (usage.outputTokens ?? 0));
    if (usage.inputTokens !== undefined || usage.outputTokens !== undefined)
      this.#parts.usage.report({ model, ...usage });
    else if (hasBudget(run.limits))
      run.telemetry.log.warn(
        { ...run.log.trace.ids, model },
        "A model reported no usage, so no budget counts its call",
      );
  }

  async #callTool(
    call: ToolCall & { readonly signal?: AbortSignal },
    tool: GatedTool,
    use: (step: ToolStep) => Promise<ToolResult>,
  ): Promise<unknown> {
    const { run, steps, permissions } = this.#parts;
    const name = this.#names.forTool(call);
    const subject = { tool: call.name, callId: call.id };
    const repeatable = tool.repeatable === true;
    const work = ({ signal, idempotencyKey }: StepContext): Promise<ToolResult> =>
      this.#withSignals(signal, call.signal, (both) => use({ signal: both, idempotencyKey, task: this.#task }));
    // A refusal is recorded as the step's error. The model has reacted to it, so a replay must not run the tool either.
    const refuse = (error: unknown): Promise<unknown> =>
      steps.step(name, () => Promise.reject(error), { repeatable: true }, subject);

    // A finished call is replayed, and one that was cut off and may not be repeated fails the task. Neither runs.
    const recorded = run.record.steps.get(name);
    if (recorded?.result) return steps.step(name, work, { repeatable }, subject);
    if (recorded?.repeatable === false) return steps.step(name, work, {}, subject);

    let targets: readonly Target[];
    try {
      targets = typeof tool.targets === "function" ? await tool.targets(call.input) : tool.targets;
    } catch (error) {
      if (isInterruption(error)) throw error;
      return refuse(error);
    }
    if (!Array.isArray(targets)) throw this.fail(`The \`targets\` of the tool "${call.name}" did not return a list`);
    const denial = await permissions.attempt(targets, call.input, name, `the tool ${call.name}`);
    return denial === undefined ? steps.step(name, work, { repeatable }, subject) : refuse(toolDenial(denial));
  }
}

/** Calls a `targets` function that takes no parameters. If it needs the arguments after all, nothing is known yet. */
async function fixedTargets(targets: (input?: unknown) => unknown): Promise<readonly Target[]> {
  try {
    const known = await targets();
    return Array.isArray(known) ? known : [];
  } catch {
    return [];
  }
}
