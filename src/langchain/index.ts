/** `a2a-warden/langchain` makes the loop of LangChain's `createAgent` durable and gated: see docs/models.md. */
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { type AgentMiddleware, createMiddleware } from "langchain";
import { type LoopOptions, modelRuntimeOf } from "../skill/model-loop.js";
import type { Task } from "../skill/task.js";
import { type AgentToolOptions, defineAgentTool } from "../tools/agents.js";
import { checkGated, hiddenTools } from "../tools/definition.js";
import { defineMcpTools, type McpServer, type McpToolRule } from "../tools/mcp.js";
import { toMessage } from "./messages.js";
import { durableModel } from "./model.js";
import { callTool, type RuledTool, toLangChainTool } from "./tools.js";

export type { ToolRule, ToolStep } from "../skill/model-loop.js";
export { type RuledTool, stepOf } from "./tools.js";
export type { AgentToolOptions, McpServer, McpToolRule };

export interface AgentSettings {
  /** For `createAgent`. Put it last in the list, so that it sees the model and the arguments that are really used. */
  readonly middleware: AgentMiddleware;
  /** The earlier turns of the context, and then this task's message. */
  readonly messages: BaseMessage[];
  /** Aborts once the run has stopped. */
  readonly signal: AbortSignal;
}

/**
 * Returns the middleware that makes one agent's loop a part of the task. After a wait or a crash the loop is replayed
 * from the record, so no finished call of the model or of a tool is made again. Each tool must have `targets`.
 *
 * @example
 * ```ts
 * const { middleware, messages, signal } = await forTask(task);
 * const agent = createAgent({ model, tools, middleware: [middleware] });
 * await task.artifact("answer", textStream(await agent.stream({ messages }, { signal, streamMode: "messages" })));
 * ```
 */
export async function forTask(task: Task, { conversation }: LoopOptions = {}): Promise<AgentSettings> {
  const loop = modelRuntimeOf(task).openLoop({ conversation });
  const middleware = createMiddleware({
    name: "a2a-warden",
    async wrapModelCall(request, handler) {
      const names = request.tools.map((tool) => String(tool.name ?? (tool as { type?: unknown }).type));
      const rules = request.tools.map((tool, index) => {
        const name = names[index] as string;
        if (!("invoke" in tool))
          throw loop.fail(`The tool "${name}" runs at the model's provider, where the policy cannot judge its calls`);
        return [name, checkGated(loop, name, tool)] as const;
      });
      const hidden = await hiddenTools(loop, new Map(rules));
      const tools = request.tools.filter((_tool, index) => !hidden.has(names[index] as string));
      const model = (await durableModel(loop, request.model, tools)) as typeof request.model;
      return handler({ ...request, model, tools });
    },
    wrapToolCall: (request, handler) => callTool(loop, request, handler),
  });
  return { middleware, messages: (await loop.messages()).map(toMessage), signal: loop.signal };
}

/**
 * Returns the model's words from an agent's stream with `streamMode: "messages"`, for `task.artifact`.
 *
 * @example
 * ```ts
 * await task.artifact("answer", textStream(await agent.stream({ messages }, { streamMode: "messages" })));
 * ```
 */
export async function* textStream(stream: AsyncIterable<readonly [BaseMessage, unknown]>): AsyncGenerator<string> {
  for await (const [message] of stream) if (AIMessage.isInstance(message) && message.text !== "") yield message.text;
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
export async function mcpTools(
  task: Task,
  server: McpServer,
  rules: Readonly<Record<string, McpToolRule>>,
): Promise<RuledTool[]> {
  return (await defineMcpTools(task, server, rules)).map(([name, tool]) => toLangChainTool(name, tool));
}

/**
 * Returns a tool that calls a skill of an agent in the registry, as `task.call` does. Its name is by default the
 * agent's and the skill's, joined by `_`.
 *
 * @example
 * ```ts
 * const tools = [await agentTool(task, { agent: "legal", skill: "review-draft" })];
 * ```
 */
export async function agentTool(
  task: Task,
  options: AgentToolOptions & { readonly name?: string },
): Promise<RuledTool> {
  const { name = `${options.agent}_${options.skill}`.replace(/[^\w-]/g, "_") } = options;
  return toLangChainTool(name, await defineAgentTool(task, options));
}
