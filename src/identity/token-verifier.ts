import { LRUCache } from "lru-cache";
import type { Telemetry } from "../telemetry/telemetry.js";
import { type AccessToken, type Issuer, verifyToken } from "./access-token.js";
import { IssuerKeys } from "./issuer-keys.js";
import { readCertificates } from "./pem-file.js";
import { type IdentitySettings, issuerKey } from "./settings.js";

/** The cache's size in characters of token text. It holds about 20,000 ordinary tokens. */
const cacheSize = 16_000_000;

/**
 * The cache key is the end of the signature, because hashing a whole long token would cost more than the rest of the
 * gate. `verify` compares the whole token after the lookup.
 */
const cacheKey = (authorization: string): string => authorization.slice(-32);

/**
 * Verifies each bearer token once and caches the result. The code that uses a token must still check on each call
 * whether it has expired or its key has been withdrawn.
 */
export class TokenVerifier {
  readonly #issuers = new Map<string, Issuer>();
  readonly #verifying = new Map<string, Promise<AccessToken>>();
  readonly #verified = new LRUCache<string, { authorization: string; token: AccessToken }>({
    maxSize: cacheSize,
    sizeCalculation: ({ authorization }) => authorization.length,
  });

  /** Waits for one attempt to fetch each issuer's keys. An issuer that is down is retried in the background. */
  static async open({ issuers, identity }: IdentitySettings, telemetry: Telemetry): Promise<TokenVerifier> {
    const tokens = new TokenVerifier();
    for (const [name, own] of Object.entries(issuers)) {
      // Read the CA file now, so that a bad file stops the startup. A fetch would only log the error.
      if (own.ca) readCertificates(own.ca);
      const settings = { ...own, tenant: own.tenant ?? identity.tenant };
      tokens.#issuers.set(issuerKey(own.url), { name, settings, keys: new IssuerKeys(name, settings, telemetry) });
    }
    await Promise.all(tokens.#keys.map((keys) => keys.refresh()));
    return tokens;
  }

  get ready(): boolean {
    return this.#keys.every((keys) => keys.issuer !== undefined);
  }

  verify(authorization: string): AccessToken | Promise<AccessToken> {
    const known = this.#verified.get(cacheKey(authorization));
    // If the key was withdrawn, verify the token again: the issuer may have published the key again.
    if (known?.authorization === authorization && !known.token.key.withdrawn) return known.token;
    return this.#verifying.get(authorization) ?? this.#verifyAndCache(authorization);
  }

  async close(): Promise<void> {
    await Promise.all(this.#keys.map((keys) => keys.close()));
    this.#verified.clear();
  }

  get #keys(): IssuerKeys[] {
    return [...this.#issuers.values()].map(({ keys }) => keys);
  }

  #verifyAndCache(authorization: string): Promise<AccessToken> {
    const verifying = verifyToken(authorization, this.#issuers)
      .then((token) => {
        this.#verified.set(cacheKey(authorization), { authorization, token });
        return token;
      })
      .finally(() => this.#verifying.delete(authorization));
    this.#verifying.set(authorization, verifying);
    return verifying;
  }
}
