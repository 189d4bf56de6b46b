/** A provider for `warden dev` and the test kit. It reaches no service, and its tokens open nothing. */

import { newId } from "../core/id.js";
import type { AccountTokens } from "../store/tables/connection-table.js";
import { type Consent, lifetimeOf, type Provider } from "./provider.js";

export interface StandInSettings {
  readonly scopes?: readonly string[];
  /** How long each access token lasts. */
  readonly seconds: number;
  /** Makes the access token of a user, such as `user:corp/sam`. By default it is made up. */
  readonly token?: (user: string) => string | Promise<string>;
  readonly isOwnIssuer?: boolean;
}

export class StandInProvider implements Provider {
  readonly terms: string = "stand-in";
  readonly label: string = "a stand-in provider";
  readonly scopes: readonly string[];
  readonly isOwnIssuer: boolean;
  /** The users who have withdrawn their consent at the provider. */
  readonly revoked = new Set<string>();
  readonly #name: string;
  readonly #settings: StandInSettings;

  constructor(name: string, settings: StandInSettings) {
    this.#name = name;
    this.#settings = settings;
    this.scopes = settings.scopes ?? [];
    this.isOwnIssuer = settings.isOwnIssuer ?? false;
  }

  async authorizationUrl({ state }: Consent): Promise<string> {
    return `/stand-in/${this.#name}?${new URLSearchParams({ state })}`;
  }

  async finish({ person }: Pick<Consent, "person">, answer: URLSearchParams): Promise<AccountTokens | "declined"> {
    if (answer.has("error")) return "declined";
    this.revoked.delete(person.user ?? "");
    return this.#issue(person.user ?? "");
  }

  /** The refresh token names its user, so that it still works after `warden dev` has restarted. */
  async refresh(refreshToken: string): Promise<AccountTokens | "revoked"> {
    return this.revoked.has(refreshToken) ? "revoked" : this.#issue(refreshToken);
  }

  async revoke(): Promise<boolean> {
    return true;
  }

  async #issue(user: string): Promise<AccountTokens> {
    const { token, seconds } = this.#settings;
    return {
      access: (await token?.(user)) ?? `stand-in-${this.#name}-${newId()}`,
      refresh: user,
      ...lifetimeOf(seconds),
    };
  }
}
