/** Puts the AI SDK's tools behind gate 3 and into steps. */
import { asSchema, jsonSchema, type Tool } from "ai";
import type { GatedTool, ModelLoop, ToolRule, ToolStep } from "../skill/model-loop.js";
import { checkedArguments } from "../tools/arguments.js";
import { checkGated, type ToolDefinition } from "../tools/definition.js";

type Execute = NonNullable<Tool["execute"]>;

/** A tool of the AI SDK, with the rule that the policy needs. */
export type RuledTool = Tool & ToolRule;

/**
 * Returns the step that a tool runs in. Pass it the second argument of the tool's `execute`.
 *
 * @throws If the tool was not called through {@link forTask}.
 * @example
 * ```ts
 * const order = tool({
 *   inputSchema: z.object({ item: z.string() }),
 *   execute: ({ item }, options) => placeOrder(item, stepOf(options).idempotencyKey),
 * });
 * ```
 */
export function stepOf(options: { readonly toolCallId: string }): ToolStep {
  const { task, signal, idempotencyKey } = options as Partial<ToolStep>;
  if (!task || !signal || !idempotencyKey) throw new TypeError("The tool was not called through forTask");
  return { task, signal, idempotencyKey };
}

/** A tool may yield preliminary results. The model is shown only the last, so only that one is recorded. */
async function finalOutput(output: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(output))) return output;
  let last: unknown;
  for await (const each of output as AsyncIterable<unknown>) last = each;
  return last;
}

export function gatedTool(loop: ModelLoop, name: string, tool: RuledTool): RuledTool {
  const rule: GatedTool = checkGated(loop, name, tool);
  if (tool.needsApproval)
    throw loop.fail(`The tool "${name}" has \`needsApproval\`; ask for the approval in the policy instead`);
  const { execute } = tool;
  if (!execute && tool.type === "provider")
    throw loop.fail(`The tool "${name}" runs at the model's provider, where the policy cannot judge its calls`);
  // The SDK ends the loop at a tool that has no `execute`, and leaves the call to the skill.
  if (!execute) {
    if (Array.isArray(rule.targets) && rule.targets.length === 0) return tool;
    throw loop.fail(
      `The tool "${name}" has no \`execute\`, so no gate would judge its calls; its \`targets\` must be []`,
    );
  }
  const schema = asSchema(tool.inputSchema);
  const gated: Execute = async (given, options) => {
    // The SDK does not check the arguments of a tool that has only a JSON Schema.
    const input = schema.validate ? given : checkedArguments(await schema.jsonSchema, given);
    const call = { id: options.toolCallId, name, input, signal: options.abortSignal };
    const { output } = await loop.callTool(call, rule, async (step) => ({
      output: await finalOutput(execute.call(tool, input, { ...options, ...step, abortSignal: step.signal })),
    }));
    return output;
  };
  return { ...tool, execute: gated } as RuledTool;
}

export function toSdkTool({ inputSchema, run, ...rest }: ToolDefinition): RuledTool {
  const execute: Execute = (input, options) => run(input, stepOf(options));
  return { ...rest, inputSchema: jsonSchema(inputSchema), execute };
}
