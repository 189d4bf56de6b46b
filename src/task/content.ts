/** Converts between the values that a skill reads and writes and the protocol's parts. */
/// <reference lib="es2024.string" />

import { toJsonData } from "../core/plain-data.js";
import type { Part } from "../gen/lf/a2a/v1/a2a.js";
import { dataPart, mediaType, textPart } from "../protocol/parts.js";
import type { ArtifactOptions, FileToSend } from "../skill/task.js";

function plainPart(content: unknown): Part {
  if (typeof content === "string") return textPart(content.toWellFormed());
  if (content instanceof Uint8Array)
    return { content: { $case: "raw", value: Buffer.from(content) }, filename: "", mediaType: mediaType.bytes };
  if (content instanceof URL) return { content: { $case: "url", value: content.href }, filename: "", mediaType: "" };
  return dataPart(toJsonData(content));
}

/** Makes a part from a copy of `content`, so that the skill cannot change it before it is stored. */
export function partOf(content: unknown, options: ArtifactOptions = {}): Part {
  const part = plainPart(content);
  part.mediaType = String(options.mediaType ?? part.mediaType);
  part.filename = String(options.filename ?? "");
  return part;
}

export function attachmentPart(file: FileToSend): Part {
  return partOf(file.bytes ?? new URL(file.url ?? ""), file);
}
