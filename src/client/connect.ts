import { AgentClient } from "./agent-client.js";
import { readSigner } from "./card/signer.js";
import { Connection, type ConnectionSettings } from "./connection.js";
import type { Credentials } from "./conversation.js";
import { type TlsFiles, type TlsSource, watchTls } from "./links/tls-source.js";
import { connectTo, type RegistryEntry, readRegistry } from "./registry.js";
import { type TokenSettings, Tokens } from "./tokens/tokens.js";
import { withRetries } from "./tries.js";

interface CredentialOptions {
  /**
   * The paths of PEM files, which are read again when they change, or a function that returns PEM text. Without `ca`,
   * the public CAs are trusted.
   */
  readonly tls?: TlsFiles | Extract<TlsSource, () => unknown>;
  /** Gets tokens with the client credentials grant. The issuer is called with `tls` too, unless `oidc.tls` is set. */
  readonly oidc?: Omit<TokenSettings, "tls"> & { readonly audience?: string; readonly tls?: TlsFiles };
  /** An alternative to `oidc`: a token, or a function that returns a current token with the given scopes. */
  readonly token?: string | ((scopes: readonly string[]) => string | Promise<string>);
  /**
   * The scopes to request with every token.
   * @defaultValue `[]`
   */
  readonly scopes?: readonly string[];
  /**
   * Further scopes that the client requests when a task needs them. It never requests any other scope.
   * @defaultValue the `scopes` of the registry entry, or `[]` without a registry
   */
  readonly stepUp?: readonly string[];
}

export interface AddressOptions
  extends CredentialOptions,
    Pick<
      ConnectionSettings,
      "workload" | "hosts" | "binding" | "extensions" | "onceOnly" | "tries" | "timeoutSeconds"
    > {
  /** The path of a JWKS file. One of its keys must have signed the card. */
  readonly signer?: string;
  readonly registry?: undefined;
}

export interface RegistryOptions extends CredentialOptions {
  /**
   * The path of a registry file. The first argument of `connect` is then the name of an entry, which gives the agent's
   * address and its expected identity.
   */
  readonly registry: string;
}

/** The options of {@link connect}, for an agent that is given by its address or by its name in a registry. */
export type ConnectOptions = AddressOptions | RegistryOptions;

function entryOf(file: string, name: string): RegistryEntry {
  const entry = readRegistry(file).get(name);
  if (!entry) throw new TypeError(`${file} lists no agent "${name}"`);
  return entry;
}

function credentialsOf(options: CredentialOptions, tokens: Tokens | undefined, entry?: RegistryEntry): Credentials {
  const { token, oidc, stepUp = entry?.scopes ?? [] } = options;
  const scopes = [...(entry?.baseScopes ?? []), ...(options.scopes ?? [])];
  if (entry && !entry.audience) return { scopes, stepUp: [], token: () => undefined };
  const audience = entry?.audience ?? oidc?.audience;
  if (tokens) return { scopes, stepUp, token: (wanted) => tokens.own({ audience, scopes: wanted }) };
  if (typeof token !== "function") return { scopes, stepUp: [], token: () => token };
  return { scopes, stepUp, token: (wanted) => ({ get: async () => token(wanted) }) };
}

/**
 * Fetches and checks an agent's card, and returns a client for the agent. Keep one client for each agent and share it.
 *
 * @param agent - The agent's https address, or its name in `options.registry`.
 * @throws `Undelivered` if the card cannot be fetched, fails its checks, or has no interface that may be used.
 * @throws TypeError if the address is not https, the registry does not list the agent, or both `oidc` and `token` are
 * set.
 * @example
 * ```ts
 * const legal = await connect("https://legal.acme.test", {
 *   tls: { ca: "ca.pem", cert: "sales.pem", key: "sales.key" },
 *   oidc: { issuer: "https://login.acme.test", clientId: "sales", audience: "legal" },
 * });
 * const { artifacts } = await legal.call("review-contract", { contractId: "nda-northwind" });
 * await legal.close();
 * ```
 */
export async function connect(agent: string, options: ConnectOptions = {}): Promise<AgentClient> {
  const { oidc } = options;
  if (oidc && options.token !== undefined) throw new TypeError("Give oidc or token, not both");
  const closers: (() => unknown)[] = [];
  const release = async (): Promise<void> => void (await Promise.all(closers.splice(0).map((close) => close())));
  const watchedTls = (files: TlsFiles): TlsSource => {
    const { current, stop } = watchTls(files);
    closers.push(stop);
    return current;
  };
  try {
    const tls = typeof options.tls === "function" ? options.tls : watchedTls(options.tls ?? {});
    const tokens = oidc && new Tokens({ ...oidc, tls: oidc.tls ? watchedTls(oidc.tls) : tls });
    closers.push(() => tokens?.close());
    const entry = options.registry === undefined ? undefined : entryOf(options.registry, agent);
    const { signer, ...settings } = options as AddressOptions;
    const connection = entry
      ? connectTo(entry, tls)
      : new Connection({
          ...settings,
          url: agent,
          tls,
          signer: signer === undefined ? undefined : readSigner(signer),
          sidecar: false,
        });
    closers.push(() => connection.close());
    await withRetries(connection.tries, {}, () => connection.routes());
    return new AgentClient(connection, credentialsOf(options, tokens, entry), release);
  } catch (error) {
    await release();
    throw error;
  }
}
