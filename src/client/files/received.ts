/** The files in an agent's answer that the agent keeps, and that are downloaded when they are read. */
import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { newId } from "../../core/id.js";
import type { Part } from "../../gen/lf/a2a/v1/a2a.js";
import { type Attachment, attachment } from "../../protocol/attachment.js";
import { type StoredFile, storedFileIn } from "../../protocol/files.js";
import type { CallOptions } from "../connection.js";
import type { FileService } from "./file-service.js";

/**
 * A file that an agent wrote with `task.file`. Reading it downloads it with the client's credentials, and checks its
 * digest. Read it before you close the client.
 *
 * @example
 * ```ts
 * const { files } = await legal.call("review-file", undefined, { files: [{ path: "lease.md" }] });
 * const report: ReceivedFile | undefined = files[0];
 * await report?.save("report.md");
 * ```
 */
export interface ReceivedFile extends Attachment {
  readonly url: string;
  readonly size: number;
  readonly sha256: string;
  /** Downloads the file to `path`, and replaces what is there. If the download fails, nothing is changed. */
  save(path: string): Promise<void>;
}

export type Downloader = (file: StoredFile, filename: string) => AsyncIterable<Uint8Array>;

/** Writes to a file beside `path` first, so that `path` never holds a part of the content. */
export async function saveWhole(path: string, content: () => AsyncIterable<Uint8Array>): Promise<void> {
  const draft = `${path}.${newId().slice(-8)}.tmp`;
  const out = createWriteStream(draft, { flags: "wx", mode: 0o600 });
  const closed = new Promise<void>((resolve) => out.once("close", resolve));
  try {
    await pipeline(content, out);
    await rename(draft, path);
  } finally {
    await closed;
    await rm(draft, { force: true });
  }
}

/** Returns the files of this agent that the parts name. Other URLs are never fetched. */
export async function receivedFiles(
  service: FileService,
  parts: readonly Part[],
  options: CallOptions,
  download: Downloader,
): Promise<ReceivedFile[]> {
  const found: ReceivedFile[] = [];
  for (const part of parts) {
    const stored = storedFileIn(part);
    if (!stored || !(await service.serves(stored.url, options))) continue;
    const open = (): AsyncIterable<Uint8Array> => download(stored, part.filename);
    const save = (path: string): Promise<void> => saveWhole(path, open);
    found.push(Object.defineProperty(attachment(part, stored, open), "save", { value: save }) as ReceivedFile);
  }
  return found;
}
