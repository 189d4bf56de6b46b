/** The store's keys in memory. There is one key, except during a rotation: then one writes, and all of them read. */

import { createCipheriv, createDecipheriv, createSecretKey, hkdfSync, type KeyObject, randomBytes } from "node:crypto";

/** The secrets that derive from one line of `store.key`. */
export interface StoreKey {
  /** Identifies the key without revealing it. */
  readonly id: string;
  readonly audit: KeyObject;
  /** Encrypts webhooks, connections and the console's cookies. */
  readonly secrets: KeyObject;
}

/** What is left of a key after a rotation. It verifies the audit records that existed then, and nothing else. */
export interface RetiredKey {
  readonly audit: KeyObject;
  /** The last record of each audit chain when the key was retired. */
  readonly heads: readonly { readonly chain: number; readonly seq: number; readonly mac: string }[];
}

const cipherName = "aes-256-gcm";
const nonceBytes = 12;
const tagBytes = 16;

export function deriveKey(secret: Buffer): StoreKey {
  const derive = (purpose: string): Buffer => Buffer.from(hkdfSync("sha256", secret, "", purpose, 32));
  return {
    id: derive("id").toString("hex"),
    audit: createSecretKey(derive("audit")),
    secrets: createSecretKey(derive("secrets")),
  };
}

function decrypt({ secrets }: StoreKey, name: string, sealed: Uint8Array): string | undefined {
  try {
    const decipher = createDecipheriv(cipherName, secrets, sealed.subarray(0, nonceBytes), { authTagLength: tagBytes });
    decipher.setAAD(Buffer.from(name)).setAuthTag(sealed.subarray(-tagBytes));
    return Buffer.concat([decipher.update(sealed.subarray(nonceBytes, -tagBytes)), decipher.final()]).toString();
  } catch {
    return undefined;
  }
}

export class KeyRing {
  /** Oldest first. */
  held: readonly StoreKey[];
  retired: readonly RetiredKey[];
  /** The key that writes. The store says which one that is. */
  current: StoreKey;

  constructor(held: readonly StoreKey[], retired: readonly RetiredKey[] = []) {
    this.held = held;
    this.retired = retired;
    this.current = this.newest;
  }

  get newest(): StoreKey {
    return this.held.at(-1) as StoreKey;
  }

  get ids(): string[] {
    return this.held.map(({ id }) => id);
  }

  /** Writes with this key from now on. */
  use(id: string): void {
    const key = this.held.find((each) => each.id === id);
    if (!key) throw new Error(`store.key lacks the key ${id.slice(0, 8)}, which the store uses`);
    this.current = key;
  }

  /** Takes over the keys of a file that has changed. It throws, and changes nothing, if they lack the current key. */
  replace(next: KeyRing): void {
    next.use(this.current.id);
    ({ held: this.held, retired: this.retired, current: this.current } = next);
  }

  /** Encrypts a value as JSON. `name` is authenticated too, so the result cannot be copied to another row. */
  seal(name: string, value: unknown): Uint8Array {
    const nonce = randomBytes(nonceBytes);
    const cipher = createCipheriv(cipherName, this.current.secrets, nonce).setAAD(Buffer.from(name));
    return Buffer.concat([nonce, cipher.update(JSON.stringify(value)), cipher.final(), cipher.getAuthTag()]);
  }

  /** Returns undefined unless one of the keys sealed these bytes under this name. */
  unseal<Value>(name: string, sealed: Uint8Array): Value | undefined {
    for (const key of this.held) {
      const text = decrypt(key, name, sealed);
      if (text !== undefined) return JSON.parse(text) as Value;
    }
    return undefined;
  }

  /** Seals a value again with the current key. Returns undefined if it has that key already, or cannot be read. */
  reseal(name: string, sealed: Uint8Array): Uint8Array | undefined {
    if (decrypt(this.current, name, sealed) !== undefined) return undefined;
    const value = this.unseal(name, sealed);
    return value === undefined ? undefined : this.seal(name, value);
  }

  /** The keys that may have signed this audit record. A retired key may have leaked, so it signs no later record. */
  auditKeysFor(chain: number, seq: number): KeyObject[] {
    const earlier = this.retired.filter(({ heads }) => heads.some((head) => head.chain === chain && seq <= head.seq));
    return [...earlier, ...this.held].map(({ audit }) => audit).reverse();
  }
}
