/** A service at which people have accounts. The real one speaks OAuth; `warden dev` and the test kit stand in for it. */

import type { Caller } from "../core/caller.js";
import { clock } from "../core/time/clock.js";
import type { AccountTokens } from "../store/tables/connection-table.js";

/** One run of the authorization code flow. */
export interface Consent {
  readonly person: Caller;
  readonly redirectUri: string;
  readonly state: string;
  /** The PKCE code verifier. */
  readonly verifier: string;
}

export interface Provider {
  /** A digest of the provider, the client and the scopes. A consent counts only for the terms that it was given on. */
  readonly terms: string;
  /** What people are told: the provider's host, and the scopes that it is asked for. */
  readonly label: string;
  readonly scopes: readonly string[];
  /** True if it is the issuer of the server's own callers. */
  readonly isOwnIssuer: boolean;
  authorizationUrl(consent: Consent): Promise<string>;
  /** Turns the query with which the browser came back into tokens. */
  finish(consent: Consent, answer: URLSearchParams): Promise<AccountTokens | "declined">;
  refresh(refreshToken: string): Promise<AccountTokens | "revoked">;
  /** Resolves with false if the provider has no way to revoke. */
  revoke(tokens: AccountTokens): Promise<boolean>;
  close?(): Promise<void>;
}

/** A provider failed or refused. The message holds nothing that it sent but an OAuth error code, so it is safe to log. */
export class ProviderError extends Error {
  override readonly name: string = "ProviderError";
}

const renewEarlyMs = 60_000;

/** Returns when an access token that lasts `seconds` expires, and when to refresh it. */
export function lifetimeOf(seconds: number | undefined): Pick<AccountTokens, "expiresAt" | "renewAt"> {
  if (seconds === undefined) return {};
  const expiresAt = clock.now() + seconds * 1000;
  return { expiresAt, renewAt: expiresAt - Math.min(renewEarlyMs, seconds * 500) };
}
