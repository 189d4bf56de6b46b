/** Reads the audit chains in the order of their records, while servers add to them and retention shortens them. */
import type { Kysely } from "kysely";
import { readFormat } from "../migrations.js";
import type { Tables } from "../schema.js";
import { type Checkpoint, readCheckpoint } from "./checkpoint.js";

export type AuditRow = Tables["audit"];

export const pageSize = 2000;

export class Chains {
  readonly #db: Kysely<Tables>;
  #hasCheckpoints = false;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  /** The numbers of the chains. Each takes one look at the index, where `distinct` would read all of it. */
  async numbers(): Promise<number[]> {
    const numbers: number[] = [];
    const first = this.#db.selectFrom("audit").select("chain").orderBy("chain").limit(1);
    for (
      let row = await first.executeTakeFirst();
      row;
      row = await first.where("chain", ">", row.chain).executeTakeFirst()
    )
      numbers.push(row.chain);
    const shortened = (await this.#mayHaveCheckpoints())
      ? await this.#db.selectFrom("audit_checkpoints").select("chain").execute()
      : [];
    return [...new Set([...numbers, ...shortened.map(({ chain }) => chain)])].sort((one, other) => one - other);
  }

  async checkpoint(chain: number): Promise<Checkpoint | undefined> {
    return (await this.#mayHaveCheckpoints()) ? readCheckpoint(this.#db, chain) : undefined;
  }

  page(chain: number, after: number, size = pageSize): Promise<AuditRow[]> {
    const own = this.#db.selectFrom("audit").selectAll().where("chain", "=", chain);
    return own.where("seq", ">", after).orderBy("seq").limit(size).execute();
  }

  /** Yields the rows after the record numbered `after`. In place of records that retention deleted, it yields their checkpoint. */
  async *from(chain: number, after: number, size = pageSize): AsyncGenerator<AuditRow | Checkpoint> {
    for (let seq = after; ; ) {
      const rows = await this.page(chain, seq, size);
      const checkpoint = rows[0]?.seq === seq + 1 ? undefined : await this.checkpoint(chain);
      if (checkpoint && checkpoint.seq > seq) {
        yield checkpoint;
        seq = checkpoint.seq;
        continue;
      }
      yield* rows;
      if (rows.length < size) return;
      seq = rows.at(-1)?.seq ?? seq;
    }
  }

  /** The audit log of a format 1 store can be read before any server has migrated it. */
  async #mayHaveCheckpoints(): Promise<boolean> {
    this.#hasCheckpoints ||= (await readFormat(this.#db)) >= 2;
    return this.#hasCheckpoints;
  }
}
