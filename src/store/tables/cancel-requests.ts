/**
 * The tasks that a caller or an operator wants canceled, and that another process may be running. A run that streams
 * commits so often that the asker's own write could conflict on every attempt, so each server reads these and cancels
 * its own runs.
 */

import type { Kysely } from "kysely";
import type { Query } from "../driver.js";
import { read } from "../fault.js";
import type { Tables } from "../schema.js";

export class CancelRequests {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** The request stays until it is removed, or the task is deleted. */
  add(taskId: string): Query {
    const insert = this.#db.insertInto("cancel_requests").values({ task_id: taskId });
    return insert.onConflict((conflict) => conflict.doNothing()).compile();
  }

  remove(taskId: string): Query {
    return this.#db.deleteFrom("cancel_requests").where("task_id", "=", taskId).compile();
  }

  async all(): Promise<string[]> {
    return (await read(this.#db.selectFrom("cancel_requests").select("task_id"))).map(({ task_id }) => task_id);
  }
}
