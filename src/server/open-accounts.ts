import { Accounts } from "../connections/accounts.js";
import { OAuthProvider } from "../connections/oauth-provider.js";
import type { Provider } from "../connections/provider.js";
import type { ConnectionSettings } from "../connections/settings.js";
import { unverifiedProofs } from "../identity/claims.js";
import type { Identity } from "../identity/identity.js";
import type { IssuerSettings } from "../identity/settings.js";
import type { Host } from "../runtime/host.js";
import type { Config } from "./config.js";

/** Returns what `warden dev` puts in place of a connection's provider. */
export type StandInFor = (name: string, settings: ConnectionSettings) => Provider;

export function openAccounts(
  { connections = {}, issuers, console }: Config,
  { store, telemetry }: Pick<Host, "store" | "telemetry">,
  identity: Identity,
  standIn: StandInFor | undefined,
): Accounts {
  const providers = Object.entries(connections).map(([name, settings]): [string, Provider] => [
    name,
    standIn?.(name, settings) ?? new OAuthProvider(name, settings, issuers),
  ]);
  const issuer = console?.issuer ?? "";
  return new Accounts({
    store,
    telemetry,
    providers: new Map(providers),
    signIn: {
      issuer,
      authenticate: (token) => identity.authenticatePerson(`Bearer ${token}`),
      proofsIn: (token) => unverifiedProofs(token, issuers[issuer] as IssuerSettings),
    },
  });
}
