/** The private keys that sign the card: a JWK set in the keys folder, oldest first. Every key in it signs. */

import { createPrivateKey, createPublicKey, generateKeyPairSync, sign, verify } from "node:crypto";
import { join } from "node:path";
import { z } from "zod";
import { FileError } from "../../core/config/file-error.js";
import { readText } from "../../core/config/text-file.js";
import { newId } from "../../core/id.js";
import { describeIssue } from "../../core/violations.js";
import { type CardKey, maxKeys } from "../../protocol/card-signature.js";
import { createOnce, replaceSecretFile } from "./keys.js";

export const cardKeysFile = (folder: string): string => join(folder, "card-keys.json");

const jwk = z
  .object({
    kid: z.string().min(1),
    kty: z.literal("EC"),
    crv: z.literal("P-256"),
    x: z.string(),
    y: z.string(),
    d: z.string(),
  })
  .transform(({ kid, ...members }, context): CardKey => {
    try {
      const key = createPrivateKey({ key: members, format: "jwk" });
      // Importing does not check that the private and the public half belong together.
      const probe = Buffer.from(kid);
      if (verify("sha256", probe, createPublicKey(key), sign("sha256", probe, key))) return { kid, key };
    } catch {
      // The error is reported below, with a message that contains no key material.
    }
    context.addIssue("is not a P-256 private key");
    return z.NEVER;
  });

const keySet = z.object({
  keys: z
    .array(jwk)
    .min(1)
    .max(maxKeys)
    .refine((keys) => new Set(keys.map(({ kid }) => kid)).size === keys.length, "two keys have the same kid"),
});

function textOf(keys: readonly CardKey[]): string {
  const set = { keys: keys.map(({ kid, key }) => ({ kid, ...key.export({ format: "jwk" }) })) };
  return `${JSON.stringify(set, null, 2)}\n`;
}

export function newCardKey(): CardKey {
  return { kid: newId(), key: generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey };
}

export function readCardKeys(folder: string): CardKey[] {
  const file = cardKeysFile(folder);
  const text = readText(file);
  try {
    return keySet.parse(JSON.parse(text)).keys;
  } catch (error) {
    // Do not pass on a JSON syntax error: its message quotes the surrounding text, which is a private key.
    const issues = error instanceof z.ZodError ? error.issues : [{ path: [], message: "is not JSON" }];
    throw new FileError(issues.map((issue) => ({ file, message: describeIssue(issue) })));
  }
}

/** Reads the keys, making one first if there are none. */
export function openCardKeys(folder: string): CardKey[] {
  createOnce(cardKeysFile(folder), () => textOf([newCardKey()]));
  return readCardKeys(folder);
}

export function writeCardKeys(folder: string, keys: readonly CardKey[]): void {
  createOnce(cardKeysFile(folder), () => textOf(keys));
  replaceSecretFile(cardKeysFile(folder), textOf(keys));
}
