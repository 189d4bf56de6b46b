/** A reader's place in the audit log. Each replica commits its own chain in order, so a place is one record of each chain. */

export interface ChainPlace {
  readonly seq: number;
  /** The record's id. After a failover or a restore, another record may have the same `seq`. */
  readonly id: string;
}

/** The last record that was read of each chain. It is empty at the start of the log. */
export type Cursor = ReadonlyMap<number, ChainPlace>;

export function formatCursor(cursor: Cursor): string {
  return Array.from(cursor, ([chain, { seq, id }]) => `${chain}.${seq}.${id}`).join("_");
}

/** Returns undefined for text that is not a cursor. */
export function parseCursor(text: string): Cursor | undefined {
  const cursor = new Map<number, ChainPlace>();
  if (text === "start") return cursor;
  for (const part of text.split("_")) {
    const [, chain, seq, id] = /^(\d{1,9})\.(\d{1,15})\.([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/.exec(part) ?? [];
    if (!id) return undefined;
    cursor.set(Number(chain), { seq: Number(seq), id });
  }
  return cursor;
}
