/** A provider that speaks OAuth 2: the authorization code flow with PKCE, refresh, and revocation (RFC 7009). */

import * as oidc from "openid-client";
import { digest } from "../core/id.js";
import { clientSecretAuth } from "../identity/client-secret.js";
import { readCas } from "../identity/pem-file.js";
import type { IssuerSettings } from "../identity/settings.js";
import { type TlsFetch, tlsFetch } from "../identity/tls-fetch.js";
import type { AccountTokens } from "../store/tables/connection-table.js";
import { type Consent, lifetimeOf, type Provider, ProviderError } from "./provider.js";
import type { ConnectionSettings } from "./settings.js";

const timeoutSeconds = 10;
/** The first is RFC 6749's. Entra ID gives the next two, and GitHub the last. */
const revokedCodes = ["invalid_grant", "interaction_required", "consent_required", "bad_refresh_token"];

type Failure = { error?: unknown; code?: unknown; name?: unknown; body?: unknown; cause?: unknown };

/** Returns the OAuth error code of a failure. GitHub sends it with the status 200, so it may lie among the causes. */
function oauthCodeOf(failure: unknown): string | undefined {
  const { error, body, cause } = Object(failure) as Failure;
  if (typeof error === "string") return error.replace(/[^a-z_]/gi, "").slice(0, 40);
  return (body ?? cause) ? oauthCodeOf(body ?? cause) : undefined;
}

/** The responses come from undici's own `fetch`, so they are not instances of the global class. */
const isResponse = (value: unknown): value is Response => typeof Object(value).status === "number";

/** Describes a failure by its codes alone, because a message may quote the provider's answer, with tokens in it. */
function codesOf(failure: unknown): string[] {
  if (!(failure instanceof Error)) return isResponse(failure) ? [`HTTP ${failure.status}`] : [];
  const { code, name, cause } = failure as Failure;
  return [String(code ?? name), ...codesOf(cause)];
}

function tokensOf(answer: oidc.TokenEndpointResponse): AccountTokens {
  return { access: answer.access_token, refresh: answer.refresh_token, ...lifetimeOf(answer.expires_in) };
}

export class OAuthProvider implements Provider {
  readonly terms: string;
  readonly label: string;
  readonly scopes: readonly string[];
  readonly isOwnIssuer: boolean;
  readonly #url: string;
  readonly #settings: ConnectionSettings;
  readonly #https: TlsFetch;
  /** RFC 8707 wants `resource` in the token requests too. */
  readonly #resource: Record<string, string>;
  #configured: Promise<oidc.Configuration> | undefined;

  constructor(name: string, settings: ConnectionSettings, issuers: Readonly<Record<string, IssuerSettings>>) {
    const issuer = settings.issuer === undefined ? undefined : issuers[settings.issuer];
    const { url = issuer?.url as string, ca = issuer?.ca, client, scopes, endpoints, parameters } = settings;
    const { resource, audience } = parameters;
    this.isOwnIssuer = issuer !== undefined;
    const asked = [client.id, scopes.toSorted(), resource, audience];
    this.terms = digest(JSON.stringify([name, url, endpoints?.token, this.isOwnIssuer, ...asked]));
    this.label = new URL(endpoints?.authorization ?? url).host;
    this.scopes = scopes;
    this.#url = url;
    this.#settings = settings;
    this.#resource = resource ? { resource } : {};
    this.#https = tlsFetch({ ca: ca && readCas(ca) }, { maxResponseSize: 1024 * 1024 });
  }

  /** Throws unless the provider's endpoints are known. */
  discover(): Promise<void> {
    return this.#ask("could not be discovered", async () => {});
  }

  authorizationUrl({ redirectUri, state, verifier }: Consent): Promise<string> {
    return this.#ask("could not be discovered", async (configuration) => {
      const url = oidc.buildAuthorizationUrl(configuration, {
        // OpenID Connect ignores `offline_access` without this prompt.
        ...(this.scopes.includes("offline_access") && { prompt: "consent" }),
        ...this.#settings.parameters,
        ...(this.scopes.length > 0 && { scope: this.scopes.join(" ") }),
        redirect_uri: redirectUri,
        state,
        code_challenge: await oidc.calculatePKCECodeChallenge(verifier),
        code_challenge_method: "S256",
      });
      return url.href;
    });
  }

  async finish(
    { redirectUri, state, verifier }: Consent,
    answer: URLSearchParams,
  ): Promise<AccountTokens | "declined"> {
    if (answer.get("error") === "access_denied") return "declined";
    const checks = { pkceCodeVerifier: verifier, expectedState: state };
    return this.#ask("gave no token", async (configuration) =>
      tokensOf(
        await oidc.authorizationCodeGrant(configuration, new URL(`${redirectUri}?${answer}`), checks, this.#resource),
      ),
    );
  }

  refresh(refreshToken: string): Promise<AccountTokens | "revoked"> {
    return this.#ask("refreshed no token", (configuration) =>
      oidc
        .refreshTokenGrant(configuration, refreshToken, this.#resource)
        .then(tokensOf, (error) =>
          revokedCodes.includes(oauthCodeOf(error) ?? "") ? "revoked" : Promise.reject(error),
        ),
    );
  }

  revoke({ access, refresh }: AccountTokens): Promise<boolean> {
    return this.#ask("revoked no token", async (configuration) => {
      if (!configuration.serverMetadata().revocation_endpoint) return false;
      // Revoking a refresh token ends the access tokens of its grant too (RFC 7009, section 2.1).
      const hint = { token_type_hint: refresh ? "refresh_token" : "access_token" };
      await oidc.tokenRevocation(configuration, refresh ?? access, hint);
      return true;
    });
  }

  close(): Promise<void> {
    return this.#https.close();
  }

  /** Discovers the provider at its first use, so that the server starts while the provider is down. */
  async #ask<T>(failure: string, request: (configuration: oidc.Configuration) => Promise<T>): Promise<T> {
    try {
      this.#configured ??= this.#configure();
      return await request(await this.#configured);
    } catch (error) {
      this.#configured = undefined;
      throw new ProviderError(`${this.label} ${failure}: ${oauthCodeOf(error) ?? codesOf(error).join(", ")}`);
    }
  }

  async #configure(): Promise<oidc.Configuration> {
    const { client, endpoints } = this.#settings;
    const authenticate = client.secret === undefined ? oidc.None() : clientSecretAuth(client.secret);
    const options = { timeout: timeoutSeconds, [oidc.customFetch]: this.#https.fetch };
    if (!endpoints) {
      const discover = (algorithm: "oidc" | "oauth2"): Promise<oidc.Configuration> =>
        oidc.discovery(new URL(this.#url), client.id, {}, authenticate, { ...options, algorithm });
      // A provider that is not an OpenID provider publishes its metadata at RFC 8414's address.
      return discover("oidc").catch((error) => (isResponse(error.cause) ? discover("oauth2") : Promise.reject(error)));
    }
    const server = {
      issuer: this.#url,
      authorization_endpoint: endpoints.authorization,
      token_endpoint: endpoints.token,
      revocation_endpoint: endpoints.revocation,
      id_token_signing_alg_values_supported: ["RS256", "PS256", "ES256", "EdDSA"],
    };
    return Object.assign(new oidc.Configuration(server, client.id, {}, authenticate), options);
  }
}
