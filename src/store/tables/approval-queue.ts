import type { Kysely } from "kysely";
import { confirmation } from "../../core/decision.js";
import type { Query } from "../driver.js";
import { read } from "../fault.js";
import type { Tables } from "../schema.js";

export type OpenApproval = Tables["approvals"];

/** The approval requests that wait for someone. */
export class ApprovalQueue {
  readonly #db: Kysely<Tables>;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** Returns the queries that replace a task's open requests with `open`. */
  replace(taskId: string, open: readonly OpenApproval[]): Query[] {
    const clear = this.#db.deleteFrom("approvals").where("task_id", "=", taskId).compile();
    return [clear, ...open.map((row) => this.#db.insertInto("approvals").values(row).compile())];
  }

  async find(id: string): Promise<OpenApproval | undefined> {
    return (await read(this.#db.selectFrom("approvals").selectAll().where("id", "=", id)))[0];
  }

  async roles(tenant: string): Promise<string[]> {
    return (await read(this.#db.selectFrom("approvals").select("role").distinct().where("tenant", "=", tenant))).map(
      ({ role }) => role,
    );
  }

  /**
   * Returns a page of open requests, oldest first: other people's requests for the approver's roles, and the approver's
   * own requests for confirmation.
   */
  page(
    approver: { tenant: string; user: string; roles: readonly string[] },
    after: string,
    size: number,
  ): Promise<OpenApproval[]> {
    const { tenant, user, roles } = approver;
    const query = this.#db
      .selectFrom("approvals")
      .selectAll()
      .where("tenant", "=", tenant)
      .where("role", "in", [...roles, confirmation])
      .where((row) =>
        row.or([
          row.and([row("role", "=", confirmation), row("requester", "=", user)]),
          row.and([row("role", "!=", confirmation), row("requester", "!=", user)]),
        ]),
      );
    return read(query.where("id", ">", after).orderBy("id").limit(size));
  }
}
