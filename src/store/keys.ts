import { createSecretKey, hkdfSync, type KeyObject, randomBytes } from "node:crypto";
import { existsSync, linkSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { unusableFile } from "../core/file-error.js";
import { newId } from "../core/id.js";
import { readText } from "../core/text-file.js";

/** The secrets that belong to one store. All derive from one file, so there is one thing to back up. */
export interface StoreKeys {
  /** Identifies the keys without revealing them. */
  readonly id: string;
  readonly audit: KeyObject;
  /** Encrypts the credentials of webhooks. */
  readonly secrets: KeyObject;
}

export const keyFile = (folder: string): string => join(folder, "store.key");

/**
 * Writes a secret file unless it exists. The content goes to a temporary file that is then linked into place. So if
 * replicas start together, exactly one creates the file, and none reads it half written.
 */
export function createOnce(file: string, content: () => string): void {
  if (existsSync(file)) return;
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const draft = `${file}.${newId()}.tmp`;
  writeFileSync(draft, content(), { mode: 0o600, flush: true });
  try {
    linkSync(draft, file);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  } finally {
    rmSync(draft);
  }
}

export function readKeys(folder: string): StoreKeys {
  const file = keyFile(folder);
  const text = readText(file).trim();
  if (!/^[\da-f]{64}$/i.test(text)) throw unusableFile(file, "must hold 64 hexadecimal digits");
  return deriveKeys(Buffer.from(text, "hex"));
}

export function deriveKeys(secret: Buffer): StoreKeys {
  const derive = (purpose: string): Buffer => Buffer.from(hkdfSync("sha256", secret, "", purpose, 32));
  return {
    id: derive("id").toString("hex"),
    audit: createSecretKey(derive("audit")),
    secrets: createSecretKey(derive("secrets")),
  };
}

/** Reads the keys, making them first if there are none. */
export function openKeys(folder: string): StoreKeys {
  createOnce(keyFile(folder), () => `${randomBytes(32).toString("hex")}\n`);
  return readKeys(folder);
}
