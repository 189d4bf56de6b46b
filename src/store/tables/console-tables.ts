/** The tables that only the console reads. They hold digests and ids: no token, no name and no task content. */

import { type Kysely, sql } from "kysely";
import type { AuditRecord } from "../../core/audit-record.js";
import { parseRecord } from "../audit/chain.js";
import type { Query } from "../driver.js";
import { read } from "../fault.js";
import type { Tables } from "../schema.js";

/** The sessions that have not ended. A session's content is in its browser's cookie. */
export class SessionTable {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  add(id: string, expiresAt: number): Query {
    return this.#db.insertInto("sessions").values({ id, expires_at: expiresAt }).compile();
  }

  remove(id: string): Query {
    return { ...this.#db.deleteFrom("sessions").where("id", "=", id).compile(), locks: "sessions" };
  }

  removeExpired(now: number): Query {
    return { ...this.#db.deleteFrom("sessions").where("expires_at", "<=", now).compile(), locks: "sessions" };
  }

  async has(id: string): Promise<boolean> {
    return (await read(this.#db.selectFrom("sessions").select("id").where("id", "=", id))).length > 0;
  }
}

/** What belongs to one person, whichever workloads they use. A person is named by their `personKey`. */
export class People {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** Returns the person's `ownerKey` for each workload that has started a task in their name. */
  async owners(person: string): Promise<string[]> {
    const rows = await read(this.#db.selectFrom("owners").select("owner").where("person", "=", person));
    return rows.map(({ owner }) => owner);
  }

  addOwner(owner: string, person: string): Query {
    const insert = this.#db.insertInto("owners").values({ owner, person });
    return { ...insert.onConflict((conflict) => conflict.doNothing()).compile(), locks: `owner ${owner}` };
  }

  /** Returns the owners who have a task that has ended or parked, and whose person is not known yet. */
  async unknownOwners(): Promise<string[]> {
    const unknown = sql<boolean>`not exists (select 1 from owners where owners.owner = counts.owner)`;
    const rows = await read(this.#db.selectFrom("counts").select("owner").distinct().where(unknown));
    return rows.map(({ owner }) => owner);
  }

  /** Returns the id of one of the owner's tasks that has ended or parked. */
  async anyTaskOf(owner: string): Promise<string | undefined> {
    const tasks = this.#db.selectFrom("tasks").select("id").where("owner", "=", owner);
    return (await read(tasks.where(sql<boolean>`state != 2 and state != 0`).limit(1)))[0]?.id;
  }

  /** Notes that the audit record `id` holds the person's verdict on a request. */
  addVerdict(person: string, id: string, approvalId: string): Query {
    return this.#db.insertInto("verdicts").values({ person, id, approval_id: approvalId }).compile();
  }

  /** Returns the audit record of one verdict on a request, whoever gave it. */
  async anyVerdictOn(approvalId: string): Promise<AuditRecord | undefined> {
    const query = this.#db.selectFrom("verdicts").innerJoin("audit", "audit.id", "verdicts.id").select("audit.body");
    const [row] = await read(query.where("approval_id", "=", approvalId).limit(1));
    return row && parseRecord(row.body);
  }

  /** Returns the audit records of the person's verdicts, newest first. */
  async verdicts(
    person: string,
    { before, approvalId }: { readonly before?: string; readonly approvalId?: string },
    size: number,
  ): Promise<AuditRecord[]> {
    let query = this.#db.selectFrom("verdicts").innerJoin("audit", "audit.id", "verdicts.id").select("audit.body");
    if (before !== undefined) query = query.where("verdicts.id", "<", before);
    if (approvalId !== undefined) query = query.where("approval_id", "=", approvalId);
    const rows = await read(query.where("person", "=", person).orderBy("verdicts.id", "desc").limit(size));
    return rows.map(({ body }) => parseRecord(body));
  }
}
