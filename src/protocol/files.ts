/** How a message or an artifact names a file that an a2a-warden server keeps. See docs/files.md. */
import type { Part } from "../gen/lf/a2a/v1/a2a.js";

export const filesPath = "/files";

/** A file that a server keeps. It is also the answer to an upload. */
export interface StoredFile {
  readonly url: string;
  /** In hexadecimal. */
  readonly sha256: string;
  readonly size: number;
}

const token = "[\\w!#$%&'+.^`|~-]+";
const wellFormedType = new RegExp(`^${token}/${token}(\\s*;[\\x20-\\x7e]*)?$`);

/** Whether the text is a media type that can be the `Content-Type` of a file. */
export function isMediaType(text: string): boolean {
  return text.length <= 256 && wellFormedType.test(text);
}

/** Returns the id in a URL that has the form of a stored file's, whichever server it points to. */
export function fileIdIn(url: string): string | undefined {
  return /^https?:\/\/[^?#]+\/files\/([\da-f-]{36})$/.exec(url)?.[1];
}

export function urlOf({ content }: Part): string | undefined {
  return content?.$case === "url" ? content.value : undefined;
}

/** Returns the part with the address of a stored file, and with its size and digest in the metadata. */
export function pointingAt(part: Part, { url, sha256, size }: StoredFile): Part {
  return { ...part, content: { $case: "url", value: url }, metadata: { ...part.metadata, sha256, size } };
}

/** Reads back what `pointingAt` wrote. Returns undefined for any other part. */
export function storedFileIn(part: Part): StoredFile | undefined {
  const url = urlOf(part);
  const { sha256, size } = part.metadata ?? {};
  const isDescribed = typeof sha256 === "string" && /^[\da-f]{64}$/.test(sha256) && Number.isSafeInteger(size);
  return url !== undefined && isDescribed && size >= 0 ? { url, sha256, size } : undefined;
}
