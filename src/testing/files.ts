/** Moves a test's files through the same gates as a real caller's. */
import { Readable } from "node:stream";
import type { Part } from "../gen/lf/a2a/v1/a2a.js";
import { type Attachment, attachment } from "../protocol/attachment.js";
import { storedFileIn } from "../protocol/files.js";
import type { Call } from "../service/call.js";
import { downloadFile, uploadFile } from "../service/files.js";
import type { AccessHost } from "../service/task-access.js";
import type { FileToSend } from "../skill/task.js";

export const testFilesUrl = "https://test-agent.invalid/files";

/** Room for the rest of a test's message. */
const envelopeBytes = 4096;

/** Uploads the files that would not fit in a message, as the client does. */
export async function uploadLarge(host: AccessHost, call: Call, files: readonly FileToSend[]): Promise<FileToSend[]> {
  let room = Math.min(host.limits.messageBytes, host.limits.taskBytes) - envelopeBytes;
  const sent: FileToSend[] = [];
  for (const file of files) {
    const { bytes, filename, mediaType } = file;
    if (bytes && bytes.length > room) {
      const { url } = await uploadFile(host, call, { mediaType, size: bytes.length, content: Readable.from([bytes]) });
      sent.push({ filename, mediaType, url });
    } else {
      room -= bytes?.length ?? 0;
      sent.push(file);
    }
  }
  return sent;
}

/** `address` is a file's URL, or an approval's `downloadPath`. */
export async function* download(host: AccessHost, call: Call, address: string): AsyncGenerator<Uint8Array> {
  yield* (await downloadFile(host, call, address.slice(address.lastIndexOf("/") + 1))).read();
}

/** Returns the file that a part names, if the test agent keeps it. */
export function fileIn(host: AccessHost, call: Call, part: Part): Attachment | undefined {
  const stored = storedFileIn(part);
  if (!stored?.url.startsWith(`${testFilesUrl}/`)) return undefined;
  return attachment(part, stored, () => download(host, call, stored.url));
}
