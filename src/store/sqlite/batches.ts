import type { Database, Statement } from "better-sqlite3";
import { LRUCache } from "lru-cache";
import type { Batch, Refusal } from "../driver.js";

export type Reply = { refusal: Refusal | undefined } | { error: string };

/** Prepares each statement once, since preparing costs more than most runs. */
export function statementsOf(db: Database): LRUCache<string, Statement> {
  return new LRUCache<string, Statement>({ max: 200, memoMethod: (sql) => db.prepare(sql) });
}

/** Returns the function that writes a batch in one transaction. */
export function batchWriter(db: Database): (batch: Batch) => Reply {
  const statements = statementsOf(db);

  function write({ statements: all, queries }: Batch): Refusal | undefined {
    for (const [statement, { head, tail, single, rows, guard }] of all.entries()) {
      if (!rows[0]) continue;
      const prepared = statements.memo(single ?? `${head} (${rows[0].map(() => "?")}) ${tail}`);
      const unchanged: number[] = [];
      for (const [index, row] of rows.entries()) if (prepared.run(row).changes === 0) unchanged.push(index);
      if (guard && unchanged.length > 0) return { statement, rows: unchanged };
    }
    for (const { sql, parameters } of queries) statements.memo(sql).run(parameters);
    return undefined;
  }

  return (batch) => {
    try {
      statements.memo("begin immediate").run();
      const refusal = write(batch);
      if (!refusal) statements.memo("commit").run();
      return { refusal };
    } catch (error) {
      // Two of the operator's commands were adding to their chain at once. A server is the only writer of its own.
      if (String(error).includes("UNIQUE constraint failed: audit.chain")) return { refusal: "audit head" };
      return { error: String(error) };
    } finally {
      if (db.inTransaction) statements.memo("rollback").run();
    }
  };
}
