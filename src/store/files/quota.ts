import { WardenError } from "../../core/errors.js";
import type { Limits } from "../../core/limits.js";
import type { FileRow, FileTable } from "./file-table.js";

export type FileLimits = Pick<Limits, "fileBytes" | "unusedFileBytes" | "unusedFiles" | "storedFileBytes">;

/** A file is past a limit. The error has no retry delay, because the same file would be refused again. */
export class FileLimitError extends WardenError {
  constructor(what: string, limit: keyof FileLimits, limits: FileLimits) {
    super("RESOURCE_EXHAUSTED", `${what} limits.${limit} (${limits[limit]})`, { metadata: { limit } });
  }
}

export function checkFileSize(bytes: number, limits: FileLimits): void {
  if (bytes > limits.fileBytes) throw new FileLimitError("The file is larger than", "fileBytes", limits);
}

/**
 * Returns how large a file may grow before its owner is past a quota, and throws if that is less than `needed`. The
 * file's row must be stored with its `size` already. So of two files that are written at once, at least one counts the
 * other.
 */
export async function roomFor(table: FileTable, file: FileRow, needed: number, limits: FileLimits): Promise<number> {
  let room = Infinity;
  if (file.uploaded) {
    const unused = await table.usage(file.owner, "unused");
    const what = "The caller's uploads that no message uses would be past";
    if (unused.files > limits.unusedFiles) throw new FileLimitError(what, "unusedFiles", limits);
    room = limits.unusedFileBytes - (unused.bytes - file.size);
    if (needed > room) throw new FileLimitError(what, "unusedFileBytes", limits);
  }
  if (limits.storedFileBytes === undefined) return room;
  room = Math.min(room, limits.storedFileBytes - ((await table.usage(file.owner, "all")).bytes - file.size));
  if (needed > room) throw new FileLimitError("The caller's files would be past", "storedFileBytes", limits);
  return room;
}
