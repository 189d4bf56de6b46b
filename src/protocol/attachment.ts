/** The one form in which skills and clients read a file, whether it came inline or is kept by a server. */
import { hash } from "node:crypto";
import { Readable } from "node:stream";
import type { Part } from "../gen/lf/a2a/v1/a2a.js";
import { type StoredFile, urlOf } from "./files.js";
import { mediaTypeOf } from "./parts.js";

/**
 * A file of a message or an artifact. Read it with `stream()`, whether it came inline or was uploaded.
 *
 * @example
 * ```ts
 * const contract: Attachment | undefined = task.files[0];
 * let lines = 0;
 * for await (const chunk of contract?.stream() ?? []) lines += String(chunk).split("\n").length - 1;
 * ```
 */
export interface Attachment {
  /** The sender chose this name. Do not use it as a path. */
  readonly filename: string;
  readonly mediaType: string;
  /** The size in bytes. Undefined for a file that is only a URL somewhere else. */
  readonly size?: number;
  /** The SHA-256 of the content, in hexadecimal. Undefined for a file that is only a URL somewhere else. */
  readonly sha256?: string;
  /** The content, if it came inline. */
  readonly bytes?: Uint8Array;
  /** The address, if the content did not come inline. */
  readonly url?: string;
  /**
   * Opens the content from its first byte. It may be called any number of times.
   *
   * @throws If the file is only a URL somewhere else. Such a URL is never fetched.
   */
  stream(): Readable;
}

/** `stream` is not enumerable, so that the rest can be compared, logged and stored as plain data. */
function withStream(fields: Omit<Attachment, "stream">, stream: () => Readable): Attachment {
  return Object.defineProperty(fields, "stream", { value: stream }) as Attachment;
}

export function attachment(part: Part, file: StoredFile, open: () => AsyncIterable<Uint8Array>): Attachment {
  const { url, size, sha256 } = file;
  return withStream({ filename: part.filename, mediaType: mediaTypeOf(part), url, size, sha256 }, () =>
    Readable.from(open(), { objectMode: false }),
  );
}

/** Makes the attachment for a part that has its bytes, or a URL that is not to be fetched. */
export function inlineAttachment(part: Part): Attachment {
  const named = { filename: part.filename, mediaType: mediaTypeOf(part) };
  const { content } = part;
  if (content?.$case !== "raw") {
    return withStream({ ...named, url: urlOf(part) }, () => {
      throw new Error("The file is only a URL somewhere else, which is never fetched. Send its content, or upload it.");
    });
  }
  // The copies keep a reader from changing the task's own record.
  const bytes = Buffer.from(content.value);
  return withStream({ ...named, bytes, size: bytes.length, sha256: hash("sha256", bytes, "hex") }, () =>
    Readable.from([Buffer.from(content.value)], { objectMode: false }),
  );
}

/** Returns artifacts' values with each of `files` in place of its URL, unless a schema says what the value is. */
export function withAttachments(
  values: Readonly<Record<string, unknown>>,
  files: readonly Attachment[],
  schemas: object = {},
): Record<string, unknown> {
  const byUrl = new Map<unknown, Attachment>(files.map((file) => [file.url ?? file, file]));
  const shown = (name: string, value: unknown): unknown => (!Object.hasOwn(schemas, name) && byUrl.get(value)) || value;
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, shown(name, value)]));
}
