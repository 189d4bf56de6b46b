import type { Caller } from "../core/caller.js";

/** The result of authenticating one call's credentials. */
export interface Session {
  readonly caller: Caller;
  /** The caller's `ownerKey`. */
  readonly owner: string;
  /**
   * Returns the token and its issuer's name. They are kept in memory only for token exchange. This is a function so
   * that the token is never serialized.
   */
  bearer(): { readonly issuer: string; readonly token: string; readonly expiresAt: number } | undefined;
  /**
   * For streams: calls `lapsed` once, with an UNAUTHENTICATED error, when the token or the
   * certificate expires or is revoked. Returns the function that stops watching.
   */
  watch(lapsed: (error: Error) => void): () => void;
}
