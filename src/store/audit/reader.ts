import type { Kysely } from "kysely";
import type { AuditRecord } from "../../core/audit-record.js";
import type { Outcome } from "../../core/decision.js";
import { firstIdAt } from "../../core/id.js";
import type { StoreKeys } from "../keys.js";
import type { Tables } from "../schema.js";
import { type ChainHead, chainStart, link } from "./chain.js";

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

export interface Verification {
  readonly records: number;
  readonly heads: readonly ChainHead[];
  readonly problems: readonly string[];
}

const pageSize = 2000;
const maxProblems = 100;

/** Reads the audit log a page at a time, so that memory use stays constant and a running server is not blocked. */
export class AuditReader {
  readonly #db: Kysely<Tables>;
  readonly #keys: StoreKeys;

  constructor(db: Kysely<Tables>, keys: StoreKeys) {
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
        const record = JSON.parse(body) as AuditRecord;
        if (matches(record, filter)) yield record;
        after = id;
      }
      if (rows.length < pageSize) return;
    }
  }

  /** Checks every link, and that each head in `kept` is still in its chain. */
  async verify(kept: readonly ChainHead[] = []): Promise<Verification> {
    const heads: ChainHead[] = [];
    const problems: string[] = [];
    const unseen = new Set(kept);
    let records = 0;
    for (const { chain } of await this.#db.selectFrom("audit").select("chain").distinct().orderBy("chain").execute()) {
      let head = chainStart(chain);
      for await (const rows of this.#pages(chain)) {
        for (const row of rows) {
          const problem = this.#problemWith(head, row);
          if (problem && problems.length < maxProblems) problems.push(`chain ${chain}: ${problem}`);
          head = { chain, seq: row.seq, mac: row.mac };
          for (const each of unseen)
            if (each.chain === chain && each.seq === row.seq && each.mac === row.mac) unseen.delete(each);
        }
        records += rows.length;
      }
      heads.push(head);
    }
    for (const { chain, seq } of unseen)
      problems.push(`chain ${chain}: the kept head, record ${seq}, is gone: the tail was cut`);
    return { records, heads, problems };
  }

  close(): Promise<void> {
    return this.#db.destroy();
  }

  async *#pages(chain: number): AsyncGenerator<Tables["audit"][]> {
    const query = this.#db.selectFrom("audit").selectAll().where("chain", "=", chain).orderBy("seq").limit(pageSize);
    let rows = await query.execute();
    for (let last = rows.at(-1); last; last = rows.at(-1)) {
      yield rows;
      rows = await query.where("seq", ">", last.seq).execute();
    }
  }

  #problemWith(before: ChainHead, row: Tables["audit"]): string | undefined {
    if (row.seq !== before.seq + 1) return `records ${before.seq + 1} to ${row.seq - 1} were removed`;
    if (link(this.#keys.audit, before, row.body).mac !== row.mac) return `record ${row.seq} was edited or moved`;
    // Listing finds records by these columns, so a changed one could hide a record.
    const { id, taskId = null } = JSON.parse(row.body) as AuditRecord;
    return id === row.id && taskId === row.task_id ? undefined : `record ${row.seq} was filed under another id`;
  }
}

function matches(record: AuditRecord, { caller, contextId, outcome }: AuditFilter): boolean {
  if (outcome !== undefined && record.outcome !== outcome) return false;
  if (contextId !== undefined && record.contextId !== contextId) return false;
  if (caller === undefined) return true;
  const names = [caller, `user:${caller}`, `workload:${caller}`];
  return [record.user, record.workload].some((name) => name !== undefined && names.includes(name));
}
