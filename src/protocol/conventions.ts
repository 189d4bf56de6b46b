/** The optional extension that says how to call this server's skills: see docs/protocol.md. */

import { z } from "zod";
import { type Json, type JsonObject, withoutEmpties } from "../core/json.js";
import { mapValues } from "../core/map-values.js";
import type { AgentCard, AgentExtension } from "../gen/lf/a2a/v1/a2a.js";

export const conventionsUri = "urn:a2a-warden:conventions:v1";

/** The key in a message's metadata that counts the agents it has come through. */
export const depthKey = "delegationDepth";

export interface SkillSchemas {
  readonly input?: JsonObject | undefined;
  /** The artifacts that a completed task has. A schema that cannot be written as JSON Schema is `undefined`. */
  readonly artifacts: Readonly<Record<string, JsonObject | undefined>>;
}

/** Where the agent takes uploads, and the size up to which it takes a message. */
export interface FileConventions {
  readonly url: string;
  readonly messageBytes: number;
}

export interface Conventions {
  readonly files?: FileConventions;
  /** Whether the agent runs each `messageId` only once, so that a message may be resent. */
  readonly onceOnly: boolean;
  readonly skills: ReadonlyMap<string, SkillSchemas>;
}

/**
 * Each JSON level uses up to three protobuf levels, and some parsers stop at 64. The card itself uses about a dozen.
 */
const maxSchemaDepth = 15;

function depthOf(json: Json): number {
  if (typeof json !== "object" || json === null) return 0;
  return 1 + Object.values(json).reduce<number>((most, each) => Math.max(most, depthOf(each)), 0);
}

function hasNumber(json: Json): boolean {
  return typeof json === "object" && json !== null ? Object.values(json).some(hasNumber) : typeof json === "number";
}

/**
 * Encodes a schema for the card. It becomes a JSON string if it is too deep for protobuf, or if an SDK would change it
 * before it verifies the signature: they strip empty values, and Python's writes `1` as `1.0`. `true` means that there
 * is no JSON Schema.
 */
function encodeSchema(schema: JsonObject | undefined): Json {
  if (!schema) return true;
  const text = JSON.stringify(schema);
  const isSafe = depthOf(schema) <= maxSchemaDepth && !hasNumber(schema);
  return isSafe && JSON.stringify(withoutEmpties(schema)) === text ? schema : text;
}

export function conventionsExtension(
  skills: Readonly<Record<string, SkillSchemas>>,
  files: FileConventions,
): AgentExtension {
  const schemas = mapValues(skills, ({ input, artifacts }) => ({
    input: input ? encodeSchema(input) : null,
    artifacts: mapValues(artifacts, encodeSchema),
  }));
  return {
    uri: conventionsUri,
    description:
      "Name the skill in message.metadata.skillId and give its input as a data part. A task that waits says " +
      "what for in a data part of its status message. A message that is sent again runs once.",
    required: false,
    params: withoutEmpties({
      onceOnly: true,
      skills: schemas,
      // A number would not survive every SDK's check of the signature.
      files: { url: files.url, messageBytes: String(files.messageBytes) },
    }) as JsonObject,
  };
}

const schemaObject = z.record(z.string(), z.custom<Json>());
const schema = z.union([
  z.literal(true).transform(() => undefined),
  schemaObject,
  z.string().transform(tryParseJson).pipe(schemaObject),
]);
const params = z.object({
  onceOnly: z.boolean().default(false),
  files: z.object({ url: z.url(), messageBytes: z.coerce.number().positive() }).optional().catch(undefined),
  skills: z
    .record(z.string(), z.object({ input: schema.optional(), artifacts: z.record(z.string(), schema).default({}) }))
    .default({}),
});

function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Reads the conventions extension from a card. Returns undefined if it is missing or malformed. */
export function conventionsOf({ capabilities }: AgentCard): Conventions | undefined {
  const { data } = params.safeParse(capabilities?.extensions.find(({ uri }) => uri === conventionsUri)?.params);
  return data && { files: data.files, onceOnly: data.onceOnly, skills: new Map(Object.entries(data.skills)) };
}
