import type { Kysely } from "kysely";
import type { AuditRecord } from "../../core/audit-record.js";
import type { Outcome } from "../../core/decision.js";
import { firstIdAt } from "../../core/id.js";
import type { KeyRing } from "../keys/key-ring.js";
import type { Tables } from "../schema.js";
import { type ChainHead, parseRecord } from "./chain.js";
import { Chains, pageSize } from "./chains.js";
import type { Cursor } from "./cursor.js";
import { AuditFollower } from "./follower.js";
import { type Verification, verifyChains } from "./verify.js";

export interface AuditFilter {
  /** A decision id. */
  readonly id?: string;
  readonly since?: Date;
  /** Exclusive. */
  readonly until?: Date;
  /** A user or workload, with or without its `user:` or `workload:`. */
  readonly caller?: string;
  readonly taskId?: string;
  readonly contextId?: string;
  readonly outcome?: Outcome;
}

/** Reads the audit log a page at a time, so that memory use stays constant and a running server is not blocked. */
export class AuditReader {
  readonly #db: Kysely<Tables>;
  readonly #keys: KeyRing | undefined;

  /** Only `verify` needs the keys. */
  constructor(db: Kysely<Tables>, keys?: KeyRing) {
    this.#db = db;
    this.#keys = keys;
  }

  /** Oldest first. */
  async *list(filter: AuditFilter = {}): AsyncGenerator<AuditRecord> {
    let query = this.#db.selectFrom("audit").select(["id", "body"]).orderBy("id").limit(pageSize);
    if (filter.id !== undefined) query = query.where("id", "=", filter.id);
    if (filter.taskId !== undefined) query = query.where("task_id", "=", filter.taskId);
    if (filter.until) query = query.where("id", "<", firstIdAt(filter.until));
    for (let after = filter.since ? firstIdAt(filter.since) : ""; ; ) {
      const rows = await query.where("id", ">", after).execute();
      for (const { id, body } of rows) {
        const record = parseRecord(body);
        if (matches(record, filter)) yield record;
        after = id;
      }
      if (rows.length < pageSize) return;
    }
  }

  /** Checks every link, and that each head in `kept` is still in its chain. */
  verify(kept: readonly ChainHead[] = []): Promise<Verification> {
    if (!this.#keys) throw new Error("Verifying the audit log takes its keys");
    return verifyChains(new Chains(this.#db), this.#keys, kept);
  }

  follow(after: Cursor, onGap: (description: string) => void): AuditFollower {
    return new AuditFollower(this.#db, after, onGap);
  }

  close(): Promise<void> {
    return this.#db.destroy();
  }
}

export function matches(record: AuditRecord, filter: AuditFilter): boolean {
  const { id, taskId, since, until, caller, contextId, outcome } = filter;
  if ((id !== undefined && record.id !== id) || (taskId !== undefined && record.taskId !== taskId)) return false;
  if ((since && record.id < firstIdAt(since)) || (until && record.id >= firstIdAt(until))) return false;
  if (outcome !== undefined && record.outcome !== outcome) return false;
  if (contextId !== undefined && record.contextId !== contextId) return false;
  if (caller === undefined) return true;
  const names = [caller, `user:${caller}`, `workload:${caller}`];
  return [record.user, record.workload].some((name) => name !== undefined && names.includes(name));
}
