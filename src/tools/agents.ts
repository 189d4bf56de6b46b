/** An agent in the registry as a tool. */
import type { JsonObject } from "../core/json.js";
import { type AgentSkill, modelRuntimeOf } from "../skill/model-loop.js";
import { asModelText } from "../skill/model-text.js";
import type { Task } from "../skill/task.js";
import type { ToolDefinition } from "./definition.js";

export interface AgentToolOptions extends AgentSkill {
  /** @defaultValue the skill's description in the agent's card */
  readonly description?: string;
  /**
   * The JSON Schema of the skill's input.
   * @defaultValue the schema in the agent's card, or else text
   */
  readonly inputSchema?: JsonObject;
}

export async function defineAgentTool(task: Task, options: AgentToolOptions): Promise<ToolDefinition> {
  const callee = { agent: options.agent, skill: options.skill };
  const runtime = modelRuntimeOf(task);
  const card = options.description && options.inputSchema ? {} : await runtime.describe(callee);
  const schema = options.inputSchema ?? card.inputSchema ?? { type: "string" };
  // A tool's arguments are always an object, so any other input is given as one field.
  const isObject = schema.type === "object";
  return {
    description: options.description ?? card.description ?? `Asks the agent ${callee.agent} to ${callee.skill}.`,
    inputSchema: isObject ? schema : { type: "object", properties: { message: schema }, required: ["message"] },
    // The call passes gate 3 by itself, and records each message before it is sent.
    targets: [],
    repeatable: true,
    callee,
    async run(input, step): Promise<string> {
      return asModelText(await modelRuntimeOf(step.task).callAgent(callee, isObject ? input : input.message));
    },
  };
}
