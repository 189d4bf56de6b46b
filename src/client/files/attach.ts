/** Puts files into a message: inline where they fit, and otherwise by uploading them first. */
import { createReadStream, statSync } from "node:fs";
import { basename } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import mime from "mime";
import { unusableFile } from "../../core/config/file-error.js";
import { readBytes } from "../../core/config/text-file.js";
import { messageOf, WardenError } from "../../core/errors.js";
import type { Message, Part } from "../../gen/lf/a2a/v1/a2a.js";
import type { Attachment } from "../../protocol/attachment.js";
import { measureMessage, mediaType } from "../../protocol/parts.js";
import { undelivered } from "../call-error.js";
import type { FileService, FileSource, TransferOptions } from "./file-service.js";

interface Named {
  readonly filename: string;
  readonly mediaType: string;
}

type OnDisk = Partial<Named> & { readonly path: string };

/**
 * A file to send: one on disk, some content with a name, or a file from an earlier result.
 *
 * @example
 * ```ts
 * const files: InputFile[] = [
 *   { path: "scans/lease.pdf" },
 *   { filename: "note.txt", mediaType: "text/plain", content: Buffer.from("Urgent") },
 * ];
 * ```
 */
export type InputFile =
  /** The name and the media type default to what the path says. */
  | OnDisk
  /** A URL is passed on without being fetched. */
  | (Named & { readonly content: Uint8Array | AsyncIterable<Uint8Array> | URL })
  | Attachment;

/** A file that is not in its message yet, or a part that needs no more work. */
export type Outgoing = FileSource | Part;

const isOnDisk = (file: InputFile): file is OnDisk => "path" in file && !("content" in file);
const isSource = (file: Outgoing): file is FileSource => "open" in file;

function partOf({ filename, mediaType }: Named, content: Part["content"]): Part {
  return { content, filename, mediaType };
}

export function bytesSource({ filename, mediaType }: Named, bytes: Uint8Array): FileSource {
  const pieceBytes = 256 * 1024;
  function* open(): Generator<Uint8Array> {
    for (let at = 0; at < bytes.length; at += pieceBytes) yield bytes.subarray(at, at + pieceBytes);
  }
  return { filename, mediaType, size: bytes.length, open };
}

function diskSource(path: string, given: Partial<Named>): FileSource {
  const named = {
    filename: given.filename ?? basename(path),
    mediaType: given.mediaType ?? mime.getType(path) ?? mediaType.bytes,
  };
  const stats = statSync(path, { throwIfNoEntry: false });
  // A pipe has no size, and can be read only once.
  if (!stats?.isFile() || stats.size === 0) return bytesSource(named, readBytes(path));
  async function* open(): AsyncGenerator<Uint8Array> {
    try {
      yield* createReadStream(path, { highWaterMark: 256 * 1024 });
    } catch (error) {
      throw unusableFile(path, `cannot be read (${messageOf(error)})`);
    }
  }
  return { ...named, size: stats.size, open };
}

export function outgoing(file: InputFile): Outgoing {
  if (isOnDisk(file)) return diskSource(file.path, file);
  const { filename, mediaType } = file;
  if (!("content" in file)) {
    if (file.size === undefined) return partOf(file, { $case: "url", value: file.url ?? "" });
    return { filename, mediaType, size: file.size, open: () => file.stream() };
  }
  const { content } = file;
  if (content instanceof URL) return partOf(file, { $case: "url", value: content.href });
  // A stream may fail before it is read. Reading it throws that error, but with no listener it would end the process.
  if (content instanceof Readable) content.on("error", () => {});
  return content instanceof Uint8Array ? bytesSource(file, content) : { filename, mediaType, open: () => content };
}

export interface AttachOptions extends TransferOptions {
  /** For an agent that takes no uploads, this is called with the files' total size before they are read into memory. */
  beforeInlining?(bytes: number): void;
}

async function inline(file: Outgoing): Promise<Part> {
  return isSource(file) ? partOf(file, { $case: "raw", value: await buffer(file.open() as never) }) : file;
}

/** Returns the message with the files after its other parts. If it throws a `WardenError`, that is `Undelivered`. */
export async function withFiles(
  service: FileService,
  message: Message,
  files: readonly Outgoing[],
  options: AttachOptions,
): Promise<Message> {
  const sources = files.filter(isSource);
  const parts = [...message.parts];
  try {
    const offer = sources.length > 0 ? await service.offer(options.signal) : undefined;
    if (!offer) options.beforeInlining?.(sources.reduce((sum, { size = 0 }) => sum + size, 0));
    const named = files.map((file) => (isSource(file) ? partOf(file, { $case: "url", value: "" }) : file));
    // Room is left for each upload's URL, or for an inline file's framing.
    let room =
      (offer?.inlineBytes ?? 0) - measureMessage({ ...message, parts: [...parts, ...named] }) - 200 * files.length;
    for (const file of files) {
      const size = isSource(file) ? (file.size ?? Infinity) : 0;
      if (offer && isSource(file) && size > room) {
        parts.push(partOf(file, { $case: "url", value: (await service.upload(offer, file, options)).url }));
      } else {
        room -= size;
        parts.push(await inline(file));
      }
    }
  } catch (error) {
    throw error instanceof WardenError ? undelivered(error) : error;
  }
  return { ...message, parts };
}
