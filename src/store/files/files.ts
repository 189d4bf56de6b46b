/**
 * Writes, reads and deletes files. It decides nothing about who may do so. What it promises:
 * - Memory does not depend on a file's size.
 * - A file can be found only once all of it is stored. One whose writing fails is removed at once, or after a crash
 *   by `sweep`.
 * - A read gives every byte that was asked for, or throws.
 */
import { createHash } from "node:crypto";
import type { Logger } from "pino";
import { unavailable } from "../../core/errors.js";
import { newId } from "../../core/id.js";
import { Lanes } from "../../core/lanes.js";
import { backgroundDelay, clock, every } from "../../core/time/clock.js";
import type { Query } from "../driver.js";
import type { FileRow, FileTable, WholeFile } from "./file-table.js";
import { checkFileSize, type FileLimits, Quota } from "./quota.js";
import type { ByteRange } from "./shelf.js";
import type { Shelves } from "./shelves.js";

export interface NewFile {
  /** The `ownerKey` of the uploader, or of the owner of the task. */
  readonly owner: string;
  /** The task that writes the file. Absent for an upload. */
  readonly taskId?: string;
  readonly mediaType: string;
  /** The size, if it is known beforehand. */
  readonly size?: number;
  readonly content: AsyncIterable<Uint8Array>;
}

export interface FilesParts {
  readonly table: FileTable;
  readonly shelves: Shelves;
  readonly log: Logger;
  commit(queries: readonly Query[]): Promise<void>;
}

const unusedMs = 86_400_000;
/** A file whose writer has not been heard of for this long was left by a crash. */
const writerSilenceMs = 600_000;
/** A file of unknown size takes its quota in steps of at most this many bytes. */
const maxQuotaStep = 64 * 1024 * 1024;
const filesPerSweep = 100;
const lastWritesMs = 5000;

export class Files {
  readonly table: FileTable;
  readonly #parts: FilesParts;
  readonly #quota: Quota;
  /** One owner's files take their quota one at a time, so that those of a burst that fit are accepted. */
  readonly #quotaTurns = new Lanes(1);
  readonly #writes = new Set<Promise<unknown>>();
  #publish!: (address: string) => void;
  /** The URL under which new files are served. */
  readonly address = new Promise<string>((resolve) => {
    this.#publish = resolve;
  });

  constructor(parts: FilesParts) {
    this.#parts = parts;
    this.table = parts.table;
    this.#quota = new Quota(parts.table);
  }

  /** Sets `address`. No file is written until the server knows it. */
  publishAt(address: string): void {
    this.#publish(address);
  }

  /** About how much memory one upload takes. */
  get uploadBytes(): number {
    return this.#parts.shelves.uploadBytes;
  }

  /** Stores a file. It expires in a day, unless `table.keep` is committed for it. */
  write(file: NewFile, limits: FileLimits): Promise<WholeFile> {
    const writing = this.#write(file, limits).finally(() => this.#writes.delete(writing));
    this.#writes.add(writing);
    return writing;
  }

