import { type Kysely, sql } from "kysely";
import type { Query } from "../driver.js";
import type { KeyRing } from "../keys/key-ring.js";
import type { Tables } from "../schema.js";
import { chainStart, parseRecord } from "./chain.js";
import { type AuditRow, Chains } from "./chains.js";
import { sealOf } from "./checkpoint.js";
import { problemBeforeStart, problemWith } from "./verify.js";

export interface Trim {
  /** How many records the queries delete. */
  readonly records: number;
  readonly queries: readonly Query[];
  /** Why the next record must not be deleted, if it does not verify. */
  readonly problem?: string;
}

/** The batch is small because other writes wait for the transaction that deletes it. */
const recordsAtOnce = 500;

/** Deletes old records from the start of an audit chain, and leaves a checkpoint in their place. */
export class AuditTrimmer {
  readonly chains: Chains;
  readonly #db: Kysely<Tables>;
  readonly #keys: KeyRing;

  constructor(db: Kysely<Tables>, keys: KeyRing) {
    this.chains = new Chains(db);
    this.#db = db;
    this.#keys = keys;
  }

  /**
   * Plans the deletion of a chain's next records from before `time`. Each is verified first. Otherwise the checkpoint
   * would vouch for records that someone has changed, and the evidence would be gone.
   */
  async plan(chain: number, time: Date): Promise<Trim> {
    let head = chainStart(chain);
    let last: AuditRow | undefined;
    let records = 0;
    let problem = await problemBeforeStart(this.chains, chain);
    if (problem) return { records, problem, queries: [] };
    for await (const row of this.chains.from(chain, 0, recordsAtOnce)) {
      problem = problemWith(this.#keys, head, row);
      if (problem) break;
      head = row;
      if ("seal" in row) continue;
      if (Date.parse(parseRecord(row.body).time) >= time.getTime()) break;
      last = row;
      if (++records === recordsAtOnce) break;
    }
    return { records, problem, queries: last ? this.#deleteUpTo(last) : [] };
  }

  /** The queries are idempotent, and never move a checkpoint back, even when two replicas run them at once. */
  #deleteUpTo({ chain, seq, id, mac }: AuditRow): Query[] {
    const moved = { seq, id, mac, seal: sealOf(this.#keys.current.audit, { chain, seq, id, mac }) };
    const checkpoint = this.#db
      .insertInto("audit_checkpoints")
      .values({ chain, ...moved })
      .onConflict((conflict) =>
        conflict.column("chain").doUpdateSet(moved).where(sql<boolean>`audit_checkpoints.seq < excluded.seq`),
      );
    const remove = this.#db.deleteFrom("audit").where("chain", "=", chain).where("seq", "<=", seq);
    return [checkpoint, remove].map((query) => ({ ...query.compile(), locks: `audit ${chain}` }));
  }
}
