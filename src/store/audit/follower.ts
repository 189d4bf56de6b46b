/**
 * Reads the audit log from a cursor on. It goes by each chain's own numbers, because ids and times are not in commit
 * order: a slow replica may commit a record that is older than one that was already read.
 */
import type { Kysely } from "kysely";
import type { AuditRecord } from "../../core/audit-record.js";
import type { Tables } from "../schema.js";
import { parseRecord } from "./chain.js";
import { type AuditRow, Chains } from "./chains.js";
import { type ChainPlace, type Cursor, formatCursor } from "./cursor.js";

/** A record, with the cursor that continues after it. */
export type FollowedRecord = AuditRecord & { readonly cursor: string };

const noId = "00000000-0000-0000-0000-000000000000";

export class AuditFollower {
  readonly #db: Kysely<Tables>;
  readonly #chains: Chains;
  readonly #places: Map<number, ChainPlace>;
  readonly #onGap: (description: string) => void;
  #isAtStart: boolean;

  /** `onGap` is called when the store no longer has records that the cursor has read, or has yet to read. */
  constructor(db: Kysely<Tables>, after: Cursor, onGap: (description: string) => void) {
    this.#db = db;
    this.#chains = new Chains(db);
    this.#places = new Map(after);
    this.#onGap = onGap;
    this.#isAtStart = after.size === 0;
  }

  /** Yields the records that are new since the last call, about oldest first. After an error it may be called again. */
  async *catchUp(): AsyncGenerator<FollowedRecord> {
    const numbers = new Set([...(await this.#chains.numbers()), ...this.#places.keys()]);
    const waiting = new Map<AsyncGenerator<AuditRow>, AuditRow>();
    const advance = async (rows: AsyncGenerator<AuditRow>): Promise<void> => {
      const next = await rows.next();
      if (next.done) waiting.delete(rows);
      else waiting.set(rows, next.value);
    };
    for (const chain of numbers) await advance(this.#newRows(chain));
    this.#isAtStart = false;
    while (waiting.size > 0) {
      const [rows, { chain, seq, id, body }] = [...waiting].reduce((one, other) =>
        other[1].id < one[1].id ? other : one,
      );
      this.#places.set(chain, { seq, id });
      yield { ...parseRecord(body), cursor: formatCursor(this.#places) };
      await advance(rows);
    }
  }

  async *#newRows(chain: number): AsyncGenerator<AuditRow> {
    await this.#rewindIfLost(chain);
    let seq = this.#places.get(chain)?.seq ?? 0;
    for await (const row of this.#chains.from(chain, seq)) {
      if (row.seq > seq + ("seal" in row ? 0 : 1) && !("seal" in row && this.#isAtStart)) {
        const [last, how] = "seal" in row ? [row.seq, "deleted by retention"] : [row.seq - 1, "removed"];
        this.#onGap(`Records ${seq + 1} to ${last} of chain ${chain} were ${how} before they were read.`);
      }
      seq = row.seq;
      if ("seal" in row) this.#places.set(chain, { seq, id: row.id });
      else yield row;
    }
  }

  /**
   * After a failover or a restore, a chain may have lost the last record that was read, and given its number to a later
   * one. The place then goes back to before the first record that is later than the lost one.
   */
  async #rewindIfLost(chain: number): Promise<void> {
    const place = this.#places.get(chain);
    if (!place || place.seq === 0) return;
    const own = this.#db.selectFrom("audit").select(["seq", "id"]).where("chain", "=", chain).limit(1);
    if ((await own.where("seq", "=", place.seq).executeTakeFirst())?.id === place.id) return;
    const checkpoint = await this.#chains.checkpoint(chain);
    if (checkpoint && (checkpoint.seq > place.seq || checkpoint.id === place.id)) return;
    const later = await own.where("id", ">", place.id).orderBy("seq").executeTakeFirst();
    const kept = own.where("seq", "<", Math.min(place.seq, later?.seq ?? place.seq)).orderBy("seq", "desc");
    const { seq, id } = (await kept.executeTakeFirst()) ?? checkpoint ?? { seq: 0, id: noId };
    this.#places.set(chain, { seq, id });
    this.#onGap(
      `The store no longer has record ${place.seq} of chain ${chain}, as after a failover or a restore. Reading goes on from record ${seq + 1}.`,
    );
  }
}
