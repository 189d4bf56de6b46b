/**
 * A checkpoint stands for the records that retention has deleted from the start of a chain. It is the head of those
 * records, sealed with the audit key, so that nobody without the key can pass off a deletion as retention.
 */
import { createHmac, type KeyObject } from "node:crypto";
import type { Kysely } from "kysely";
import type { Tables } from "../schema.js";

export type Checkpoint = Tables["audit_checkpoints"];

export function sealOf(key: KeyObject, { chain, seq, id, mac }: Omit<Checkpoint, "seal">): string {
  return createHmac("sha256", key).update(`checkpoint:${chain}:${seq}:${id}:${mac}`).digest("base64url");
}

export function readCheckpoint(db: Kysely<Tables>, chain: number): Promise<Checkpoint | undefined> {
  return db.selectFrom("audit_checkpoints").selectAll().where("chain", "=", chain).executeTakeFirst();
}
