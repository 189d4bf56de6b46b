/**
 * Tokens from an OIDC issuer, kept until shortly before they expire.
 *
 *   const tokens = new Tokens({ issuer, clientId, tls });
 *   connection.get({ id }, { token: tokens.own({ audience }) });
 *   connection.get({ id }, { token: tokens.exchanged(usersToken, { audience, scopes }) });
 */

import { LRUCache } from "lru-cache";
import * as oidc from "openid-client";
import { digest } from "../../core/id.js";
import { clientSecretAuth } from "../../identity/client-secret.js";
import { type TlsCredentials, type TlsFetch, tlsFetch } from "../../identity/tls-fetch.js";
import { causeOf, hasReason, Undelivered } from "../call-error.js";
import { currentTls, sameTls, type TlsSource } from "../links/tls-source.js";
import {
  certificateAssertion,
  exchangeGrant,
  type Grant,
  type GrantSettings,
  ownGrant,
  type TokenRequest,
} from "./token-grants.js";

export interface TokenSource {
  get(): Promise<string>;
  /** Called with a token that an agent refused, so that the next `get` fetches a new one. */
  forget?(token: string): void;
}

export type { TokenRequest };

export interface TokenSettings extends GrantSettings {
  /** The issuer's https URL, as in a token's `iss`. */
  readonly issuer: string;
  readonly clientId: string;
  /** Without a secret, the client authenticates with its certificate: by RFC 8705, or at Entra ID by signing with it. */
  readonly clientSecret?: string;
  readonly tls?: TlsSource;
}

interface CachedToken {
  readonly token: string;
  readonly renewAt: number;
  readonly expiresAt: number;
}

const timeoutSeconds = 10;
const renewEarlyMs = 30_000;
/** Used when the issuer's response has no `expires_in`. */
const defaultLifetimeSeconds = 60;

function refusalOf(issuer: string, error: unknown): Undelivered {
  // openid-client wraps what the client's own authentication throws.
  if (error instanceof oidc.ClientError && error.cause instanceof Undelivered) return error.cause;
  const answered = error instanceof oidc.ResponseBodyError || error instanceof oidc.WWWAuthenticateChallengeError;
  if (!answered || error.status >= 500 || error.status === 429)
    return new Undelivered("UNAVAILABLE", `${issuer} gave no token: ${causeOf(error)}`, {
      metadata: { cause: "issuer" },
    });
  const { error: code = "invalid_client", error_description: words } =
    error instanceof oidc.ResponseBodyError ? error : (error.cause[0]?.parameters ?? {});
  return new Undelivered(
    code === "invalid_scope" ? "PERMISSION_DENIED" : "UNAUTHENTICATED",
    `${issuer} refused a token: ${code}${words ? ` (${words})` : ""}`,
    { metadata: { oauthError: code } },
  );
}

export class Tokens {
  readonly #settings: TokenSettings;
  readonly #cache = new LRUCache<string, CachedToken>({ max: 10_000 });
  readonly #pending = new Map<string, Promise<CachedToken>>();
  #tls: TlsCredentials;
  #https: TlsFetch;
  #configuration: Promise<oidc.Configuration> | undefined;

  constructor(settings: TokenSettings) {
    this.#settings = settings;
    this.#tls = currentTls(settings.tls);
    this.#https = tlsFetch(this.#tls);
  }

  /** The client's own tokens, by client credentials. */
  own(request: TokenRequest = {}): TokenSource {
    return this.#source(ownGrant(this.#settings, request));
  }

  /**
   * Tokens for the user of `subjectToken`, with the client as actor. Okta refuses a request that names no scope, so
   * `fallbackScopes` are asked for if that happens.
   */
  exchanged(subjectToken: string, request: TokenRequest, fallbackScopes: readonly string[] = []): TokenSource {
    const grantWith = (scopes?: readonly string[]): Grant =>
      exchangeGrant(this.#settings, subjectToken, { ...request, scopes });
    const hasFallback = !request.scopes?.length && fallbackScopes.length > 0;
    return this.#source(grantWith(request.scopes), hasFallback ? grantWith(fallbackScopes) : undefined);
  }

  /** Fetches the issuer's discovery document. */
  async metadata(): Promise<oidc.ServerMetadata> {
    return (await this.#discover()).serverMetadata();
  }

  close(): Promise<void> {
    return this.#https.close();
  }

  #source(grant: Grant, fallback?: Grant): TokenSource {
    const key = digest(JSON.stringify([grant, fallback]));
    const request = (): Promise<CachedToken> =>
      this.#requestToken(key, grant).catch((error) =>
        fallback && hasReason(error, "PERMISSION_DENIED") ? this.#requestToken(key, fallback) : Promise.reject(error),
      );
    return {
      get: () => this.#get(key, request),
      forget: (token) => this.#cache.peek(key)?.token === token && this.#cache.delete(key),
    };
  }

  async #get(key: string, request: () => Promise<CachedToken>): Promise<string> {
    this.#resetIfCertificateChanged();
    const cached = this.#cache.get(key);
    if (cached && Date.now() < cached.renewAt) return cached.token;
    const pending = this.#pending.get(key) ?? request().finally(() => this.#pending.delete(key));
    this.#pending.set(key, pending);
    try {
      return (await pending).token;
    } catch (error) {
      if (cached && Date.now() < cached.expiresAt && hasReason(error, "UNAVAILABLE")) return cached.token;
      throw error;
    }
  }

  /** Tokens may be bound to the client certificate, so the cache is cleared when the certificate changes. */
  #resetIfCertificateChanged(): void {
    const tls = currentTls(this.#settings.tls);
    if (sameTls(tls, this.#tls)) return;
    void this.#https.close();
    this.#tls = tls;
    this.#https = tlsFetch(tls);
    this.#cache.clear();
  }

  async #requestToken(key: string, { type, form }: Grant): Promise<CachedToken> {
    try {
      this.#configuration ??= this.#discover();
      const answer = await oidc.genericGrantRequest(await this.#configuration, type, form);
      const lifeMs = (answer.expires_in ?? defaultLifetimeSeconds) * 1000;
      const expiresAt = Date.now() + lifeMs;
      const grant = { token: answer.access_token, expiresAt, renewAt: expiresAt - Math.min(renewEarlyMs, lifeMs / 2) };
      this.#cache.set(key, grant);
      return grant;
    } catch (error) {
      const refusal = refusalOf(this.#settings.issuer, error);
      if (refusal.reason === "UNAVAILABLE") this.#configuration = undefined;
      throw refusal;
    }
  }

  #discover(): Promise<oidc.Configuration> {
    const { issuer, clientId, clientSecret, exchange } = this.#settings;
    const isByTls = clientSecret === undefined && exchange !== "on-behalf-of";
    const authenticate: oidc.ClientAuth = (server, ...request) => {
      if (isByTls) return oidc.TlsClientAuth()(server, ...request);
      if (clientSecret === undefined) return certificateAssertion(this.#tls)(server, ...request);
      return clientSecretAuth(clientSecret)(server, ...request);
    };
    // The aliases are for clients that authenticate by TLS (RFC 8705, section 5).
    const client = { use_mtls_endpoint_aliases: isByTls && this.#tls.cert !== undefined };
    return oidc.discovery(new URL(issuer), clientId, client, authenticate, {
      timeout: timeoutSeconds,
      [oidc.customFetch]: (url, init) => this.#https.fetch(url, init),
    });
  }
}
