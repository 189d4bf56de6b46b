/** The outbox of notifications. A row is committed with its approval request, and deleted when that request closes. */

import { type Kysely, sql } from "kysely";
import { clock } from "../../core/time/clock.js";
import type { Query } from "../driver.js";
import { read } from "../fault.js";
import type { Tables } from "../schema.js";
import type { OpenApproval } from "./approval-queue.js";

export type NotificationRow = Tables["notifications"];
type NotificationKey = Pick<NotificationRow, "id" | "receiver" | "task_id">;

const matchesKey = ({ id, receiver }: NotificationKey): ReturnType<typeof sql<boolean>> =>
  sql<boolean>`receiver = ${receiver} and id = ${id}`;

function locking(taskId: string, query: { compile(): Query }): Query {
  const { sql, parameters } = query.compile();
  return { sql, parameters, locks: `notifications ${taskId}` };
}

export class NotificationTable {
  readonly #db: Kysely<Tables>;
  /** Names the receivers that are told of a new request. There are none unless `notify` is configured. */
  receiversOf: (request: OpenApproval) => readonly string[] = () => [];

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** Returns the queries that queue the notifications of new requests. */
  add(requests: readonly OpenApproval[], skill: string): Query[] {
    return requests.flatMap((request) => {
      const { id, task_id } = request;
      const rows = this.receiversOf(request).map((receiver) => ({
        receiver,
        id,
        task_id,
        skill,
        failures: 0,
        retry_at: 0,
      }));
      return rows.length > 0 ? [locking(task_id, this.#db.insertInto("notifications").values(rows))] : [];
    });
  }

  /** Returns the query that drops a task's undelivered notifications, except those of the requests that are `open`. */
  keepOnly(taskId: string, open: readonly OpenApproval[]): Query {
    const all = this.#db.deleteFrom("notifications").where("task_id", "=", taskId);
    const ids = open.map(({ id }) => id);
    return locking(taskId, ids.length > 0 ? all.where("id", "not in", ids) : all);
  }

  /** The notification that this receiver should get next: the oldest new one, or else the retry that is most overdue. */
  async next(receiver: string): Promise<NotificationRow | undefined> {
    const own = this.#db.selectFrom("notifications").selectAll().where("receiver", "=", receiver);
    return (await read(own.where("retry_at", "<=", clock.now()).orderBy("retry_at").orderBy("id").limit(1)))[0];
  }

  /** Reserves a notification for one attempt, until the time `until`. It has no effect if another replica was first. */
  claim(seen: NotificationRow, worker: string, until: number): Query {
    const update = this.#db.updateTable("notifications").set({ worker, retry_at: until });
    return locking(seen.task_id, update.where(matchesKey(seen)).where("retry_at", "=", seen.retry_at));
  }

  async find(key: NotificationKey): Promise<NotificationRow | undefined> {
    return (await read(this.#db.selectFrom("notifications").selectAll().where(matchesKey(key))))[0];
  }

  /** Releases a notification that was claimed, for another attempt. */
  release(row: NotificationRow, state: Pick<NotificationRow, "failures" | "retry_at">): Query {
    const update = this.#db.updateTable("notifications").set({ ...state, worker: null });
    return locking(row.task_id, update.where(matchesKey(row)).where("worker", "=", row.worker));
  }

  remove(key: NotificationKey): Query {
    return locking(key.task_id, this.#db.deleteFrom("notifications").where(matchesKey(key)));
  }
}
