import { z } from "zod";
import type { JsonObject } from "../core/json.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";
import { conventionsUri } from "../protocol/conventions.js";
import { callable, checkShape } from "./shape.js";
import type { Skill } from "./skill.js";

export interface Extension {
  readonly uri: string;
  readonly description?: string;
  /** A call that does not ask for it is refused. */
  readonly required?: boolean;
  readonly params?: JsonObject;
}

export interface Agent {
  readonly name: string;
  readonly description: string;
  readonly version: string;
  readonly skills: readonly Skill[];
  /** The team that owns it. */
  readonly provider?: { readonly organization: string; readonly url: string };
  readonly documentationUrl?: string;
  readonly iconUrl?: string;
  readonly extensions?: readonly Extension[];
  /** Picks the id of the skill for a message that names none. It runs before gate 2, so it must have no effects. */
  readonly route?: (message: Message) => string | undefined | Promise<string | undefined>;
}

const text = z.string().min(1);

const shape = z.strictObject({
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
      const twice = skills.find(({ id }, index) => skills.findIndex((other) => other.id === id) !== index);
      if (twice) context.addIssue(`two skills have the id "${twice.id}"`);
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
      const twice = uris.find((uri, index) => uris.indexOf(uri) !== index);
      if (twice) context.addIssue(`${twice} is on the card already`);
    })
    .optional(),
  route: callable().optional(),
});

export function defineAgent(agent: Agent): Agent {
  checkShape("The agent", shape, agent);
  return agent;
}
