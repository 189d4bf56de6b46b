/**
 * What the runtime offers to the adapters of agent frameworks. An adapter only translates: the runtime names the steps,
 * asks the gates, counts the tokens and keeps the conversation.
 */
import type { Target } from "../core/decision.js";
import type { JsonObject } from "../core/json.js";
import type { TokenCounts } from "../protocol/usage.js";
import type { Attachment, StepContext, Task } from "./task.js";

/**
 * What a tool declares beside its framework's own fields.
 *
 * @example
 * ```ts
 * const rule: ToolRule<{ item: string }> = {
 *   targets: ({ item }) => [{ resource: `orders/${item}`, action: "place", classification: "internal" }],
 * };
 * ```
 */
// biome-ignore lint/suspicious/noExplicitAny: a rule that names no input type has to fit any tool
export interface ToolRule<Input = any> {
  /**
   * The data that a call with these arguments would access. If it is a list, or a function without parameters, the
   * tool is not offered to the model of a caller who is denied it.
   */
  readonly targets: readonly Target[] | ((input: Input) => readonly Target[] | Promise<readonly Target[]>);
  /**
   * Whether a call may run again after a crash interrupted it. If it may not, such a crash fails the task.
   * @defaultValue false
   */
  readonly repeatable?: boolean;
}

/** A skill of an agent in the registry. */
export interface AgentSkill {
  readonly agent: string;
  readonly skill: string;
}

export interface GatedTool extends ToolRule {
  /** Set if the tool calls another agent. */
  readonly callee?: AgentSkill;
}

/** The step in which a tool runs. */
export interface ToolStep extends StepContext {
  readonly task: Task;
}

export interface ToolCall {
  readonly id: string;
  readonly name: string;
  readonly input: unknown;
}

/** One answer of a model, in the form that later turns are shown. */
export interface Said {
  readonly text: string;
  readonly calls: readonly ToolCall[];
}

/** A tool's result. `output` is what later turns are shown, and `extra` is whatever else the adapter must replay. */
export interface ToolResult<Extra = unknown> {
  readonly output: unknown;
  readonly isError?: boolean;
  readonly extra?: Extra;
}

/** A message of a conversation, in no framework's format. */
export type Turn =
  | { readonly role: "user"; readonly text: string; readonly files: readonly Attachment[] }
  | ({ readonly role: "assistant" } & Said)
  | { readonly role: "tool"; readonly call: ToolCall; readonly output: unknown; readonly isError: boolean };

export interface ModelRequest {
  readonly provider: string;
  readonly model: string;
  /** The prompt's last message, as text. It tells apart the calls of branches that share one loop. */
  readonly lastMessage: string;
  /** The prompt's messages. They are only measured, for a call that is cut short. */
  readonly prompt: readonly { readonly content: unknown }[];
  /** The framework's own signal, such as that of a time-out. */
  readonly signal?: AbortSignal;
}

export interface ModelAnswer<Response> {
  /** What the adapter needs to give the same answer again. */
  readonly response: Response;
  readonly said: Said;
  readonly usage: Partial<TokenCounts>;
  readonly finishReason?: string;
}

/** Calls the model. It passes each piece of a streamed answer to `heard`, so that a call that is cut short can be counted. */
export type AskModel<Response> = (
  signal: AbortSignal,
  heard: (piece: string) => void,
) => Promise<ModelAnswer<Response>>;

export interface LoopOptions {
  /**
   * Whether the loop is part of the context's conversation. Set it to false for a helper, such as a classifier: it is
   * then not shown the earlier turns, and later turns are not shown its calls.
   * @defaultValue true, except inside a tool
   */
  readonly conversation?: boolean;
}

/** One framework's loop in one run of a task. */
export interface ModelLoop {
  /** Aborts once the loop can do nothing more, because its run has stopped. */
  readonly signal: AbortSignal;
  /** The earlier turns of the context, and then the task's own message. */
  messages(): Promise<Turn[]>;
  /** False if the caller is denied the tool whatever its arguments. It grants nothing and is not audited. */
  offers(tool: GatedTool): Promise<boolean>;
  /** Runs `ask` as a repeatable step, or replays its answer. */
  callModel<Response>(request: ModelRequest, ask: AskModel<Response>): Promise<Response>;
  /** Passes gate 3 and runs `use` as a step, or replays its result. A denial is thrown as the tool's error. */
  callTool<Extra>(
    call: ToolCall & { readonly signal?: AbortSignal },
    tool: GatedTool,
    use: (step: ToolStep) => Promise<ToolResult<Extra>>,
  ): Promise<ToolResult<Extra>>;
  /** Fails the task with an error that the framework would swallow, unless the run has stopped already. */
  fail(summary: string, error?: unknown): Error;
}

export interface SkillDescription {
  readonly description?: string;
  readonly inputSchema?: JsonObject;
}

export interface ModelRuntime {
  openLoop(options: LoopOptions): ModelLoop;
  /** Reads what an agent's card says of a skill. It is empty if the card cannot be read, or the caller is denied. */
  describe(callee: AgentSkill): Promise<SkillDescription>;
  /** Calls an agent from inside a tool. A denial is thrown as an error, and does not reject the task. */
  callAgent(callee: AgentSkill, input: unknown): Promise<unknown>;
}

/** The key is registered, because an agent may have loaded another copy of this package than the server has. */
export const modelRuntimeKey: unique symbol = Symbol.for("a2a-warden.models");

export function modelRuntimeOf(task: Task): ModelRuntime {
  const open = (task as { [modelRuntimeKey]?: (task: Task) => ModelRuntime } | undefined)?.[modelRuntimeKey];
  if (!open) throw new TypeError("This takes the task that a skill's `run` receives; a `reply` cannot record steps");
  return open(task);
}
