/** The queries that find expired tasks, and delete tasks. */
import { type Kysely, sql } from "kysely";
import { firstIdAt } from "../core/id.js";
import { slices } from "../core/slices.js";
import type { Query } from "./driver.js";
import { read } from "./fault.js";
import { FileTable } from "./files/file-table.js";
import type { Tables } from "./schema.js";
import type { Position } from "./task-reader.js";

/** The databases limit the number of parameters in one statement. */
const keysPerQuery = 1000;

const among = (column: string, values: readonly string[]): ReturnType<typeof sql<boolean>> =>
  sql<boolean>`${sql.ref(column)} in (${sql.join(values)})`;

export class Expiry {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** Finds tasks with ids greater than `after` that ended before `time` and have no webhook deliveries left. */
  find(time: Date, after: string, limit: number): Promise<Position[]> {
    const undelivered = sql<boolean>`exists (select 1 from webhooks where task_id = tasks.id and open = 1)`;
    const old = this.#db.selectFrom("tasks").where("id", ">", after).where("id", "<", firstIdAt(time));
    const ended = old.where("worker", "is", null).where("wake_at", "is", null).where("status_at", "<", time.getTime());
    return read(ended.where(sql<boolean>`not ${undelivered}`).select(["id", "seq"]).orderBy("id").limit(limit));
  }

  /** Deletes those of these message keys that lead to one of the tasks. */
  removeMessages(taskIds: readonly string[], messageKeys: readonly string[]): Query[] {
    return slices(messageKeys, keysPerQuery).map((keys) =>
      this.#db.deleteFrom("messages").where(among("id", keys)).where(among("task_id", taskIds)).compile(),
    );
  }

  /** Deletes the message keys of damaged tasks, whose keys cannot be recomputed. The query scans the whole table. */
  removeMessagesOf(taskIds: readonly string[]): Query {
    return this.#db.deleteFrom("messages").where("task_id", "in", taskIds).compile();
  }

  /**
   * Returns the queries that delete the tasks. `slot` is this replica's slot. The queries are idempotent, even when two
   * replicas run them at once. They close the tasks' files too; `store.files.sweep()` then removes the bytes.
   */
  remove(taskIds: readonly string[], slot: number): Query[] {
    const db = this.#db;
    const listed = db.selectFrom("tasks").where(among("id", taskIds)).where("state", "!=", 0);
    const group = ["tenant", "owner", "skill", "state"] as const;
    const fewer = listed.select([...group, sql.lit(slot).as("slot"), sql`-count(*)`.as("n")]).groupBy(group);
    const uncount = db
      .insertInto("counts")
      .columns([...group, "slot", "n"])
      .expression(fewer)
      .onConflict((conflict) => conflict.columns([...group, "slot"]).doUpdateSet({ n: sql`counts.n + excluded.n` }));
    return [
      // This no-op update locks a row, so that replicas delete one at a time. Otherwise two could subtract the same
      // tasks from `counts`.
      db.updateTable("meta").set({ value: sql`value` }).where("name", "=", "format"),
      uncount,
      db.deleteFrom("tasks").where(among("id", taskIds)),
      db.deleteFrom("events").where(among("task_id", taskIds)),
      db.deleteFrom("webhooks").where(among("task_id", taskIds)),
      db.deleteFrom("approvals").where(among("task_id", taskIds)),
      db.deleteFrom("connection_waits").where(among("task_id", taskIds)),
      db.deleteFrom("notifications").where(among("task_id", taskIds)),
      db.deleteFrom("cancel_requests").where(among("task_id", taskIds)),
    ]
      .map((query): Query => query.compile())
      .concat(new FileTable(db).release(taskIds));
  }
}
