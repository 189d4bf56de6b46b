import { LRUCache } from "lru-cache";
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

/** Replicas that write at once may each pass `storedFileBytes` by this much. */
const maxSpareBytes = 64 * 1024 * 1024;

export class Quota {
  readonly #table: FileTable;
  /**
   * A small part of the room that each owner had at the last count. Files that fit in it need no new count, which reads
   * a row for every file that the owner has.
   */
  readonly #spare = new LRUCache<string, number>({ max: 10_000 });

  constructor(table: FileTable) {
    this.#table = table;
  }

  /**
   * Returns how many of `file.size` bytes its owner has room for, and throws if that is less than `needed`. The file's
   * row must be stored with its `size` already. So of two files that are written at once, at least one counts the other.
   */
  async take(file: FileRow, needed: number, limits: FileLimits): Promise<number> {
    const unused = file.uploaded ? await this.#unusedRoom(file, needed, limits) : Infinity;
    return Math.min(file.size, unused, await this.#storedRoom(file, needed, limits));
  }

  async #unusedRoom(file: FileRow, needed: number, limits: FileLimits): Promise<number> {
    const unused = await this.#table.usage(file.owner, "unused");
    const what = "The caller's uploads that no message uses would be past";
    if (unused.files > limits.unusedFiles) throw new FileLimitError(what, "unusedFiles", limits);
    const room = limits.unusedFileBytes - (unused.bytes - file.size);
    if (needed > room) throw new FileLimitError(what, "unusedFileBytes", limits);
    return room;
  }

  async #storedRoom({ owner, size }: FileRow, needed: number, limits: FileLimits): Promise<number> {
    const spare = this.#spare.get(owner) ?? 0;
    if (size < spare) {
      this.#spare.set(owner, spare - size);
      return size;
    }
    const room = limits.storedFileBytes - ((await this.#table.usage(owner, "all")).bytes - size);
    this.#spare.set(owner, Math.min(maxSpareBytes, (room - size) / 100));
    if (needed > room) throw new FileLimitError("The caller's files would be past", "storedFileBytes", limits);
    return room;
  }
}
