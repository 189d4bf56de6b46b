import type { AttributeType } from "../core/attributes.js";
import type { JsonObject } from "../core/json.js";

/** The facts about an agent that the review tools need. */
export interface AgentSummary {
  readonly name: string;
  readonly description: string;
  readonly version: string;
  readonly provider?: { readonly organization: string; readonly url: string };
  readonly skills: readonly SkillSummary[];
}

export interface SkillSummary {
  readonly id: string;
  readonly name: string;
  readonly description: string;
  readonly hidden: boolean;
  readonly input: "text" | "data";
  /** The input's JSON Schema, if the skill's schema library can produce one. */
  readonly inputSchema?: JsonObject;
  readonly artifactSchemas: Readonly<Record<string, JsonObject | undefined>>;
  readonly attributes?: Readonly<Record<string, AttributeType>>;
  readonly deadlineSeconds?: number;
}
