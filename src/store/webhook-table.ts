/**
 * The outbox. A webhook is a cursor into its task's event log, so committing an event is what makes
 * it due: there is no second write to lose, to race with a registration, or to pay for on a call.
 */

import { type Kysely, sql } from "kysely";
import { clock } from "../core/clock.js";
import type { Query } from "./driver.js";
import { read } from "./fault.js";
import type { Tables } from "./schema.js";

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

function is({ task_id, registrant, id }: WebhookKey): ReturnType<typeof sql<boolean>> {
  return sql<boolean>`task_id = ${task_id} and registrant = ${registrant} and id = ${id}`;
}

/** Stored configs are sealed under this name, so its form cannot change. */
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

  /** One that is there keeps its place in the log, and is tried at once even if it had been given up. */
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
    return locking(key, this.#db.deleteFrom("webhooks").where(is(key)));
  }

  /** Takes a webhook that is free, or still held by the worker that it was seen with. */
  claim(seen: Backlog, worker: string): Query {
    const free = sql<boolean>`(worker is null or worker = ${seen.worker}) and retry_at <= ${clock.now()}`;
    return locking(seen, this.#db.updateTable("webhooks").set({ worker }).where(is(seen)).where(isOpen).where(free));
  }

  /** Does nothing unless the row's worker still holds it. A failure counts only against the config that met it. */
  update(row: WebhookRow, state: DeliveryState): Query {
    const own = this.#db.updateTable("webhooks").set(state).where(is(row)).where("worker", "=", row.worker);
    // After a failover the log may be shorter than the one that was delivered, and its next events must not be skipped.
    const held = own.where(
      sql<boolean>`${state.sent ?? 0} <= (select seq from tasks where tasks.id = webhooks.task_id)`,
    );
    return locking(row, state.failures ? held.where("registration", "=", row.registration) : held);
  }

  async find(key: WebhookKey): Promise<WebhookRow | undefined> {
    return (await read(this.#db.selectFrom("webhooks").selectAll().where(is(key))))[0];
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

  /** The same among about `size` open webhooks of the tasks past `after`. `next` is absent at the end of the table. */
  async scan(after: string, size: number): Promise<{ behind: Backlog[]; next: string | undefined }> {
    const rest = this.#db.selectFrom("webhooks").where(isOpen).where("task_id", ">", after);
    const [last] = await read(rest.select("task_id").orderBy("task_id").limit(1).offset(size));
    const stretch = last ? rest.where("task_id", "<=", last.task_id) : rest;
    return { behind: await read(stretch.select(backlog).where(isBehind)), next: last?.task_id };
  }
}
