/** The agents that skills may call, and the tokens for calling them. */

import type { Connection } from "../../client/connection.js";
import { connectTo, type Registry, type RegistryEntry } from "../../client/registry.js";
import type { TlsSource } from "../../client/tls-source.js";
import type { TokenSource, Tokens } from "../../client/tokens.js";
import { clock } from "../../core/clock.js";
import type { Session } from "../../identity/session.js";

export interface RegisteredAgent {
  readonly entry: RegistryEntry;
  readonly connection: Connection;
}

export class RegisteredAgents {
  readonly #callees: ReadonlyMap<string, RegisteredAgent>;
  readonly #issuers: ReadonlyMap<string, Tokens>;

  /** `issuers`: where each issuer's tokens are exchanged, by its name. */
  constructor(registry: Registry, tlsFor: (entry: RegistryEntry) => TlsSource, issuers: ReadonlyMap<string, Tokens>) {
    this.#callees = new Map(
      Array.from(registry, ([name, entry]) => [name, { entry, connection: connectTo(entry, tlsFor(entry)) }]),
    );
    this.#issuers = issuers;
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
    session: Session | undefined,
    scopes: readonly string[],
  ): { token?: TokenSource } | undefined {
    if (entry.audience === undefined) return {};
    const bearer = session?.bearer();
    const issuer = bearer && clock.now() < bearer.expiresAt ? this.#issuers.get(bearer.issuer) : undefined;
    return bearer && issuer && { token: issuer.exchanged(bearer.token, { audience: entry.audience, scopes }) };
  }

  async close(): Promise<void> {
    for (const { connection } of this.#callees.values()) connection.close();
    await Promise.all(Array.from(this.#issuers.values(), (tokens) => tokens.close()));
  }
}
