/** Tools that this package builds, in no framework's format. Each adapter turns them into its framework's own. */
import type { JsonObject } from "../core/json.js";
import type { GatedTool, ModelLoop, ToolStep } from "../skill/model-loop.js";

export interface ToolDefinition extends GatedTool {
  readonly description: string;
  readonly inputSchema: JsonObject;
  run(input: Record<string, unknown>, step: ToolStep): Promise<unknown>;
}

/** Fails the task unless the tool says what data it accesses. Without that, the policy could not judge its calls. */
export function checkGated(loop: ModelLoop, name: string, tool: unknown): GatedTool {
  const { targets } = Object(tool) as Partial<GatedTool>;
  if (typeof targets === "function" || Array.isArray(targets)) return tool as GatedTool;
  throw loop.fail(`The tool "${name}" has no \`targets\`, so the policy cannot judge its calls`);
}

/** Returns the names of the tools that the model must not be told of, because the caller could never use them. */
export async function hiddenTools(loop: ModelLoop, tools: ReadonlyMap<string, GatedTool>): Promise<Set<string>> {
  const hidden = new Set<string>();
  for (const [name, tool] of tools) if (!(await loop.offers(tool))) hidden.add(name);
  return hidden;
}
