/**
 * The tasks that an operator's command wants canceled. A run that streams commits so often that the command's own write
 * could conflict on every attempt, so the server that runs the task is asked to cancel it too.
 */

import type { Kysely } from "kysely";
import type { Query } from "./driver.js";
import { read } from "./fault.js";
import type { Tables } from "./schema.js";

export class CancelRequests {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** The request stays until the task is deleted. */
  add(taskId: string): Query {
    const insert = this.#db.insertInto("cancel_requests").values({ task_id: taskId });
    return insert.onConflict((conflict) => conflict.doNothing()).compile();
  }

  async all(): Promise<string[]> {
    return (await read(this.#db.selectFrom("cancel_requests").select("task_id"))).map(({ task_id }) => task_id);
  }
}
