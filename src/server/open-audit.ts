import type { Kysely } from "kysely";
import { messageOf } from "../core/errors.js";
import { AuditReader } from "../store/audit/reader.js";
import { readKeys } from "../store/keys/keys.js";
import { openReadOnly, type StoreLocation } from "../store/location.js";
import { checkStore } from "../store/migrations.js";
import type { Tables } from "../store/schema.js";

/** Opens the store read-only, which is safe while a server is running. The caller must destroy the connection. */
export async function openStoreToRead(store: StoreLocation, keyIds?: readonly string[]): Promise<Kysely<Tables>> {
  let db: Kysely<Tables> | undefined;
  try {
    db = await openReadOnly(store);
    await checkStore(db, keyIds);
    return db;
  } catch (error) {
    await db?.destroy();
    throw new Error(`The store cannot be read: ${messageOf(error)}`);
  }
}

/** Opens the audit log read-only. Only verifying needs `keys`. The caller must close it. */
export async function openAudit({
  store,
  keys: folder,
}: {
  store: StoreLocation;
  keys?: string;
}): Promise<AuditReader> {
  const keys = folder === undefined ? undefined : readKeys(folder);
  return new AuditReader(await openStoreToRead(store, keys?.ids), keys);
}
