import { messageOf } from "../core/errors.js";
import { AuditReader } from "../store/audit/reader.js";
import { readKeys } from "../store/keys.js";
import { openReadOnly } from "../store/location.js";
import { checkStore } from "../store/migrations.js";
import type { Config } from "./config.js";

/** Opens the audit log read-only, which is safe while a server is running. The caller must close it. */
export async function openAudit({ store, keys: folder }: Pick<Config, "store" | "keys">): Promise<AuditReader> {
  const keys = readKeys(folder);
  let db: Awaited<ReturnType<typeof openReadOnly>> | undefined;
  try {
    db = await openReadOnly(store);
    await checkStore(db, keys.id);
    return new AuditReader(db, keys);
  } catch (error) {
    await db?.destroy();
    throw new Error(`The store cannot be read: ${messageOf(error)}`);
  }
}
