/** The spans of a run: the skill, its steps, and its calls to models, tools and other agents. */
import { type Attributes, type Context, context, type Span, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import type { ModelUsage, TokenCounts } from "../protocol/usage.js";
import { attribute, other, short } from "./names.js";
import type { Reporter } from "./reporter.js";
import type { TracedTask } from "./task-trace.js";

/** What a step calls: another agent, a language model or a model's tool. */
export type StepSubject =
  | { readonly agent: string; readonly skill: string }
  | { readonly provider: string; readonly model: string }
  | { readonly tool: string; readonly callId: string };

/** A model writes the id of a tool call, so a value that does not look like a name is left out: it could be content. */
const asName = (text: string): string => (/^[\w.:/@+-]{1,100}$/.test(text) ? text : other);

function describeCall(subject: StepSubject): { name: string; kind: SpanKind; facts: Attributes } {
  if ("agent" in subject) {
    const facts = {
      [attribute.operation]: "invoke_agent",
      [attribute.agentName]: subject.agent,
      [attribute.skill]: short(String(subject.skill)),
    };
    return { name: `invoke_agent ${subject.agent}`, kind: SpanKind.CLIENT, facts };
  }
  if ("model" in subject) {
    const model = asName(subject.model);
    const facts = {
      [attribute.operation]: "chat",
      [attribute.provider]: asName(subject.provider),
      [attribute.model]: model,
    };
    return { name: `chat ${model}`, kind: SpanKind.CLIENT, facts };
  }
  const tool = asName(subject.tool);
  const facts = {
    [attribute.operation]: "execute_tool",
    [attribute.toolName]: tool,
    [attribute.toolCallId]: asName(subject.callId),
    [attribute.toolType]: "function",
  };
  return { name: `execute_tool ${tool}`, kind: SpanKind.INTERNAL, facts };
}

export class WorkSpan {
  readonly context: Context;
  readonly #reporter: Reporter;
  readonly #span: Span;
  #inputTokens = 0;
  #outputTokens = 0;
  #model: string | undefined;

  private constructor(reporter: Reporter, name: string, kind: SpanKind, facts: Attributes, parent: Context) {
    this.#reporter = reporter;
    this.#span = reporter.telemetry.tracer.startSpan(name, { kind }, parent).setAttributes(facts);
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
  static ofStep(reporter: Reporter, { id, contextId }: TracedTask, name: string, subject?: StepSubject): WorkSpan {
    const facts = { [attribute.step]: short(name), [attribute.taskId]: id };
    // Step names often end in an id. Only the leading words are used, to keep the number of distinct span names low.
    const stem = /^[a-z]+(?:[_-][a-z]+)*(?![a-z\d])/i.exec(name.slice(0, 40))?.[0];
    if (!subject)
      return new WorkSpan(reporter, stem ? `step ${stem}` : "step", SpanKind.INTERNAL, facts, context.active());
    const call = describeCall(subject);
    const all = { ...facts, ...call.facts, [attribute.contextId]: contextId };
    return new WorkSpan(reporter, call.name, call.kind, all, context.active());
  }

  /** A span names one model, so the tokens of any other model go on a span of their own below it. */
  count(used: ModelUsage): void {
    const { inputTokens, outputTokens, model } = used;
    this.#model ??= model;
    if (this.#model !== model) {
      const own = new WorkSpan(this.#reporter, `usage ${model}`, SpanKind.INTERNAL, {}, this.context);
      own.count(used);
      own.end(false);
      return;
    }
    this.#span.setAttribute(attribute.model, model);
    this.#inputTokens += inputTokens;
    this.#outputTokens += outputTokens;
    this.#span.setAttribute(attribute.inputTokens, this.#inputTokens);
    this.#span.setAttribute(attribute.outputTokens, this.#outputTokens);
  }

  /** The callee's own spans count these tokens, so here they have other names, and a sum does not count them twice. */
  countForCallee({ inputTokens, outputTokens }: TokenCounts): void {
    this.#inputTokens += inputTokens;
    this.#outputTokens += outputTokens;
    this.#span.setAttribute(attribute.calleeInputTokens, this.#inputTokens);
    this.#span.setAttribute(attribute.calleeOutputTokens, this.#outputTokens);
  }

  aboutAnswer(finishReason: string): void {
    this.#span.setAttribute(attribute.finishReasons, [asName(finishReason)]);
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
