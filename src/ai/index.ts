/** `a2a-warden/ai` makes a tool loop of the AI SDK, version 6 or 7, durable and gated: see docs/models.md. */
import { gateway, type LanguageModel, type ModelMessage } from "ai";
import { type LoopOptions, modelRuntimeOf } from "../skill/model-loop.js";
import type { Task } from "../skill/task.js";
import { type AgentToolOptions, defineAgentTool } from "../tools/agents.js";
import { defineMcpTools, type McpServer, type McpToolRule } from "../tools/mcp.js";
import { toMessages } from "./messages.js";
import { durableModel, type SdkModel } from "./model.js";
import { gatedTool, type RuledTool, toSdkTool } from "./tools.js";

export type { ToolRule, ToolStep } from "../skill/model-loop.js";
export { type RuledTool, stepOf } from "./tools.js";
export type { AgentToolOptions, McpServer, McpToolRule };

export interface ForTaskOptions<Tools> extends LoopOptions {
  readonly model: LanguageModel;
  /** Each tool must have `targets`. */
  readonly tools?: Tools;
}

/** Settings for `streamText` and `generateText`. */
export interface LoopSettings<Tools> {
  /** The model, with each call as a repeatable step. */
  readonly model: Exclude<LanguageModel, string>;
  /** The tools, with each call behind gate 3 and as a step. */
  readonly tools: Tools;
  /** The earlier turns of the context, and then this task's message. */
  readonly messages: ModelMessage[];
  readonly abortSignal: AbortSignal;
  /** Fails the task. Without it `streamText` would end its text early, and the task would complete with half an answer. */
  readonly onError: (event: { readonly error: unknown }) => void;
  /** Fails the task if `streamText` is cut short, as by its `timeout`, for the same reason. */
  readonly onAbort: () => void;
}

/**
 * Returns the settings that make one loop of `streamText` or `generateText` a part of the task. After a wait or a crash
 * the loop is replayed from the record, so no finished call of the model or of a tool is made again.
 *
 * @throws An interruption that fails the task, if a tool has no `targets` or cannot be gated.
 * @example
 * ```ts
 * const result = streamText({ ...(await forTask(task, { model, tools })), stopWhen: stepCountIs(10) });
 * await task.artifact("answer", result.textStream);
 * ```
 */
export async function forTask<Tools extends Record<string, RuledTool> = Record<never, RuledTool>>(
  task: Task,
  { model, tools, conversation }: ForTaskOptions<Tools>,
): Promise<LoopSettings<Tools>> {
  const loop = modelRuntimeOf(task).openLoop({ conversation });
  const gated = new Map(Object.entries(tools ?? {}).map(([name, tool]) => [name, gatedTool(loop, name, tool)]));
  const resolved =
    typeof model === "string" ? (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(model) : model;
  return {
    model: durableModel(loop, resolved as unknown as SdkModel, gated) as unknown as LoopSettings<Tools>["model"],
    // With a prototype, the SDK would take a call of `constructor` for a tool that ends the loop.
    tools: Object.setPrototypeOf(Object.fromEntries(gated), null) as Tools,
    messages: await toMessages(await loop.messages(), tools ?? {}),
    abortSignal: loop.signal,
    onError: ({ error }) => void loop.fail("The call of the language model failed", error),
    onAbort: () => void loop.fail("The language model's loop was aborted before its answer was complete"),
  };
}

/**
 * Returns those tools of an MCP server that `rules` names. The server's other tools are never shown to the model.
 *
 * @param server - The URL of a Streamable HTTP server, or a connected client of `@modelcontextprotocol/sdk`.
 * @throws If the server cannot be reached, or lacks one of the tools.
 * @example
 * ```ts
 * const tools = await mcpTools(task, "http://127.0.0.1:3900/", {
 *   refund: { targets: ({ order }) => [{ resource: `orders/${order}`, action: "refund", classification: "internal" }] },
 * });
 * ```
 */
export async function mcpTools<Name extends string>(
  task: Task,
  server: McpServer,
  rules: Readonly<Record<Name, McpToolRule>>,
): Promise<Record<Name, RuledTool>> {
  const defined = await defineMcpTools(task, server, rules);
  return Object.fromEntries(defined.map(([name, tool]) => [name, toSdkTool(tool)])) as Record<Name, RuledTool>;
}

/**
 * Returns a tool that calls a skill of an agent in the registry, as `task.call` does.
 *
 * @example
 * ```ts
 * const tools = { review: await agentTool(task, { agent: "legal", skill: "review-draft" }) };
 * ```
 */
export async function agentTool(task: Task, options: AgentToolOptions): Promise<RuledTool> {
  return toSdkTool(await defineAgentTool(task, options));
}
