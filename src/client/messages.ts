/** Converts between plain values and the protocol's messages and artifacts. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { describeViolations } from "../core/errors.js";
import { newId } from "../core/id.js";
import type { JsonObject } from "../core/json.js";
import { toJsonData } from "../core/plain-data.js";
import type { ArtifactSchemas } from "../core/schemas.js";
import { violationsOf } from "../core/violations.js";
import type { Artifact, Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import { jsonIn } from "../protocol/json-text.js";
import { contentOf, dataPart, partValue, textPart } from "../protocol/parts.js";
import { withoutThoughts } from "./answer-text.js";
import { invalidResponse } from "./call-error.js";
import { UniqueNames } from "./unique-names.js";
import type { Question } from "./waits.js";

export interface Envelope {
  readonly skill?: string;
  /**
   * An a2a-warden server runs each id only once, so a fixed id makes a call safe to repeat.
   * @defaultValue a new id
   */
  readonly messageId?: string;
  /** The conversation to continue, from an earlier result. */
  readonly contextId?: string;
  /** The ids of earlier tasks that the message refers to. */
  readonly referenceTaskIds?: readonly string[];
  /** More of the message's metadata, for an agent that reads it. */
  readonly metadata?: JsonObject;
}

/** A string becomes a text part, and anything else a data part. */
export function inputPart(input: unknown): Part {
  return typeof input === "string" ? textPart(input) : dataPart(input === undefined ? {} : toJsonData(input));
}

/**
 * Makes the part that answers a question. An agent that asks with a data part finds the answer by that part's metadata,
 * so data is sent back with it.
 */
export function answerPart(question: Pick<Question, "metadata">, answer: unknown): Part {
  const part = inputPart(answer);
  const { metadata } = question;
  if (!metadata || typeof answer === "string") return part;
  // Google ADK marks a question as a function's call, and expects the answer to be marked as its response.
  const isCall = metadata.adk_type === "function_call";
  return { ...part, metadata: isCall ? { ...metadata, adk_type: "function_response" } : metadata };
}

export function userMessage(parts: Part[], envelope: Envelope = {}): Message {
  const { skill, messageId = newId(), contextId = "", referenceTaskIds = [], metadata } = envelope;
  return {
    messageId,
    contextId,
    taskId: "",
    role: "ROLE_USER",
    parts,
    metadata: skill === undefined ? metadata : { ...metadata, skillId: skill },
    extensions: [],
    referenceTaskIds: [...referenceTaskIds],
  };
}

export const artifactName = ({ name, artifactId }: Artifact): string => name || artifactId;

/** Validates the artifact's content and returns the schema's output. Throws if the content is invalid. */
export async function checkedContent(name: string, artifact: Artifact, schema: StandardSchemaV1): Promise<unknown> {
  const parts = withoutThoughts(artifact.parts);
  const content = contentOf(parts);
  const whole = await schema["~standard"].validate(content);
  if (!whole.issues) return whole.value;
  // A streamed array has one part for each item. `contentOf` does not return an array if there is only one item or all
  // items are text, so try the parts as an array too.
  const items = await schema["~standard"].validate(parts.map(partValue));
  if (!items.issues) return items.value;
  // An agent that speaks only text gives data as JSON text.
  const json = typeof content === "string" ? jsonIn(content) : undefined;
  const parsed = typeof json === "object" && json !== null ? await schema["~standard"].validate(json) : undefined;
  if (parsed && !parsed.issues) return parsed.value;
  const violations = violationsOf(whole.issues, name);
  throw invalidResponse(`The artifact "${name}" breaks its schema (${describeViolations(violations)})`, { violations });
}

export function replyArtifact({ parts, metadata }: Message): Artifact {
  return { artifactId: "reply", name: "", description: "", parts, metadata, extensions: [] };
}

/** The content of a reply or a closing status. */
export const replyValue = ({ parts }: Message): unknown => contentOf(withoutThoughts(parts));

/**
 * Returns the content of every artifact, by name. Those named in `schemas` are required and validated. A second artifact
 * of a name is returned as `name (2)`.
 */
export async function artifactValues(
  artifacts: readonly Artifact[],
  schemas: ArtifactSchemas = {},
): Promise<Record<string, unknown>> {
  const names = new UniqueNames();
  const values = new Map<string, unknown>();
  for (const artifact of artifacts) {
    const parts = withoutThoughts(artifact.parts);
    if (parts.length === 0 && artifact.parts.length > 0) continue;
    const name = artifactName(artifact);
    const schema = Object.hasOwn(schemas, name) ? schemas[name] : undefined;
    values.set(names.take(name), schema ? await checkedContent(name, artifact, schema) : contentOf(parts));
  }
  const missing = Object.keys(schemas).find((name) => !values.has(name));
  if (missing !== undefined) throw invalidResponse(`The agent gave no artifact "${missing}"`);
  return Object.fromEntries(values);
}
