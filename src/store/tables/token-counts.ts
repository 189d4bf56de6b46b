/** How many language model tokens each caller and each tenant has used on a day. */
import { type Kysely, sql } from "kysely";
import type { Query } from "../driver.js";
import { read } from "../fault.js";
import type { Tables } from "../schema.js";

/** The `owner` of the rows that count a whole tenant. */
const wholeTenant = "";

export interface TokenHolder {
  readonly tenant: string;
  readonly owner: string;
  /** Days since 1970, in UTC. */
  readonly day: number;
}

export class TokenCounts {
  readonly #db: Kysely<Tables>;
  #prunedOn = 0;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  async used({ tenant, owner, day }: TokenHolder): Promise<{ byOwner: number; byTenant: number }> {
    const ofTenant = this.#db.selectFrom("token_counts").where("day", "=", day).where("tenant", "=", tenant);
    const rows = await read(ofTenant.where("owner", "in", [owner, wholeTenant]).select(["owner", "n"]));
    const sum = (of: string): number => rows.reduce((total, row) => total + (row.owner === of ? Number(row.n) : 0), 0);
    return { byOwner: sum(owner), byTenant: sum(wholeTenant) };
  }

  /**
   * Returns the queries that count `n` more tokens. Each replica writes only the rows of its own `slot`, so replicas
   * never wait for each other. The first count of a day also deletes the slot's rows from before yesterday.
   */
  add({ tenant, owner, day }: TokenHolder, n: number, slot: number): Query[] {
    const count = this.#db
      .insertInto("token_counts")
      .values([owner, wholeTenant].map((each) => ({ day, tenant, owner: each, slot, n })))
      .onConflict((conflict) =>
        conflict.columns(["day", "tenant", "owner", "slot"]).doUpdateSet({ n: sql`token_counts.n + excluded.n` }),
      );
    if (this.#prunedOn === day) return [count.compile()];
    this.#prunedOn = day;
    const old = this.#db.deleteFrom("token_counts").where("day", "<", day - 1);
    return [count.compile(), old.where("slot", "=", slot).compile()];
  }
}