  async #write({ owner, taskId, mediaType, size: declared, content }: NewFile, limits: FileLimits): Promise<WholeFile> {
    const { table, shelves, commit } = this.#parts;
    checkFileSize(declared ?? 0, limits);
    const id = newId();
    const row: FileRow = {
      id,
      url: `${await this.address}/${id}`,
      owner,
      uploaded: Number(taskId === undefined),
      media_type: mediaType,
      size: 0,
      sha256: null,
      place: shelves.current.place,
      expires_at: clock.now() + writerSilenceMs,
    };
    const renew = (): Promise<void> => commit([table.update(id, { expires_at: clock.now() + writerSilenceMs })]);
    const stopRenewing = every(writerSilenceMs / 10, () => void renew().catch(() => {}), true);
    const hash = createHash("sha256");
    let size = 0;
    let allowed = 0;
    const reserve = async (needed: number, wanted: number, first: Query[] = []): Promise<void> => {
      allowed = await this.#reserve({ ...row, size: wanted }, needed, first, limits);
    };
    async function* measured(): AsyncGenerator<Uint8Array> {
      for await (const piece of content) {
        size += piece.length;
        checkFileSize(size, limits);
        if (size > allowed) await reserve(size, size + Math.min(size, maxQuotaStep));
        hash.update(piece);
        yield piece;
      }
    }
    try {
      await reserve(declared ?? 0, declared ?? 0, [table.add(row), ...(taskId ? [table.link(taskId, id)] : [])]);
      await shelves.current.write(id, measured());
      stopRenewing();
      const whole = { size, sha256: hash.digest("hex"), expires_at: clock.now() + unusedMs };
      await commit([table.update(id, whole)]);
      if (await table.isDeleted(id)) throw unavailable("The file was deleted while it was written");
      return { ...row, ...whole };
    } catch (error) {
      stopRenewing();
      await this.#discard(row, size > 0);
      throw error;
    }
  }

  /** Takes `file.size` bytes of the owner's quota, or fewer if only `needed` fit. Returns how many it took. */
  #reserve(file: FileRow, needed: number, first: readonly Query[], limits: FileLimits): Promise<number> {
    const { table, commit } = this.#parts;
    return this.#quotaTurns.run(file.owner, async () => {
      await commit([...first, table.update(file.id, { size: file.size })]);
      try {
        return await this.#quota.take(file, needed, limits);
      } catch (error) {
        // The owner's next file must not count this one.
        await commit([table.expire(file.id, Number.MAX_SAFE_INTEGER)]);
        throw error;
      }
    });
  }

  async #discard(row: FileRow, hasBytes: boolean): Promise<void> {
    const { table, commit, log } = this.#parts;
    try {
      await commit(hasBytes ? [table.expire(row.id, Number.MAX_SAFE_INTEGER)] : table.forget(row.id));
      if (hasBytes) await this.#remove(row);
    } catch (err) {
      log.warn({ err, fileId: row.id }, "An unfinished file could not be removed; a later sweep removes it");
    }
  }

  async find(id: string): Promise<WholeFile | undefined> {
    return (await this.table.find([id], clock.now()))[0];
  }

  async *read(file: WholeFile, range: ByteRange = { start: 0, end: file.size }): AsyncGenerator<Uint8Array> {
    let missing = range.end - range.start;
    if (missing === 0) return;
    for await (const piece of this.#parts.shelves.at(file.place).read(file.id, range)) {
      missing -= piece.length;
      if (missing < 0) break;
      yield piece;
    }
    if (missing !== 0) throw new Error(`The file ${file.id} was deleted while it was read, or is damaged`);
  }

  /**
   * Removes the files that have expired, and the bytes of those whose tasks were deleted. Returns their number. If some
   * cannot be removed, it removes the others and then throws.
   */
  async sweep(signal?: AbortSignal): Promise<number> {
    const { table, commit } = this.#parts;
    const now = clock.now();
    const failures: unknown[] = [];
    let removed = 0;
    for (let after: string | undefined = ""; after !== undefined; ) {
      const rows: FileRow[] = await table.expired(now, after, filesPerSweep);
      if (rows.length > 0) await commit(rows.map(({ id }) => table.expire(id, now)));
      for (const row of rows) {
        if (signal?.aborted) return removed;
        // A task may have taken the file since it was listed.
        if (!(await table.isDeleted(row.id))) continue;
        await this.#remove(row).then(
          () => removed++,
          (error) => failures.push(error),
        );
      }
      after = rows[filesPerSweep - 1]?.id;
    }
    if (failures.length > 0) throw failures[0];
    return removed;
  }

  async #remove({ id, place, sha256 }: FileRow): Promise<void> {
    const { table, shelves, commit } = this.#parts;
    await shelves.at(place).remove(id, sha256 !== null);
    await commit(table.forget(id));
  }

  /** Waits for the writes that were cut off to remove what they left. */
  async close(): Promise<void> {
    await Promise.race([Promise.allSettled(this.#writes), backgroundDelay(lastWritesMs)]);
    this.#parts.shelves.close();
  }
}
