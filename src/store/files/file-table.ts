/**
 * The rows that say which files exist, and which tasks hold them. A row is written before the first of its file's bytes
 * and deleted after the last, so no crash leaves bytes that nothing knows of. `expires_at` tells a file's state:
 *
 * - a time, without `sha256`: it is being written, and its writer keeps moving that time;
 * - a time, with `sha256`: it waits for a task to take it;
 * - null: a task holds it;
 * - 0: it is deleted, and only its bytes are left to remove.
 */
import { type Kysely, sql, type Updateable } from "kysely";
import type { Query } from "../driver.js";
import { read } from "../fault.js";
import type { Tables } from "../schema.js";

export type FileRow = Tables["files"];
/** The row of a file that is completely written. */
export type WholeFile = FileRow & { readonly sha256: string };

const deleted = 0;
const maxTasksOfFile = 20;

export class FileTable {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** Returns those of the files that are whole, and have not expired by `time`. */
  async find(ids: readonly string[], time: number): Promise<WholeFile[]> {
    const rows = await read(this.#db.selectFrom("files").selectAll().where("id", "in", ids));
    return rows.filter((row): row is WholeFile => row.sha256 !== null && (row.expires_at ?? Infinity) > time);
  }

  /** The latest tasks that hold a file. Only an upload that several messages name has more than one. */
  async tasksOf(id: string): Promise<string[]> {
    const links = this.#db.selectFrom("task_files").select("task_id").where("file_id", "=", id);
    return (await read(links.orderBy("task_id", "desc").limit(maxTasksOfFile))).map(({ task_id }) => task_id);
  }

  /** Counts an owner's uploads that no task holds, or all of the owner's files. */
  async usage(owner: string, which: "unused" | "all"): Promise<{ files: number; bytes: number }> {
    const owned = this.#db.selectFrom("files").where("owner", "=", owner);
    const counted =
      which === "unused"
        ? owned.where("expires_at", ">", deleted).where("uploaded", "=", 1)
        : owned.where(sql<boolean>`coalesce(expires_at, 1) != ${sql.lit(deleted)}`);
    const [row] = await read(counted.select([sql`count(*)`.as("files"), sql`sum(size)`.as("bytes")]));
    return { files: Number(row?.files), bytes: Number(row?.bytes) };
  }

  /** Returns the next files after the id `after` that have expired by `time`, or are deleted. */
  expired(time: number, after: string, limit: number): Promise<FileRow[]> {
    const due = this.#db.selectFrom("files").selectAll().where("expires_at", "<=", time);
    // With a plain `id`, a database may prefer to walk through every file in the order of the primary key.
    const id = sql<string>`id || ''`;
    return read(due.where(id, ">", after).orderBy(id).limit(limit));
  }

  async isDeleted(id: string): Promise<boolean> {
    const [row] = await read(this.#db.selectFrom("files").select("expires_at").where("id", "=", id));
    return !row || row.expires_at === deleted;
  }

  add(row: FileRow): Query {
    return this.#db
      .insertInto("files")
      .values(row)
      .onConflict((conflict) => conflict.doNothing())
      .compile();
  }

  /** Changes a file that no task holds yet. It never brings a deleted file back. */
  update(id: string, change: Updateable<FileRow>): Query {
    const query = this.#db.updateTable("files").set(change).where("id", "=", id).where("expires_at", ">", deleted);
    return { ...query.compile(), locks: `file ${id}` };
  }

  /** Deletes a file that no task holds, unless its expiry has been moved past `time`. */
  expire(id: string, time: number): Query {
    const query = this.#db.updateTable("files").set({ expires_at: deleted }).where("id", "=", id);
    return { ...query.where("expires_at", "<=", time).compile(), locks: `file ${id}` };
  }

  /** Deletes the uploads of these owners that no task holds. */
  expireUnused(owners: readonly string[]): Query {
    const unused = this.#db.updateTable("files").set({ expires_at: deleted }).where("expires_at", ">", deleted);
    return unused.where("uploaded", "=", 1).where("owner", "in", owners).compile();
  }

  /** Makes the file go when the task goes. */
  link(taskId: string, id: string): Query {
    return this.#db
      .insertInto("task_files")
      .values({ task_id: taskId, file_id: id })
      .onConflict((conflict) => conflict.doNothing())
      .compile();
  }

  /** Makes the file a part of the task, so that it no longer expires. */
  keep(taskId: string, id: string): Query[] {
    return [this.link(taskId, id), this.update(id, { expires_at: null })];
  }

  /** Deletes the files of these tasks, except those that another task holds too. `Files.sweep` then removes the bytes. */
  release(taskIds: readonly string[]): Query[] {
    const db = this.#db;
    const theirs = db.selectFrom("task_files").select("file_id").where("task_id", "in", taskIds);
    const heldElsewhere = sql<boolean>`exists (select 1 from task_files
      where file_id = files.id and task_id not in (${sql.join(taskIds)}))`;
    return [
      db
        .updateTable("files")
        .set({ expires_at: deleted })
        .where("id", "in", theirs)
        .where(sql<boolean>`not ${heldElsewhere}`),
      db.deleteFrom("task_files").where("task_id", "in", taskIds),
    ].map((query) => query.compile());
  }

  /** Deletes the rows of a file whose bytes are gone. */
  forget(id: string): Query[] {
    return [
      { ...this.#db.deleteFrom("files").where("id", "=", id).compile(), locks: `file ${id}` },
      { ...this.#db.deleteFrom("task_files").where("file_id", "=", id).compile(), locks: `file ${id}` },
    ];
  }
}
