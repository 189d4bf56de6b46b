/**
 * The audit log is a set of hash chains. Each record's MAC covers the previous MAC, so an edit or a gap can be
 * detected.
 */
import { createHmac, type KeyObject } from "node:crypto";
import type { Kysely } from "kysely";
import type { AuditRecord } from "../../core/audit-record.js";
import { inAuditRecords } from "../abbreviations.js";
import type { Tables } from "../schema.js";
import { readCheckpoint } from "./checkpoint.js";

/** The last record of a chain. Its MAC depends on every record before it. */
export interface ChainHead {
  readonly chain: number;
  readonly seq: number;
  readonly mac: string;
}

export function chainStart(chain: number): ChainHead {
  return { chain, seq: 0, mac: "" };
}

/** The head after one more record. Its MAC covers its place, the MAC before it, and its text. */
export function link(key: KeyObject, { chain, seq, mac }: ChainHead, body: string): ChainHead {
  return {
    chain,
    seq: seq + 1,
    mac: createHmac("sha256", key)
      .update(`${chain}:${seq + 1}:${mac}:${body}`)
      .digest("base64url"),
  };
}

export async function readHead(db: Kysely<Tables>, chain: number): Promise<ChainHead> {
  const last = db
    .selectFrom("audit")
    .select(["chain", "seq", "mac"])
    .where("chain", "=", chain)
    .orderBy("seq", "desc")
    .limit(1);
  return (await last.executeTakeFirst()) ?? (await readCheckpoint(db, chain)) ?? chainStart(chain);
}

export async function chainHas(db: Kysely<Tables>, { chain, seq, mac }: ChainHead): Promise<boolean> {
  const found = db
    .selectFrom("audit")
    .select("seq")
    .where("chain", "=", chain)
    .where("seq", "=", seq)
    .where("mac", "=", mac);
  return (await found.executeTakeFirst()) !== undefined;
}

/** Reads the `body` of a row of the `audit` table. */
export function parseRecord(body: string): AuditRecord {
  return JSON.parse(inAuditRecords.expand(body));
}

/** The rows of the `audit` table for these records, and the head after them. */
export function extendChain(
  key: KeyObject,
  from: ChainHead,
  records: readonly AuditRecord[],
): { rows: unknown[][]; head: ChainHead } {
  let head = from;
  const rows = records.map((record) => {
    const body = JSON.stringify(record);
    head = link(key, head, body);
    return [head.chain, head.seq, record.id, record.taskId ?? null, inAuditRecords.shorten(body), head.mac];
  });
  return { rows, head };
}
