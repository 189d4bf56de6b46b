/** The spans of a run: the skill, its steps, and its calls to other agents. */
import { type Attributes, type Context, context, type Span, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import type { TokenCounts } from "../protocol/usage.js";
import { attribute, other, short } from "./names.js";
import type { Reporter } from "./reporter.js";
import type { TracedTask } from "./task-trace.js";

/** The agent that a step calls. */
export interface Callee {
  readonly agent: string;
  readonly skill: string;
}

export class WorkSpan {
  readonly context: Context;
  readonly #span: Span;
  #inputTokens = 0;
  #outputTokens = 0;
  #model: string | undefined;

  private constructor({ telemetry }: Reporter, name: string, kind: SpanKind, facts: Attributes, parent: Context) {
    this.#span = telemetry.tracer.startSpan(name, { kind }, parent).setAttributes(facts);
    this.context = trace.setSpan(parent, this.#span);
  }

  static ofSkill(reporter: Reporter, { id, contextId, skill }: TracedTask, parent: Context): WorkSpan {
    const { name } = reporter.agent;
    const facts = {
      [attribute.operation]: "invoke_agent",
      [attribute.agentName]: name,
      [attribute.skill]: skill,
      [attribute.taskId]: id,
      [attribute.contextId]: contextId,
    };
    return new WorkSpan(reporter, `invoke_agent ${name}`, SpanKind.INTERNAL, facts, parent);
  }

  /** Starts a step's span as a child of the active span, which may be one that the skill started. */
  static ofStep(reporter: Reporter, { id, contextId }: TracedTask, name: string, callee?: Callee): WorkSpan {
    const facts = { [attribute.step]: short(name), [attribute.taskId]: id };
    // Step names often end in an id. Only the leading words are used, to keep the number of distinct span names low.
    const stem = /^[a-z]+(?:[_-][a-z]+)*(?![a-z\d])/i.exec(name.slice(0, 40))?.[0];
    if (!callee)
      return new WorkSpan(reporter, stem ? `step ${stem}` : "step", SpanKind.INTERNAL, facts, context.active());
    const call = {
      ...facts,
      [attribute.operation]: "invoke_agent",
      [attribute.agentName]: callee.agent,
      [attribute.skill]: short(String(callee.skill)),
      [attribute.contextId]: contextId,
    };
    return new WorkSpan(reporter, `invoke_agent ${callee.agent}`, SpanKind.CLIENT, call, context.active());
  }

  count({ inputTokens, outputTokens, model }: TokenCounts & { readonly model?: string }): void {
    if (model) {
      this.#model = (this.#model ?? model) === model ? model : other;
      this.#span.setAttribute(attribute.model, this.#model);
    }
    this.#inputTokens += inputTokens;
    this.#outputTokens += outputTokens;
    this.#span.setAttribute(attribute.inputTokens, this.#inputTokens);
    this.#span.setAttribute(attribute.outputTokens, this.#outputTokens);
  }

  aboutCallee(taskId: string | undefined, state: TaskState | undefined): void {
    this.#span.setAttributes({
      [attribute.calleeTaskId]: taskId && short(taskId),
      [attribute.taskState]: state,
    });
  }

  /** Records only the error's name, because its message may contain task content. */
  threw(error: unknown): void {
    const type = error instanceof Error && /^\w{1,60}$/.test(error.name) ? error.name : other;
    this.#span.setAttribute(attribute.errorType, type).setStatus({ code: SpanStatusCode.ERROR });
  }

  /**
   * `interrupted` means that the work stopped early, because of a wait, a cancellation or a handover to another
   * replica.
   */
  end(interrupted: boolean): void {
    if (interrupted) this.#span.setAttribute(attribute.interrupted, true);
    this.#span.end();
  }
}
