/**
 * The file `store.key`. Each line is a key of 64 hexadecimal digits, oldest first, or what is left of a retired key:
 * `retired <audit key> <chain>:<seq>:<mac> …`.
 */

import { createSecretKey, randomBytes } from "node:crypto";
import {
  chmodSync,
  chownSync,
  existsSync,
  linkSync,
  mkdirSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { unusableFile } from "../../core/config/file-error.js";
import { readText } from "../../core/config/text-file.js";
import { newId } from "../../core/id.js";
import { deriveKey, KeyRing, type RetiredKey, type StoreKey } from "./key-ring.js";

const keyLine = /^[\da-f]{64}$/i;
const retiredLine = /^retired [\da-f]{64}( \d+:\d+:[\w-]+)*$/;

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

/** Replaces a secret file atomically, because running servers watch it. They can read the new file if they could the old. */
export function replaceSecretFile(file: string, content: string): void {
  const draft = `${file}.${newId()}.tmp`;
  const { uid, gid, mode } = statSync(file);
  createOnce(draft, () => content);
  if (process.getuid?.() === 0) chownSync(draft, uid, gid);
  chmodSync(draft, mode);
  renameSync(draft, file);
}

const newSecret = (): string => randomBytes(32).toString("hex");
const keyOf = (line: string): StoreKey => deriveKey(Buffer.from(line, "hex"));
const isKey = (line: string): boolean => keyLine.test(line);

function readLines(folder: string): string[] {
  const file = keyFile(folder);
  const lines = readText(file)
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter(Boolean);
  if (!lines.some(isKey) || !lines.every((line) => isKey(line) || retiredLine.test(line)))
    throw unusableFile(file, "must hold 64 hexadecimal digits, or the lines that `warden keys store` wrote");
  return lines;
}

function writeLines(folder: string, lines: readonly string[]): void {
  replaceSecretFile(keyFile(folder), `${lines.join("\n")}\n`);
}

function retiredKeyOf(line: string): RetiredKey {
  const [, audit = "", ...heads] = line.split(" ");
  return {
    audit: createSecretKey(Buffer.from(audit, "hex")),
    heads: heads.map((head) => {
      const [chain, seq, mac = ""] = head.split(":");
      return { chain: Number(chain), seq: Number(seq), mac };
    }),
  };
}

export function readKeys(folder: string): KeyRing {
  const lines = readLines(folder);
  return new KeyRing(lines.filter(isKey).map(keyOf), lines.filter((line) => !isKey(line)).map(retiredKeyOf));
}

/** Reads the keys, making one first if there are none. */
export function openKeys(folder: string): KeyRing {
  createOnce(keyFile(folder), () => `${newSecret()}\n`);
  return readKeys(folder);
}

export function addKey(folder: string): StoreKey {
  const secret = newSecret();
  writeLines(folder, [...readLines(folder), secret]);
  return keyOf(secret);
}

/** Replaces each key that is older than `keptId` with the part of it that verifies the audit log up to `heads`. */
export function retireKeys(folder: string, keptId: string, heads: RetiredKey["heads"]): void {
  const lines = readLines(folder);
  const kept = lines.findIndex((line) => isKey(line) && keyOf(line).id === keptId);
  const ends = heads.map(({ chain, seq, mac }) => ` ${chain}:${seq}:${mac}`).join("");
  const retired = (line: string): string => `retired ${keyOf(line).audit.export().toString("hex")}${ends}`;
  writeLines(
    folder,
    lines.map((line, index) => (index < kept && isKey(line) ? retired(line) : line)),
  );
}
