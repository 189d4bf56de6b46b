import type { Counter } from "@opentelemetry/api";
import { compactVerify, type JWK, type ProtectedHeaderParameters } from "jose";
import type { Logger } from "pino";
import { causesOf, unauthenticated, unavailable } from "../core/errors.js";
import { clock } from "../core/time/clock.js";
import { withTimeout } from "../core/time/patient-timeout.js";
import { attribute } from "../telemetry/names.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { fetchKeys, type PublishedKeys } from "./key-source.js";
import type { IssuerSettings } from "./settings.js";

/** A token with an unknown key causes a fetch. Anyone can send one, so after a burst there is one fetch per interval. */
const demand = { burst: 3, intervalMs: 10_000 };
/** How long a call waits for a fetch. The fetch continues after the call has given up. */
const patienceMs = 1500;
const retry = { firstMs: 1000, maxMs: 30_000 };

export interface SigningKey {
  readonly jwk: JWK;
  /** Set when the issuer stops publishing the key. Every token that it signed is then refused. */
  withdrawn: boolean;
}

/** Two fetched keys are the same key if these fields are equal. */
const identityOf = ({ kid, kty, alg, use, n, e, crv, x, y }: JWK): string =>
  JSON.stringify([kid, kty, alg, use, n, e, crv, x, y]);

/** One issuer's public keys. They are refreshed in the background, and a fetch that fails changes nothing. */
export class IssuerKeys {
  readonly #name: string;
  readonly #settings: IssuerSettings;
  readonly #log: Logger;
  readonly #fetches: Counter;
  readonly #closed = new AbortController();
  #issuer: string | undefined;
  #keys = new Map<string, SigningKey>();
  #fetching: Promise<void> | undefined;
  #cancelRefresh: (() => void) | undefined;
  #failures = 0;
  /** The monotonic time at which a full burst of fetches is allowed again. */
  #restedAt = 0;

  constructor(name: string, settings: IssuerSettings, { log, meter }: Telemetry) {
    this.#name = name;
    this.#settings = settings;
    this.#log = log;
    this.#fetches = meter.createCounter("warden.issuer.fetches", { description: "Fetches of an issuer's keys" });
  }

  /** The `iss` of the issuer's tokens. It is undefined until the keys have been fetched once. */
  get issuer(): string | undefined {
    return this.#issuer;
  }

  /** Finds the key that signed the token. If no known key did, it fetches the keys again. */
  async signerOf(token: string, header: ProtectedHeaderParameters): Promise<SigningKey> {
    const tried = new Set<SigningKey>();
    const search = async (): Promise<SigningKey | undefined> => {
      for (const key of this.#keys.values()) {
        if (tried.has(key) || (header.kid !== undefined && header.kid !== key.jwk.kid)) continue;
        tried.add(key);
        if (await compactVerify(token, key.jwk).catch(() => false)) return key;
      }
      return undefined;
    };
    // A fetch under way may have begun before the key was published, so a second fetch may be needed.
    const fetched = async (): Promise<SigningKey | undefined> =>
      (await this.#fetching?.then(search)) ?? this.#demand()?.then(search);
    const key = (await search()) ?? (await withTimeout(fetched(), patienceMs, () => "late" as const));
    if (typeof key === "object") return key;
    // If the fetch failed or is late, the token may be valid and signed with a new key. The caller should try again.
    const mayBeNew = (key === "late" || this.#failures > 0) && (header.kid === undefined || tried.size === 0);
    if (mayBeNew || this.#issuer === undefined)
      throw unavailable(`The keys of the issuer ${this.#name} cannot be fetched`);
    throw unauthenticated(`The token is not signed by a known key of the issuer ${this.#name}`);
  }

  /** Fetches the keys, or joins the fetch that is under way. It never rejects. */
  refresh(): Promise<void> {
    this.#fetching ??= this.#fetch().finally(() => {
      this.#fetching = undefined;
    });
    return this.#fetching;
  }

  async close(): Promise<void> {
    this.#closed.abort();
    this.#cancelRefresh?.();
    await this.#fetching;
  }

  /** Fetches for a token with an unknown key. Returns undefined if there have been too many such fetches. */
  #demand(): Promise<void> | undefined {
    if (this.#fetching || this.#closed.signal.aborted) return this.#fetching;
    const now = clock.monotonic();
    const restedAt = Math.max(this.#restedAt, now) + demand.intervalMs;
    if (restedAt - now > demand.burst * demand.intervalMs) return undefined;
    this.#restedAt = restedAt;
    return this.refresh();
  }

  async #fetch(): Promise<void> {
    this.#cancelRefresh?.();
    const issuer = this.#name;
    let waitMs = this.#settings.refreshSeconds * 1000;
    try {
      this.#adopt(await fetchKeys(this.#settings, this.#closed.signal));
      if (this.#failures > 0) this.#log.info({ issuer }, "The issuer's keys can be fetched again");
      this.#failures = 0;
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      const effect = this.#issuer === undefined ? "its tokens are refused" : "the known ones stay in use";
      const details = { issuer, url: this.#settings.url, cause: causesOf(error) };
      this.#log.error(details, `The issuer's keys cannot be fetched; ${effect}`);
      waitMs = Math.min(waitMs, retry.maxMs, retry.firstMs * 2 ** this.#failures++);
    }
    this.#fetches.add(1, {
      [attribute.issuer]: issuer,
      [attribute.outcome]: this.#failures > 0 ? "failed" : "fetched",
    });
    if (!this.#closed.signal.aborted) this.#cancelRefresh = clock.setTimer(waitMs, () => this.refresh(), true);
  }

  #adopt({ issuer, keys }: PublishedKeys): void {
    const previous = this.#keys;
    this.#issuer = issuer;
    this.#keys = new Map(
      keys.map((jwk) => [identityOf(jwk), previous.get(identityOf(jwk)) ?? { jwk, withdrawn: false }]),
    );
    for (const [identity, key] of previous) key.withdrawn = !this.#keys.has(identity);
  }
}
