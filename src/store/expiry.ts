/** The queries behind retention. The audit log is not among what they delete: a chain with a gap would not verify. */
import { type Kysely, sql } from "kysely";
import { firstIdAt } from "../core/id.js";
import { slices } from "../core/slices.js";
import type { Query } from "./driver.js";
import { read } from "./fault.js";
import type { Tables } from "./schema.js";
import type { Position } from "./task-reader.js";

/** A statement takes only so many parameters. */
const keysPerQuery = 1000;

export class Expiry {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** The tasks past `after` that ended before `time`, and have nothing left to deliver. */
  find(time: Date, after: string, most: number): Promise<Position[]> {
    const undelivered = sql<boolean>`exists (select 1 from webhooks where task_id = tasks.id and open = 1)`;
    const old = this.#db.selectFrom("tasks").where("id", ">", after).where("id", "<", firstIdAt(time));
    const ended = old.where("worker", "is", null).where("wake_at", "is", null).where("status_at", "<", time.getTime());
    return read(ended.where(sql<boolean>`not ${undelivered}`).select(["id", "seq"]).orderBy("id").limit(most));
  }

  /** For damaged tasks, whose message keys cannot be worked out. It reads the whole table. */
  removeMessagesOf(taskIds: readonly string[]): Query {
    return this.#db.deleteFrom("messages").where("task_id", "in", taskIds).compile();
  }

  /** `slot` is the writer's own. Running these twice, or on two replicas at once, does the same as once. */
  remove(taskIds: readonly string[], messageKeys: readonly string[], slot: number): Query[] {
    const db = this.#db;
    const among = (column: string, values: readonly string[]): ReturnType<typeof sql<boolean>> =>
      sql<boolean>`${sql.ref(column)} in (${sql.join(values)})`;
    const listed = db.selectFrom("tasks").where(among("id", taskIds)).where("state", "!=", 0);
    const group = ["tenant", "owner", "skill", "state"] as const;
    const fewer = listed.select([...group, sql.lit(slot).as("slot"), sql`-count(*)`.as("n")]).groupBy(group);
    const uncount = db
      .insertInto("counts")
      .columns([...group, "slot", "n"])
      .expression(fewer)
      .onConflict((conflict) => conflict.columns([...group, "slot"]).doUpdateSet({ n: sql`counts.n + excluded.n` }));
    return [
      // Takes turns with other replicas, so that each sees what the one before it has deleted.
      db.updateTable("meta").set({ value: sql`value` }).where("name", "=", "format"),
      uncount,
      db.deleteFrom("tasks").where(among("id", taskIds)),
      db.deleteFrom("events").where(among("task_id", taskIds)),
      db.deleteFrom("webhooks").where(among("task_id", taskIds)),
      ...slices(messageKeys, keysPerQuery).map((keys) =>
        db.deleteFrom("messages").where(among("id", keys)).where(among("task_id", taskIds)),
      ),
    ].map((query) => query.compile());
  }
}
