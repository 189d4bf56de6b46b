/**
 * The store's side of a key rotation. `meta.keys` names the key that writes. It moves to a new key only once every live
 * replica has reported that it holds that key, so no replica ever meets a row that it cannot read.
 */

import type { Kysely } from "kysely";
import { type ChainHead, readHead } from "../audit/chain.js";
import { Chains } from "../audit/chains.js";
import { sealOf } from "../audit/checkpoint.js";
import type { Query, Replica } from "../driver.js";
import { read } from "../fault.js";
import { firstKeyName, readKeyId } from "../migrations.js";
import type { Tables } from "../schema.js";
import { lockingConnection, sealedName } from "../tables/connection-table.js";
import { nameOf } from "../tables/webhook-table.js";
import type { KeyRing } from "./key-ring.js";

/** What a replica says of its keys during a rotation. */
interface Report {
  readonly worker: string;
  readonly held: readonly string[];
  readonly current: string;
}

const rowsAtOnce = 200;
const reportName = (slot: number): string => `keys of replica ${slot}`;

export class KeyRotation {
  readonly #db: Kysely<Tables>;
  readonly #keys: KeyRing;
  readonly #commit: (queries: readonly Query[]) => Promise<void>;

  constructor(db: Kysely<Tables>, keys: KeyRing, commit: (queries: readonly Query[]) => Promise<void>) {
    this.#db = db;
    this.#keys = keys;
    this.#commit = commit;
  }

  /** Takes one step for a server: it follows the store's key, moves that on if it can, and reports what it holds. */
  async follow({ slot, worker }: Replica): Promise<void> {
    const keys = this.#keys;
    const stored = (await readKeyId(this.#db)) as string;
    const reports = await this.#reports();
    const { id: newest } = keys.newest;
    keys.use(stored);
    const queries: Query[] = [];
    if (stored !== newest && [...reports].every(([id, report]) => id === worker || report?.held.includes(newest))) {
      // The key changes before the commit, so that whoever sees the commit knows that this replica has changed.
      keys.use(newest);
      const move = this.#db.updateTable("meta").set({ value: newest }).where("name", "=", "keys");
      const first = this.#db.insertInto("meta").values({ name: firstKeyName, value: stored });
      queries.push({ ...first.onConflict((conflict) => conflict.doNothing()).compile(), locks: "keys" });
      queries.push({ ...move.where("value", "=", stored).compile(), locks: "keys" });
    }
    const value = JSON.stringify({ worker, held: keys.ids, current: keys.current.id } satisfies Report);
    if (reports.has(worker) && value !== JSON.stringify(reports.get(worker))) {
      const insert = this.#db.insertInto("meta").values({ name: reportName(slot), value });
      queries.push(insert.onConflict((conflict) => conflict.column("name").doUpdateSet({ value })).compile());
    }
    if (queries.length > 0) await this.#commit(queries);
  }

  /** Whether the store and every live replica write with the newest key. */
  async isNewestInUse(): Promise<boolean> {
    const { id } = this.#keys.newest;
    if ((await readKeyId(this.#db)) !== id) return false;
    return [...(await this.#reports()).values()].every((report) => report?.current === id);
  }

  /** Seals all that older keys protect with the current key, and returns how many rows that was. */
  async reseal(): Promise<number> {
    return (await this.#resealWebhooks()) + (await this.#resealConnections()) + (await this.#resealCheckpoints());
  }

  async auditHeads(): Promise<ChainHead[]> {
    const chains = await new Chains(this.#db).numbers();
    return Promise.all(chains.map((chain) => readHead(this.#db, chain)));
  }

  /**
   * Returns the report of each worker, if it has made one. A worker whose lease has run out may only be stalled, so it
   * counts until it is evicted. SQLite has one server, and lists no workers.
   */
  async #reports(): Promise<Map<string, Report | undefined>> {
    const live = await read(this.#db.selectFrom("workers").select("id"));
    const rows = await read(this.#db.selectFrom("meta").select("value").where("name", "like", "keys of replica %"));
    const reports = rows.map(({ value }) => JSON.parse(value) as Report);
    return new Map(live.map(({ id }) => [id, reports.find(({ worker }) => worker === id)]));
  }

  /** Each update names the bytes that it replaces, so it never undoes what a server has written meanwhile. */
  async #resealWebhooks(): Promise<number> {
    let count = 0;
    for (let after = ""; ; ) {
      const later = this.#db.selectFrom("webhooks").where("task_id", ">", after);
      const last = (await read(later.select("task_id").orderBy("task_id").limit(rowsAtOnce))).at(-1)?.task_id;
      if (last === undefined) return count;
      const queries = (await read(later.selectAll().where("task_id", "<=", last))).flatMap((row) => {
        const registration = this.#keys.reseal(nameOf(row), row.registration);
        if (!registration) return [];
        const update = this.#db.updateTable("webhooks").set({ registration }).where("task_id", "=", row.task_id);
        return { ...update.where("registration", "=", row.registration).compile(), locks: nameOf(row) };
      });
      if (queries.length > 0) await this.#commit(queries);
      count += queries.length;
      after = last;
    }
  }

  async #resealConnections(): Promise<number> {
    let count = 0;
    for (let after = ""; ; ) {
      const later = this.#db.selectFrom("connections").where("person", ">", after);
      const last = (await read(later.select("person").orderBy("person").limit(rowsAtOnce))).at(-1)?.person;
      if (last === undefined) return count;
      const queries = (await read(later.selectAll().where("person", "<=", last))).flatMap((row) => {
        const tokens = this.#keys.reseal(sealedName(row), row.tokens);
        if (!tokens) return [];
        const update = this.#db.updateTable("connections").set({ tokens }).where("person", "=", row.person);
        return lockingConnection(row, update.where("tokens", "=", row.tokens));
      });
      if (queries.length > 0) await this.#commit(queries);
      count += queries.length;
      after = last;
    }
  }

  /** A checkpoint that no key has sealed stays as it is, so that verifying still reports it. */
  async #resealCheckpoints(): Promise<number> {
    const { held, current } = this.#keys;
    const queries = (await read(this.#db.selectFrom("audit_checkpoints").selectAll()))
      .filter((row) => held.some((key) => key !== current && sealOf(key.audit, row) === row.seal))
      .map((row) => {
        const update = this.#db.updateTable("audit_checkpoints").set({ seal: sealOf(current.audit, row) });
        return { ...update.where("seal", "=", row.seal).compile(), locks: `audit ${row.chain}` };
      });
    if (queries.length > 0) await this.#commit(queries);
    return queries.length;
  }
}
