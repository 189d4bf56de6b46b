import { type RegistryEntry, readRegistry } from "../client/registry.js";
import { FileError } from "../core/config/file-error.js";
import { ServerTls } from "../identity/server-tls.js";
import type { TlsCredentials } from "../identity/tls-fetch.js";
import type { Policy } from "../policy/policy.js";
import { type Exchanges, RegisteredAgents } from "../runtime/delegation/registered-agents.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import type { Config } from "./config.js";
import { isBeside, openExchanges } from "./open-exchanges.js";

/**
 * Returns the client CAs that are trusted for this callee, so that a partner's CA cannot impersonate one of our
 * servers.
 */
function casOfCallee({ workload, url }: RegistryEntry, { trust }: ServerTls): string | undefined {
  return trust?.casOfCallee(workload, new URL(url).hostname).join("");
}

/** Reads the registry, and sets up the credentials with which this server calls the agents in it. */
export function openCallees(
  file: string,
  config: Config,
  policy: Policy,
  own: ServerTls,
  telemetry: Telemetry,
): { callees: RegisteredAgents; exchanges: Exchanges; close(): Promise<void> } {
  const registry = readRegistry(file);
  const problems = [...registry.values()].flatMap((entry) => {
    const { name, line, classification, returns = classification, audience } = entry;
    const unknown = [classification, returns].find((each) => !policy.classifications.includes(each));
    return [
      unknown !== undefined && `${name}: the classification "${unknown}" is not in the policy`,
      /^https:/i.test(entry.url) &&
        entry.ca === undefined &&
        casOfCallee(entry, own) === "" &&
        `${name}: is in no trust domain of tls.clientCa; give the entry a ca, or a workload that is in one`,
      audience !== undefined &&
        config.identity.require === "certificate" &&
        `${name}: has an audience, but callers here bring no token to exchange`,
      entry.issuer !== undefined &&
        !Object.values(config.issuers).some(({ url }) => isBeside(entry, url)) &&
        `${name}: its issuer must be on the host of one of the issuers, since users' tokens are sent to no other`,
    ].flatMap((message) => (message ? [{ file, line, message }] : []));
  });
  if (problems.length > 0) throw new FileError(problems);

  const { certificate } = config.calls;
  const callTls =
    certificate && new ServerTls({ ...certificate, minVersion: config.tls?.minVersion ?? "TLSv1.3" }, telemetry);
  let current: TlsCredentials = {};
  const tlsByCallee = new Map<RegistryEntry, TlsCredentials>();
  const renew = (): void => {
    const { cert, key } = (callTls ?? own).options;
    current = { cert: cert?.toString(), key: key?.toString() };
    for (const entry of registry.values()) {
      const ca = casOfCallee(entry, own);
      // TLS treats an empty CA list as "trust the public CAs". To trust no other server, we list only our own
      // certificate.
      tlsByCallee.set(entry, { ...current, ca: ca === "" ? current.cert : ca });
    }
  };
  for (const tls of [own, callTls]) tls?.onChange(renew);
  renew();

  const exchanges = openExchanges(config, () => current);
  const callees = new RegisteredAgents(registry, (entry) => () => tlsByCallee.get(entry) as TlsCredentials, exchanges);
  return {
    callees,
    exchanges,
    close(): Promise<void> {
      callTls?.close();
      return callees.close();
    },
  };
}
