import { z } from "zod";
import type { JsonObject } from "../core/json.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";
import { conventionsUri } from "../protocol/conventions.js";
import { callable, checkShape } from "./shape.js";
import type { Skill } from "./skill.js";

/** An A2A extension that the agent declares on its card. */
export interface Extension {
  readonly uri: string;
  readonly description?: string;
  /**
   * If true, the server refuses a call that does not ask for this extension.
   * @defaultValue false
   */
  readonly required?: boolean;
  readonly params?: JsonObject;
}

/** An agent: its skills, and the facts that its card shows. Create one with {@link defineAgent}. */
export interface Agent {
  readonly name: string;
  readonly description: string;
  /** Raise it with every release. The server uses it to notice that a skill has changed while tasks were parked. */
  readonly version: string;
  readonly skills: readonly Skill[];
  /** The team that owns the agent. */
  readonly provider?: { readonly organization: string; readonly url: string };
  readonly documentationUrl?: string;
  readonly iconUrl?: string;
  readonly extensions?: readonly Extension[];
  /**
   * The id of the skill for a message that names none, and for which `route` returns none. Most agent frameworks cannot
   * name a skill.
   * @defaultValue the only skill, if the agent has just one and no `route`
   */
  readonly defaultSkill?: string;
  /**
   * Returns the id of the skill for a message that names no skill. It runs before the skill gate (gate 2) has allowed
   * the call, so it must have no side effects.
   */
  readonly route?: (message: Message) => string | undefined | Promise<string | undefined>;
}

const text = z.string().min(1);

const shape = z
  .strictObject({
    name: text,
    description: text,
    version: text,
    skills: z
      .array(
        z.custom<Skill>((value) => "artifactSchemas" in Object(value), {
          error: "must come from defineSkill",
          abort: true,
        }),
      )
      .min(1)
      .superRefine((skills, context) => {
        const duplicate = skills.find(({ id }, index) => skills.findIndex((other) => other.id === id) !== index);
        if (duplicate) context.addIssue(`two skills have the id "${duplicate.id}"`);
      }),
    provider: z.strictObject({ organization: text, url: z.url() }).optional(),
    documentationUrl: z.url().optional(),
    iconUrl: z.url().optional(),
    extensions: z
      .array(
        z.strictObject({
          uri: z.string().regex(/^[a-z][a-z\d+.-]*:[!-+\--~]+$/i, "must be a URI without commas"),
          description: text.optional(),
          required: z.boolean().optional(),
          params: z.record(z.string(), z.json()).optional(),
        }),
      )
      .superRefine((extensions, context) => {
        const uris = [conventionsUri, ...extensions.map(({ uri }) => uri)];
        const duplicate = uris.find((uri, index) => uris.indexOf(uri) !== index);
        if (duplicate) context.addIssue(`${duplicate} is on the card already`);
      })
      .optional(),
    defaultSkill: text.optional(),
    route: callable().optional(),
  })
  .refine(({ skills, defaultSkill }) => defaultSkill === undefined || skills.some(({ id }) => id === defaultSkill), {
    path: ["defaultSkill"],
    error: "is not the id of one of the skills",
  });

/**
 * Checks an agent's definition and returns it. Make the result the default export of the file that `agent` names in
 * `warden.yaml`.
 *
 * @throws TypeError if the definition is invalid, for example if it has no skills or two skills have the same id.
 * @example
 * ```ts
 * export default defineAgent({
 *   name: "Legal",
 *   description: "Reviews contracts.",
 *   version: "1.0.0",
 *   skills: [reviewContract],
 * });
 * ```
 */
export function defineAgent(agent: Agent): Agent {
  checkShape("The agent", shape, agent);
  return agent;
}
