/** Converts between plain values and the protocol's messages and artifacts. */

import type { StandardSchemaV1 } from "@standard-schema/spec";
import { describeViolations } from "../core/errors.js";
import { newId } from "../core/id.js";
import { toJsonData } from "../core/plain-data.js";
import type { ArtifactSchemas } from "../core/schemas.js";
import { violationsOf } from "../core/violations.js";
import type { Artifact, Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import { contentOf, dataPart, partValue, textPart } from "../protocol/parts.js";
import { invalidResponse } from "./call-error.js";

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
}

export interface InputFile {
  readonly filename: string;
  readonly mediaType: string;
  /** The file's bytes, or a URL that is passed on without being fetched. */
  readonly content: Uint8Array | URL;
}

export function filePart({ filename, mediaType, content }: InputFile): Part {
  if (content instanceof URL) return { content: { $case: "url", value: content.href }, filename, mediaType };
  return { content: { $case: "raw", value: Buffer.from(content) }, filename, mediaType };
}

/** A string becomes a text part, and anything else a data part. */
export function inputPart(input: unknown): Part {
  return typeof input === "string" ? textPart(input) : dataPart(input === undefined ? {} : toJsonData(input));
}

export function userMessage(parts: Part[], envelope: Envelope = {}): Message {
  const { skill, messageId = newId(), contextId = "", referenceTaskIds = [] } = envelope;
  return {
    messageId,
    contextId,
    taskId: "",
    role: "ROLE_USER",
    parts,
    metadata: skill === undefined ? undefined : { skillId: skill },
    extensions: [],
    referenceTaskIds: [...referenceTaskIds],
  };
}

export const artifactName = ({ name, artifactId }: Artifact): string => name || artifactId;

/** Validates the artifact's content and returns the schema's output. Throws if the content is invalid. */
export async function checkedContent(name: string, { parts }: Artifact, schema: StandardSchemaV1): Promise<unknown> {
  const whole = await schema["~standard"].validate(contentOf(parts));
  if (!whole.issues) return whole.value;
  // A streamed array has one part for each item. `contentOf` does not return an array if there is only one item or all
  // items are text, so try the parts as an array too.
  const items = await schema["~standard"].validate(parts.map(partValue));
  if (!items.issues) return items.value;
  const violations = violationsOf(whole.issues, name);
  throw invalidResponse(`The artifact "${name}" breaks its schema (${describeViolations(violations)})`, { violations });
}

/** Returns the content of every artifact, by name. Those named in `schemas` are required and validated. */
export async function artifactValues(
  artifacts: readonly Artifact[],
  schemas: ArtifactSchemas = {},
): Promise<Record<string, unknown>> {
  const byName = new Map(artifacts.map((artifact) => [artifactName(artifact), artifact]));
  const values = new Map(Array.from(byName, ([name, { parts }]) => [name, contentOf(parts)]));
  for (const [name, schema] of Object.entries(schemas)) {
    const artifact = byName.get(name);
    if (!artifact) throw invalidResponse(`The agent gave no artifact "${name}"`);
    values.set(name, await checkedContent(name, artifact, schema));
  }
  return Object.fromEntries(values);
}
