/**
 * The accounts that people have connected, and the tasks that wait for one. Tokens are encrypted here, and bound to the
 * person, the connection and its terms. So a row that is copied or relabelled cannot be read.
 */

import { type Kysely, sql } from "kysely";
import type { Caller } from "../../core/caller.js";
import { digest, newId } from "../../core/id.js";
import { personKey } from "../../core/owner.js";
import { clock } from "../../core/time/clock.js";
import type { Query } from "../driver.js";
import { read } from "../fault.js";
import type { KeyRing } from "../keys/key-ring.js";
import type { Tables } from "../schema.js";
import type { OwnedPosition } from "../task-reader.js";

export type ConnectionRow = Tables["connections"];
export type ConnectionKey = Pick<ConnectionRow, "person" | "name">;

/** What a provider has granted. */
export interface AccountTokens {
  readonly access: string;
  readonly refresh?: string;
  /** Both times are absent if the provider does not say when the access token expires. */
  readonly expiresAt?: number;
  readonly renewAt?: number;
}

const unclaimed = { claim: null, claimed_by: null, claimed_until: 0 };

/** Tokens are encrypted with this name bound in, so its format must not change. */
export function sealedName({ person, name, terms }: Pick<ConnectionRow, "person" | "name" | "terms">): string {
  return `connection ${person} ${name} ${terms}`;
}

function matches({ person, name }: ConnectionKey): ReturnType<typeof sql<boolean>> {
  return sql<boolean>`person = ${person} and name = ${name}`;
}

export function lockingConnection({ person, name }: ConnectionKey, query: { compile(): Query }): Query {
  const { sql, parameters } = query.compile();
  return { sql, parameters, locks: `connection ${person} ${name}` };
}

export class ConnectionTable {
  readonly #db: Kysely<Tables>;
  readonly #keys: KeyRing;

  constructor(db: Kysely<Tables>, keys: KeyRing) {
    this.#db = db;
    this.#keys = keys;
  }

  async find(key: ConnectionKey): Promise<ConnectionRow | undefined> {
    return (await read(this.#db.selectFrom("connections").selectAll().where(matches(key))))[0];
  }

  of(person: string): Promise<ConnectionRow[]> {
    return read(this.#db.selectFrom("connections").selectAll().where("person", "=", person).orderBy("name"));
  }

  /** Returns a user's connections in every tenant. */
  ofUser(user: string): Promise<ConnectionRow[]> {
    return read(this.#db.selectFrom("connections").selectAll().where("user_digest", "=", digest(user)));
  }

  /** Returns undefined if the row has been tampered with. */
  tokensIn(row: ConnectionRow): AccountTokens | undefined {
    return this.#keys.unseal(sealedName(row), row.tokens);
  }

  /** Stores a consent, in place of any earlier one. */
  put(caller: Caller, name: string, terms: string, granted: AccountTokens): Query {
    const key = { person: personKey(caller), name };
    const tokens = this.#keys.seal(sealedName({ ...key, terms }), granted);
    const fresh = { terms, tokens, version: newId(), connected_at: Math.floor(clock.now()), ...unclaimed };
    const owner = { tenant: caller.tenant, user_digest: digest(caller.user ?? "") };
    const insert = this.#db.insertInto("connections").values({ ...key, ...owner, ...fresh });
    return lockingConnection(
      key,
      insert.onConflict((conflict) => conflict.columns(["person", "name"]).doUpdateSet(fresh)),
    );
  }

  /** Claims the right to refresh, unless the tokens or their claim have changed since `seen` was read. */
  claim(seen: ConnectionRow, claim: string, worker: string, until: number): Query {
    const claimed = { claim, claimed_by: worker, claimed_until: Math.floor(until) };
    return this.#update(seen, claimed, sql<boolean>`coalesce(claim, '') = ${seen.claim ?? ""}`);
  }

  release(claimed: ConnectionRow): Query {
    return this.#update(claimed, unclaimed, sql<boolean>`claim = ${claimed.claim}`);
  }

  /** Stores refreshed tokens as `version`, unless the person has disconnected or consented again meanwhile. */
  renew(seen: ConnectionRow, version: string, granted: AccountTokens): Query {
    return this.#update(seen, { tokens: this.#keys.seal(sealedName(seen), granted), version, ...unclaimed });
  }

  /** With a `version`, it leaves tokens alone that have replaced that one. */
  remove(key: ConnectionKey, version?: string): Query {
    const remove = this.#db.deleteFrom("connections").where(matches(key));
    return lockingConnection(key, version === undefined ? remove : remove.where("version", "=", version));
  }

  /** Replaces the list of the connections that a task waits for. */
  waitFor(taskId: string, person: string, names: readonly string[]): Query[] {
    const remove = this.#db.deleteFrom("connection_waits").where("task_id", "=", taskId).compile();
    const rows = names.map((name) => ({ task_id: taskId, person, name }));
    return rows.length > 0 ? [remove, this.#db.insertInto("connection_waits").values(rows).compile()] : [remove];
  }

  /** Returns the tasks that wait for a connection which their owner now has, on one of these terms. */
  awaited(terms: readonly string[], size: number): Promise<OwnedPosition[]> {
    const query = this.#db
      .selectFrom("connection_waits as waits")
      .innerJoin("connections", (join) =>
        join.onRef("connections.person", "=", "waits.person").onRef("connections.name", "=", "waits.name"),
      )
      .innerJoin("tasks", "tasks.id", "waits.task_id")
      .select(["tasks.id", "tasks.seq", "tasks.tenant", "tasks.owner"]);
    return read(query.distinct().where("connections.terms", "in", terms).limit(size));
  }

  #update(seen: ConnectionRow, change: Partial<ConnectionRow>, condition = sql<boolean>`true`): Query {
    const update = this.#db.updateTable("connections").set(change).where(matches(seen));
    return lockingConnection(seen, update.where("version", "=", seen.version).where(condition));
  }
}
