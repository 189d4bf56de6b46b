/** Puts LangChain's tools behind gate 3 and into steps. */
import { isDeepStrictEqual } from "node:util";
import { ToolMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { tool as defineTool, type StructuredToolInterface } from "@langchain/core/tools";
import { interopParseAsync, isInteropZodSchema } from "@langchain/core/utils/types";
import type { ToolCallHandler, ToolCallRequest } from "langchain";
import { messageOf } from "../core/errors.js";
import type { GatedTool, ModelLoop, ToolResult, ToolRule, ToolStep } from "../skill/model-loop.js";
import { checkedArguments } from "../tools/arguments.js";
import { checkGated, type ToolDefinition } from "../tools/definition.js";
import { invalidJson } from "./calls.js";

/** A tool of LangChain, with the rule that the policy needs. */
export type RuledTool = StructuredToolInterface & ToolRule;

type MessageFields = Pick<ToolMessage, "artifact" | "metadata"> & { readonly content?: ToolMessage["content"] };

/**
 * Returns the step that a tool runs in. Pass it the second argument of the tool's function.
 *
 * @throws If the tool was not called through {@link forTask}.
 * @example
 * ```ts
 * const order = tool(({ item }, config) => placeOrder(item, stepOf(config).idempotencyKey), { name: "order", schema });
 * ```
 */
export function stepOf(config: Pick<RunnableConfig, "configurable">): ToolStep {
  // The step is behind a function, because LangChain copies what it finds in `configurable` into its traces.
  const step = config.configurable?.wardenStep as (() => ToolStep) | undefined;
  if (!step) throw new TypeError("The tool was not called through forTask");
  return step();
}

export function toLangChainTool(name: string, definition: ToolDefinition): RuledTool {
  const { description, inputSchema: schema, run, ...rule } = definition;
  const use = (input: unknown, config: RunnableConfig): Promise<unknown> => run(Object(input), stepOf(config));
  return Object.assign(defineTool(use, { name, description, schema: schema as never }), rule) as RuledTool;
}

/** A tool applies its schema once more, and a default may then differ. This one runs on the value that was `judged`. */
function runningOn(tool: StructuredToolInterface, judged: unknown): StructuredToolInterface {
  const own = tool as unknown as { _call(...given: unknown[]): unknown };
  const call = (_parsed: unknown, ...rest: unknown[]): unknown => own._call(judged, ...rest);
  return new Proxy(tool, { get: (target, key) => (key === "_call" ? call : Reflect.get(target, key)) });
}

/** Returns the tool with the step's signal and idempotency key added to each of its calls. */
function inStep(tool: StructuredToolInterface, step: ToolStep): StructuredToolInterface {
  const invoke = (input: unknown, config: RunnableConfig = {}): unknown =>
    tool.invoke(input, {
      ...config,
      signal: step.signal,
      configurable: { ...config.configurable, wardenStep: () => step },
    });
  return new Proxy(tool, { get: (target, key) => (key === "invoke" ? invoke : Reflect.get(target, key)) });
}

/** LangChain takes arguments of this form for a call, and runs the tool on their `args`, which the gate has not judged. */
const looksLikeCall = (args: unknown): boolean => Object(args).type === "tool_call";

export async function callTool(
  loop: ModelLoop,
  request: ToolCallRequest,
  handler: ToolCallHandler,
): Promise<ToolMessage> {
  const { id = "", name, args } = request.toolCall;
  const about = { tool_call_id: id, name };
  const tool = request.tool as StructuredToolInterface | undefined;
  if (!tool) return new ToolMessage({ ...about, status: "error", content: `There is no tool "${name}".` });
  const rule: GatedTool = checkGated(loop, name, tool);

  const use = async (input: unknown, step: ToolStep): Promise<ToolResult<MessageFields>> => {
    const isZod = isInteropZodSchema(tool.schema);
    const judged = isZod && !isDeepStrictEqual(input, args) ? runningOn(tool, input) : tool;
    const toolCall = isZod ? request.toolCall : { ...request.toolCall, args: Object(input) };
    const result = await handler({ ...request, toolCall, tool: inStep(judged, step) });
    if (!ToolMessage.isInstance(result))
      throw loop.fail(`The tool "${name}" returned a Command, which cannot be recorded; return its result instead`);
    const { content, artifact, metadata } = result;
    const extra = { content: typeof content === "string" ? undefined : content, artifact, metadata };
    return { output: result.text, isError: result.status === "error", extra };
  };
  try {
    if (invalidJson in Object(args)) throw new TypeError("The arguments are not valid JSON, so the tool did not run.");
    // The gate and the approver get the value that the tool will get, with the schema's defaults and transforms.
    const input = isInteropZodSchema(tool.schema)
      ? await interopParseAsync(tool.schema, args)
      : checkedArguments(tool.schema, args);
    if ([args, input].some(looksLikeCall)) throw new TypeError('The arguments must not have the type "tool_call"');
    const { output, isError, extra } = await loop.callTool(
      { id, name, input, signal: request.runtime.signal },
      rule,
      (step) => use(input, step),
    );
    const content = extra?.content ?? String(output);
    return new ToolMessage({ ...extra, ...about, content, status: isError ? "error" : "success" });
  } catch (error) {
    // An exception from middleware ends the agent's loop. Any other error is for the model to read.
    if (loop.signal.aborted) throw error;
    return new ToolMessage({ ...about, status: "error", content: messageOf(error) });
  }
}
