/** A task's files as a skill reads them, as an approver sees them, and as they are sent on. */

import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import type { Attachment as ShownFile } from "../gen/warden/v1/approvals.js";
import type { Attachment } from "../protocol/attachment.js";
import { attachment, inlineAttachment } from "../protocol/attachment.js";
import { fileIdIn, filesPath, type StoredFile, urlOf } from "../protocol/files.js";
import { isFile, mediaTypeOf } from "../protocol/parts.js";
import type { Files } from "../store/files/files.js";
import { sha256 } from "./fingerprint.js";
import type { TaskRecord } from "./record.js";

/** Returns the stored file that the part names, if the task holds it. */
export function heldFile(record: TaskRecord, part: Part): StoredFile | undefined {
  return record.files?.get(urlOf(part) ?? "");
}

export async function* contentOfFile(files: Files, { url }: StoredFile): AsyncGenerator<Uint8Array> {
  const file = await files.find(fileIdIn(url) ?? "");
  if (!file) throw new Error(`The file ${url} has been deleted`);
  yield* files.read(file);
}

export function attachmentOf(files: Files, record: TaskRecord, part: Part): Attachment {
  const held = heldFile(record, part);
  return held ? attachment(part, held, () => contentOfFile(files, held)) : inlineAttachment(part);
}

export function attachmentsOf(files: Files, record: TaskRecord): Attachment[] {
  return record.firstMessage.parts.filter(isFile).map((part) => attachmentOf(files, record, part));
}

/** A message's files as an approver is shown them. A file that is only a foreign URL has no size and no digest. */
export function describeFiles(record: TaskRecord, message: Message): Omit<ShownFile, "downloadPath">[] {
  return message.parts.filter(isFile).map((part) => {
    const bytes = part.content?.$case === "raw" ? part.content.value : undefined;
    const known = bytes ? { sha256: sha256(bytes), size: bytes.length } : heldFile(record, part);
    const { filename } = part;
    return {
      filename,
      mediaType: mediaTypeOf(part),
      url: urlOf(part) ?? "",
      sha256: known?.sha256 ?? "",
      size: known?.size ?? 0,
    };
  });
}

/**
 * The first message's files, each with the path at which an approver downloads it. The path names the task, because any
 * number of other tasks may hold the same upload.
 */
export function filesForApprover(record: TaskRecord): ShownFile[] {
  return describeFiles(record, record.firstMessage).map((file, index) => ({
    ...file,
    downloadPath: file.sha256 === "" ? "" : `${filesPath}/${record.id}.${index}`,
  }));
}

/** Reads the id that `filesForApprover` gives to a file. */
export function sentFileAt(id: string): { taskId: string; index: number } | undefined {
  const [, taskId, index] = /^([\da-f-]{36})\.(\d{1,4})$/.exec(id) ?? [];
  return taskId ? { taskId, index: Number(index) } : undefined;
}
