import { createPublicKey, type JsonWebKey } from "node:crypto";
import type { JSONWebKeySet } from "jose";
import { unusableFile } from "../../core/config/file-error.js";
import { readText } from "../../core/config/text-file.js";
import { messageOf } from "../../core/errors.js";

/** Reads a file of the public keys that may sign a card, in the form that an agent serves at /.well-known/jwks.json. */
export function readSigner(file: string): JSONWebKeySet {
  const text = readText(file);
  try {
    const { keys } = JSON.parse(text) as { keys?: JsonWebKey[] };
    if (!Array.isArray(keys) || keys.length === 0) throw new Error('it has no "keys"');
    for (const key of keys) {
      if (key.d !== undefined) throw new Error("it holds a private key");
      createPublicKey({ key, format: "jwk" });
    }
    return { keys };
  } catch (error) {
    throw unusableFile(file, `is not a JSON Web Key Set of public keys (${messageOf(error)})`);
  }
}
