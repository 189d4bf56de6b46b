import type { Database, Statement } from "better-sqlite3";
import { LRUCache } from "lru-cache";
import { getOrAdd } from "../../core/get-or-add.js";
import type { Batch, Refusal } from "../driver.js";

/**
 * A statement to run once for each row. `guarded` is its number in the batch, if it must change every row. It is a
 * tuple because it crosses to another thread, and copying an object costs several times as much.
 */
export type BoundStatement = readonly [sql: string, rows: readonly (readonly unknown[])[], guarded?: number];

/** It is undefined if the transaction was stored. */
export type Reply = Refusal | { readonly error: string } | undefined;

/** The statement for one row, by the `head` of the statement for many. */
const singles = new Map<string, string>();

export function bindStatements({ statements, queries }: Batch): BoundStatement[] {
  const bound: BoundStatement[] = [];
  for (const [index, { head, tail, single, rows, guard }] of statements.entries()) {
    const [first] = rows;
    if (!first) continue;
    const sql = single ?? getOrAdd(singles, head, () => `${head} (${first.map(() => "?")}) ${tail}`);
    bound.push(guard ? [sql, rows, index] : [sql, rows]);
  }
  for (const { sql, parameters } of queries) bound.push([sql, [parameters]]);
  return bound;
}

/** Prepares each statement once, since preparing costs more than most runs. */
export function statementsOf(db: Database): LRUCache<string, Statement> {
  return new LRUCache<string, Statement>({ max: 200, memoMethod: (sql) => db.prepare(sql) });
}

/** Returns the function that runs statements in one transaction. */
export function batchWriter(db: Database): (bound: readonly BoundStatement[]) => Reply {
  const statements = statementsOf(db);
  const [begin, commit] = [db.prepare("begin immediate"), db.prepare("commit")];

  function write(bound: readonly BoundStatement[]): Refusal | undefined {
    for (const [sql, rows, guarded] of bound) {
      const prepared = statements.memo(sql);
      const unchanged: number[] = [];
      for (const [index, row] of rows.entries()) if (prepared.run(row).changes === 0) unchanged.push(index);
      if (guarded !== undefined && unchanged.length > 0) return { statement: guarded, rows: unchanged };
    }
    return undefined;
  }

  return (bound) => {
    try {
      begin.run();
      const refusal = write(bound);
      if (!refusal) commit.run();
      return refusal;
    } catch (error) {
      // Two of the operator's commands were adding to their chain at once. A server is the only writer of its own.
      if (String(error).includes("UNIQUE constraint failed: audit.chain")) return "audit head";
      return { error: String(error) };
    } finally {
      if (db.inTransaction) statements.memo("rollback").run();
    }
  };
}
