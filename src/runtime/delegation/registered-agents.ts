/** The agents that skills may call, and the tokens for calling them. */

import type { Connection } from "../../client/connection.js";
import type { TlsSource } from "../../client/links/tls-source.js";
import { connectTo, type Registry, type RegistryEntry } from "../../client/registry.js";
import type { TokenSource, Tokens } from "../../client/tokens/tokens.js";
import { clock } from "../../core/time/clock.js";
import type { Session } from "../../identity/session.js";

export interface RegisteredAgent {
  readonly entry: RegistryEntry;
  readonly connection: Connection;
}

/** Where the tokens of one issuer's users are exchanged for a callee. */
export interface Exchanges {
  /** `issuer` is the name of the user's issuer. */
  tokensFor(issuer: string, entry: RegistryEntry): Tokens | undefined;
  close(): Promise<void>;
}

export class RegisteredAgents {
  readonly #callees: ReadonlyMap<string, RegisteredAgent>;
  readonly #exchanges: Exchanges;

  constructor(registry: Registry, tlsFor: (entry: RegistryEntry) => TlsSource, exchanges: Exchanges) {
    this.#callees = new Map(
      Array.from(registry, ([name, entry]) => [name, { entry, connection: connectTo(entry, tlsFor(entry)) }]),
    );
    this.#exchanges = exchanges;
  }

  find(name: string): RegisteredAgent | undefined {
    return this.#callees.get(name);
  }

  /**
   * Returns the credentials for calling the agent on behalf of the user of `session`. The user's own token is sent only
   * to its issuer, for exchange. Returns undefined if a token is needed but the user's is missing or expired.
   */
  credentials(
    { entry }: RegisteredAgent,
    session: Pick<Session, "bearer" | "caller"> | undefined,
    scopes: readonly string[],
  ): { token?: TokenSource } | undefined {
    if (entry.audience === undefined) return {};
    const bearer = session?.bearer();
    const tokens = bearer && clock.now() < bearer.expiresAt && this.#exchanges.tokensFor(bearer.issuer, entry);
    if (!tokens) return undefined;
    const held = entry.scopes.filter((scope) => session?.caller.proofs.includes(`scope:${scope}`));
    const request = { audience: entry.audience, scopes: [...entry.baseScopes, ...scopes] };
    return { token: tokens.exchanged(bearer.token, request, held) };
  }

  async close(): Promise<void> {
    for (const { connection } of this.#callees.values()) connection.close();
    await this.#exchanges.close();
  }
}
