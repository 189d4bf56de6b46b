/**
 * The outbox. A webhook is a cursor into its task's event log, so committing an event is enough to make it due. There
 * is no second write that could be lost, race with a registration, or slow down a call.
 */

import { type Kysely, sql } from "kysely";
import { clock } from "../../core/time/clock.js";
import type { Query } from "../driver.js";
import { read } from "../fault.js";
import type { Tables } from "../schema.js";

export type WebhookRow = Tables["webhooks"];
export type WebhookKey = Pick<WebhookRow, "task_id" | "registrant" | "id">;
export type NewWebhook = WebhookKey & Pick<WebhookRow, "receiver" | "registration" | "sent">;
export type Backlog = WebhookKey & Pick<WebhookRow, "receiver" | "worker" | "retry_at" | "failing_since">;
export type DeliveryState = Partial<
  Pick<WebhookRow, "sent" | "open" | "worker" | "failures" | "failing_since" | "retry_at">
>;

const isOpen = sql<boolean>`open = 1`;
const isBehind = sql<boolean>`sent < (select seq from tasks where tasks.id = webhooks.task_id)`;
const backlog = ["task_id", "registrant", "id", "receiver", "worker", "retry_at", "failing_since"] as const;

function matchesKey({ task_id, registrant, id }: WebhookKey): ReturnType<typeof sql<boolean>> {
  return sql<boolean>`task_id = ${task_id} and registrant = ${registrant} and id = ${id}`;
}

/**
 * Returns a webhook's unique name. Stored configs are encrypted with this name bound in, so its format must not change.
 */
export function nameOf({ task_id, registrant, id }: WebhookKey): string {
  return `${task_id} ${registrant} ${id}`;
}

function locking(key: WebhookKey, query: { compile(): Query }): Query {
  const { sql, parameters } = query.compile();
  return { sql, parameters, locks: nameOf(key) };
}

export class WebhookTable {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /**
   * Inserts or updates a webhook. An existing webhook keeps its position in the log, and is retried at once, even if
   * delivery had been abandoned.
   */
  put(webhook: NewWebhook): Query {
    const fresh = { failures: 0, failing_since: null, retry_at: 0 };
    const { receiver, registration } = webhook;
    const open = sql<number>`case when webhooks.failures > 0 then 1 else webhooks.open end`;
    const insert = this.#db.insertInto("webhooks").values({ ...webhook, ...fresh, open: 1 });
    return locking(
      webhook,
      insert.onConflict((conflict) =>
        conflict.columns(["task_id", "registrant", "id"]).doUpdateSet({ receiver, registration, ...fresh, open }),
      ),
    );
  }

  /** Stops delivery for a task whose log cannot be read. */
  closeAll(taskId: string): Query {
    return this.#db.updateTable("webhooks").set({ open: 0, worker: null }).where("task_id", "=", taskId).compile();
  }

  remove(key: WebhookKey): Query {
    return locking(key, this.#db.deleteFrom("webhooks").where(matchesKey(key)));
  }

  /** Claims a webhook for `worker`, if it has no worker or still has the one in `seen`. */
  claim(seen: Backlog, worker: string): Query {
    const free = sql<boolean>`(worker is null or worker = ${seen.worker}) and retry_at <= ${clock.now()}`;
    return locking(
      seen,
      this.#db.updateTable("webhooks").set({ worker }).where(matchesKey(seen)).where(isOpen).where(free),
    );
  }

  /**
   * Updates the delivery state, but only if the row's worker still holds the webhook. A failure is recorded only if the
   * config has not been replaced since the attempt.
   */
  update(row: WebhookRow, state: DeliveryState): Query {
    const own = this.#db.updateTable("webhooks").set(state).where(matchesKey(row)).where("worker", "=", row.worker);
    // After a failover the log may be shorter than what was delivered. `sent` must not pass its end, or new events
    // would be skipped.
    const held = own.where(
      sql<boolean>`${state.sent ?? 0} <= (select seq from tasks where tasks.id = webhooks.task_id)`,
    );
    return locking(row, state.failures ? held.where("registration", "=", row.registration) : held);
  }

  async find(key: WebhookKey): Promise<WebhookRow | undefined> {
    return (await read(this.#db.selectFrom("webhooks").selectAll().where(matchesKey(key))))[0];
  }

  of(taskId: string, registrant: string): Promise<WebhookRow[]> {
    const query = this.#db.selectFrom("webhooks").selectAll().where("task_id", "=", taskId);
    return read(query.where("registrant", "=", registrant).orderBy("id"));
  }

  /** The webhooks of these tasks that have events to deliver. */
  behind(taskIds: readonly string[]): Promise<Backlog[]> {
    const query = this.#db.selectFrom("webhooks").select(backlog).where("task_id", "in", taskIds);
    return read(query.where(isOpen).where(isBehind));
  }

  /**
   * Like `behind`, for about `size` open webhooks of tasks with ids greater than `after`. `next` is undefined at the
   * end of the table.
   */
  async scan(after: string, size: number): Promise<{ behind: Backlog[]; next: string | undefined }> {
    const rest = this.#db.selectFrom("webhooks").where(isOpen).where("task_id", ">", after);
    const [last] = await read(rest.select("task_id").orderBy("task_id").limit(1).offset(size));
    const stretch = last ? rest.where("task_id", "<=", last.task_id) : rest;
    return { behind: await read(stretch.select(backlog).where(isBehind)), next: last?.task_id };
  }
}
