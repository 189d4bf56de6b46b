/** Sets up this server's OAuth client at each issuer, with which it exchanges its users' tokens. */
import type { RegistryEntry } from "../client/registry.js";
import { Tokens } from "../client/tokens/tokens.js";
import { getOrAdd } from "../core/get-or-add.js";
import { readCas } from "../identity/pem-file.js";
import type { TlsCredentials } from "../identity/tls-fetch.js";
import type { Exchanges } from "../runtime/delegation/registered-agents.js";
import type { Config } from "./config.js";

/** Whether the entry names an authorization server on the issuer's own host, the only host that its tokens are sent to. */
export function isBeside({ issuer }: RegistryEntry, issuerUrl: string): boolean {
  return issuer !== undefined && new URL(issuer).origin === new URL(issuerUrl).origin;
}

/** `own` gives the current calling certificate. */
export function openExchanges({ issuers, calls }: Config, own: () => TlsCredentials): Exchanges {
  const cas = new Map(Object.entries(issuers).map(([name, { ca }]) => [name, ca && readCas(ca)]));
  const open = new Map<string, Tokens>();
  return {
    tokensFor(name, entry): Tokens | undefined {
      const settings = issuers[name];
      if (!settings) return undefined;
      const issuer = isBeside(entry, settings.url) ? (entry.issuer as string) : settings.url;
      const { id = settings.audience[0] as string, secret, ...form } = calls.clients[name] ?? {};
      const tls = (): TlsCredentials => ({ ...own(), ca: cas.get(name) });
      return getOrAdd(
        open,
        `${name} ${issuer}`,
        () => new Tokens({ issuer, clientId: id, clientSecret: secret, ...form, tls }),
      );
    },
    async close(): Promise<void> {
      await Promise.all(Array.from(open.values(), (tokens) => tokens.close()));
    },
  };
}
