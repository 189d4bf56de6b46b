/**
 * Gives out current access tokens. Many providers replace the refresh token at each use, and end the grant if an old one
 * comes back. So a refresh needs a claim on the account's row, which one replica holds at a time. If that replica dies,
 * another tries the stored refresh token: the provider either takes it, or the person has to consent again.
 */

import { setTimeout as sleep } from "node:timers/promises";
import type { AuditRecord } from "../core/audit-record.js";
import type { Caller } from "../core/caller.js";
import { newId } from "../core/id.js";
import { personKey } from "../core/owner.js";
import { clock } from "../core/time/clock.js";
import type { Session } from "../identity/session.js";
import type { Store } from "../store/store.js";
import type { AccountTokens, ConnectionRow } from "../store/tables/connection-table.js";
import type { Write } from "../store/write.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { type Provider, ProviderError } from "./provider.js";

export interface AccountsParts {
  readonly store: Store;
  readonly telemetry: Telemetry;
  readonly providers: ReadonlyMap<string, Provider>;
  /** The issuer at which people sign in to the console, and gate 1 for its tokens. The test kit has neither. */
  readonly signIn?: {
    readonly issuer: string;
    authenticate(token: string): Promise<Session>;
    /** Reads the proofs of a token that the issuer made for another agent. Returns undefined if it is opaque. */
    proofsIn(token: string): readonly string[] | undefined;
  };
}

export interface TokenRequest {
  readonly caller: Caller;
  readonly name: string;
  /** An access token that must not be given again, because it was refused. */
  readonly rejected?: string;
  /** Refreshes even if the stored token still lasts. */
  readonly mustBeNew?: boolean;
  /** Makes the audit record of a connection that turns out to have ended. */
  ended(reason: string): AuditRecord;
}

/** A refresh takes at most three requests of 10 s. The rest leaves time to store its result. */
const claimMs = 60_000;
const pollMs = 50;
const saveRetryMs = 500;

export class Accounts {
  readonly providers: ReadonlyMap<string, Provider>;
  readonly signIn: AccountsParts["signIn"];
  readonly #store: Store;
  readonly #telemetry: Telemetry;
  /** This process's attempts to refresh, by the version of the tokens. Its other tasks wait for the same attempt. */
  readonly #attempts = new Map<string, Promise<void>>();

  constructor({ store, telemetry, providers, signIn }: AccountsParts) {
    this.providers = providers;
    this.signIn = signIn;
    this.#store = store;
    this.#telemetry = telemetry;
  }

  /** The name of the connection to the server's own issuer, if there is one. */
  get ownIssuer(): string | undefined {
    return [...this.providers].find(([, { isOwnIssuer }]) => isOwnIssuer)?.[0];
  }

  /** Whether the caller is a person who can sign in to the console, and so consent. */
  canConsent({ user }: Caller): boolean {
    return user?.startsWith(this.signIn ? `user:${this.signIn.issuer}/` : "") ?? false;
  }

  /**
   * Returns the caller's current access token, or undefined if they have to consent first.
   *
   * @throws ProviderError if the token has expired and the provider gives no new one.
   */
  async token(request: TokenRequest): Promise<string | undefined> {
    const { connections } = this.#store;
    const provider = this.providers.get(request.name) as Provider;
    const key = { person: personKey(request.caller), name: request.name };
    for (let stale: string | undefined; ; ) {
      const row = await connections.find(key);
      if (row?.terms !== provider.terms) return undefined;
      const tokens = connections.tokensIn(row);
      if (!tokens) {
        await this.#end(row, request.ended("its stored tokens cannot be decrypted"));
        continue;
      }
      // Tokens that have replaced the stale ones are the newest there are, however short their life.
      if (stale !== undefined && row.version !== stale) return tokens.access;
      const lastsUntil = (time = Number.POSITIVE_INFINITY): boolean =>
        !request.mustBeNew && tokens.access !== request.rejected && clock.now() < time;
      if (lastsUntil(tokens.refresh ? tokens.renewAt : tokens.expiresAt)) return tokens.access;
      stale = row.version;
      try {
        if (tokens.refresh) await this.#attempt(row, tokens.refresh, request);
        else await this.#end(row, request.ended("its token has ended, and the provider gave no refresh token"));
      } catch (error) {
        if (error instanceof ProviderError && lastsUntil(tokens.expiresAt)) return tokens.access;
        throw error;
      }
    }
  }

  /** Asks the provider to revoke tokens that are no longer stored. Returns whether it did. */
  async revoke({ name, terms }: ConnectionRow, tokens: AccountTokens | undefined): Promise<boolean> {
    const provider = this.providers.get(name);
    // Tokens that were granted on other terms may belong to another provider.
    if (!tokens || provider?.terms !== terms) return false;
    return provider.revoke(tokens).catch((err) => {
      this.#telemetry.log.warn(
        { err, connection: name },
        "A disconnected account could not be revoked at its provider",
      );
      return false;
    });
  }

  /** Waits for the refreshes that are under way, because their new refresh tokens exist nowhere else. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#attempts.values());
    for (const provider of this.providers.values()) await provider.close?.();
  }

  #attempt(row: ConnectionRow, refreshToken: string, request: TokenRequest): Promise<void> {
    const attempt =
      this.#attempts.get(row.version) ??
      this.#claimAndRefresh(row, refreshToken, request).finally(() => this.#attempts.delete(row.version));
    this.#attempts.set(row.version, attempt);
    return attempt;
  }

  /** Refreshes the tokens, or waits a moment if another replica is doing so. */
  async #claimAndRefresh(seen: ConnectionRow, refreshToken: string, request: TokenRequest): Promise<void> {
    const { connections, replica } = this.#store;
    const holder = clock.now() < seen.claimed_until ? seen.claimed_by : null;
    if (holder !== null && holder !== replica.worker && (await replica.gone([holder])).length === 0)
      return sleep(pollMs);
    const claim = newId();
    await this.#store.commit({ queries: [connections.claim(seen, claim, replica.worker, clock.now() + claimMs)] });
    const row = await connections.find(seen);
    if (row?.claim !== claim) return;

    const answer = await (this.providers.get(row.name) as Provider).refresh(refreshToken).catch(async (err) => {
      this.#telemetry.log.warn({ err, connection: row.name }, "An account's token could not be refreshed");
      await this.#store.commit({ queries: [connections.release(row)] });
      throw err;
    });
    if (answer === "revoked") return this.#end(row, request.ended("the provider no longer honours the grant"));
    const tokens = { ...answer, refresh: answer.refresh ?? refreshToken };
    await this.#save(() => ({ queries: [connections.renew(row, claim, tokens)] }));
    // If the person disconnected meanwhile, the provider may have been told to revoke only the token that was replaced.
    if (!(await connections.find(row))) await this.revoke(row, tokens);
  }

  /** Outlasts a short outage of the store, since giving up would lose the grant. */
  async #save(write: () => Write): Promise<void> {
    for (const deadline = Date.now() + claimMs / 2; ; await sleep(saveRetryMs)) {
      try {
        return await this.#store.commit(write());
      } catch (error) {
        if (Date.now() >= deadline) throw error;
      }
    }
  }

  #end(row: ConnectionRow, audit: AuditRecord): Promise<void> {
    return this.#store.commit({ audit: [audit], queries: [this.#store.connections.remove(row, row.version)] });
  }
}
