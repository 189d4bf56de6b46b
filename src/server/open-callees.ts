import { type RegistryEntry, readRegistry } from "../client/registry.js";
import { Tokens } from "../client/tokens.js";
import { FileError } from "../core/file-error.js";
import { readCas } from "../identity/pem-file.js";
import { ServerTls } from "../identity/server-tls.js";
import type { TlsCredentials } from "../identity/tls-fetch.js";
import type { Policy } from "../policy/policy.js";
import { RegisteredAgents } from "../runtime/delegation/registered-agents.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import type { Config } from "./config.js";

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
): { callees: RegisteredAgents; close(): Promise<void> } {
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
    ].flatMap((message) => (message ? [{ file, line, message }] : []));
  });
  if (problems.length > 0) throw new FileError(problems);

  const { certificate, clients } = config.calls;
  const issuerCas = new Map(Object.entries(config.issuers).map(([name, { ca }]) => [name, ca && readCas(ca)]));
  const callTls = certificate && new ServerTls({ ...certificate, minVersion: config.tls.minVersion }, telemetry);
  let current: TlsCredentials = {};
  const tlsByCallee = new Map<RegistryEntry, TlsCredentials>();
  const renew = (): void => {
    const { cert, key } = (callTls ?? own).options;
    current = { cert: String(cert), key: String(key) };
    for (const entry of registry.values()) {
      const ca = casOfCallee(entry, own);
      // TLS treats an empty CA list as "trust the public CAs". To trust no other server, we list only our own
      // certificate.
      tlsByCallee.set(entry, { ...current, ca: ca === "" ? current.cert : ca });
    }
  };
  for (const tls of [own, callTls]) tls?.onChange(renew);
  renew();

  const issuers = Object.entries(config.issuers).map(([name, { url, audience }]): [string, Tokens] => {
    const { id = audience[0] as string, secret, audienceParameter } = clients[name] ?? {};
    const tls = (): TlsCredentials => ({ ...current, ca: issuerCas.get(name) });
    return [name, new Tokens({ issuer: url, clientId: id, clientSecret: secret, audienceParameter, tls })];
  });
  const callees = new RegisteredAgents(
    registry,
    (entry) => () => tlsByCallee.get(entry) as TlsCredentials,
    new Map(issuers),
  );
  return {
    callees,
    close(): Promise<void> {
      callTls?.close();
      return callees.close();
    },
  };
}
