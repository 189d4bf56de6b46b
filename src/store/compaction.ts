/** Replaces a task's many small rows by a few. The events and their numbers stay, so no reader notices. */
import { sql } from "kysely";
import type { Driver, Rows } from "./driver.js";
import type { EventRow } from "./events.js";
import { read } from "./fault.js";
import type { Tables } from "./schema.js";

type Task = Pick<Tables["tasks"], "id" | "seq" | "writer" | "compacted">;

/**
 * Returns the statement that marks each task as compacted up to `upTo`. It skips a task that has changed, or that
 * another replica compacted first.
 */
function markCompacted(tasks: readonly (Task & { readonly upTo: number; readonly more: boolean })[]): Rows {
  return {
    head: "update tasks set (compacted, to_compact) = (v.up_to::integer, v.more::integer) from (values",
    tail: `) as v (up_to, more, task, seq, writer, compacted) where tasks.id = v.task
      and (tasks.seq, tasks.writer, tasks.compacted) = (v.seq::integer, v.writer::integer, v.compacted::integer)`,
    single:
      "update tasks set (compacted, to_compact) = (?, ?) where id = ? and seq = ? and writer = ? and compacted = ?",
    rows: tasks.map(({ id, seq, writer, compacted, upTo, more }) => [upTo, Number(more), id, seq, writer, compacted]),
  };
}

export class Compaction {
  readonly #driver: Driver;

  constructor(driver: Driver) {
    this.#driver = driver;
  }

  /** The ids of some of the tasks that are due, the newest first. */
  async due(limit: number): Promise<string[]> {
    const tasks = this.#driver.db.selectFrom("tasks").select("id").where(sql<boolean>`to_compact = 1`);
    return (await read(tasks.orderBy("id", "desc").limit(limit))).map(({ id }) => id);
  }

  /** Marks tasks as compacted without changing their rows. */
  skip(tasks: readonly Task[]): Promise<void> {
    return this.#unmark(tasks.map((task) => ({ ...task, upTo: task.seq })));
  }

  /** Takes tasks off the compaction queue until a later write marks them again. */
  postpone(tasks: readonly Task[]): Promise<void> {
    return this.#unmark(tasks.map((task) => ({ ...task, upTo: task.compacted })));
  }

  async #unmark(tasks: readonly (Task & { readonly upTo: number })[]): Promise<void> {
    const statements = [markCompacted(tasks.map((task) => ({ ...task, more: false })))];
    if (tasks.length > 0) await this.#driver.commit({ statements, queries: [] });
  }

  /**
   * Replaces the stored rows after `task.compacted` with `rows`, up to the last event in `rows`. Returns false if the
   * task has changed.
   */
  async replace(task: Task, rows: readonly EventRow[]): Promise<boolean> {
    const upTo = rows.at(-1)?.seq ?? task.compacted;
    const { db } = this.#driver;
    const own = db.deleteFrom("events").where("task_id", "=", task.id);
    const remove = own.where("follows", ">=", task.compacted).where("follows", "<", upTo);
    const insert = rows.map((row) => db.insertInto("events").values({ task_id: task.id, ...row }));
    const batch = {
      statements: [{ ...markCompacted([{ ...task, upTo, more: upTo < task.seq }]), guard: { columns: ["id"], at: 2 } }],
      queries: [remove, ...insert].map((query) => query.compile()).map(({ sql, parameters }) => ({ sql, parameters })),
    };
    return (await this.#driver.commit(batch)) === undefined;
  }
}
