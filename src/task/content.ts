/** Converts between the values that a skill reads and writes and the protocol's parts. */
/// <reference lib="es2024.string" />

import { toJsonData } from "../core/plain-data.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import type { Attachment as ShownFile } from "../gen/warden/v1/approvals.js";
import { dataPart, isFile, mediaType, mediaTypeOf, textPart } from "../protocol/parts.js";
import type { ArtifactOptions, Attachment } from "../skill/task.js";
import { sha256 } from "./fingerprint.js";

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

export function attachmentPart(file: Attachment): Part {
  return partOf(file.bytes ?? new URL(file.url ?? ""), file);
}

export function attachmentsOf({ parts }: Message): Attachment[] {
  return parts.filter(isFile).map((part) => ({
    filename: part.filename,
    mediaType: mediaTypeOf(part),
    ...(part.content?.$case === "raw"
      ? { bytes: Buffer.from(part.content.value) }
      : { url: part.content?.value as string }),
  }));
}

/** A message's files as an approver is shown them: each by its address or by the digest of its bytes. */
export function describeFiles(message: Message): ShownFile[] {
  return attachmentsOf(message).map(({ filename, mediaType, url = "", bytes }) => ({
    filename,
    mediaType,
    url,
    sha256: bytes ? sha256(bytes) : "",
  }));
}
