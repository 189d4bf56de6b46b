/** Runs a throwaway CA and token issuer on loopback. The agent's gates are the same as in production. */
import { join } from "node:path";
import { stringify } from "yaml";
import type { Config } from "../server/config.js";
import { Authority } from "./authority.js";
import { writeCertFolder } from "./cert-folder.js";
import type { DevCaller } from "./dev-file.js";
import { type DevIssuer, startIssuer } from "./issuer.js";

export interface Ports {
  readonly grpc: number;
  readonly https: number;
  /** Without it, no console is served. */
  readonly console?: number;
}

/** The settings of one agent in the sandbox. */
export interface Placement {
  /** The folder for the credentials of the agent and its callers. */
  readonly folder: string;
  readonly ports: Ports;
  /** The URI on the agent's certificate, which identifies it to the agents that it calls. */
  readonly workload: string;
  /** The YAML of a registry that replaces the agent's own. */
  readonly registry?: string;
}

export interface Sandbox {
  readonly authority: Authority;
  readonly issuer: DevIssuer;
  /**
   * Returns `config` changed to listen on loopback and to trust only this CA and issuer. It also writes that
   * configuration, the certificates, each caller's token, and the file that `--as` reads.
   */
  admit(config: Config, placement: Placement): Promise<Config>;
}

type Callers = Readonly<Record<string, DevCaller>>;

const tokenSeconds = 86_400;
const claims = {
  tenant: "tenant",
  user: "sub",
  groups: "groups",
  audience: "aud",
  email: "email",
  scopes: ["scope"],
  acr: ["acr"],
};

export function urlOf({ https }: Ports): string {
  return `https://localhost:${https}`;
}

/** Browsers trust plain HTTP on loopback, so the console needs no certificate. People sign in by picking a caller. */
export function localConsole({ issuers }: Config, { console: port }: Ports): Config["console"] {
  const [issuer] = Object.keys(issuers);
  if (port === undefined || issuer === undefined) return undefined;
  const [listen, url] = [`127.0.0.1:${port}`, `http://localhost:${port}`];
  return { listen, url, issuer, client: { id: "console" }, scopes: [], sessionHours: 24 };
}

export function audiencesOf({ issuers }: Config): readonly string[] {
  return Object.values(issuers)[0]?.audience ?? ["agent"];
}

function onLoopback(
  config: Config,
  { folder, ports, registry }: Placement,
  issuerUrl: string,
  callers: Callers,
): Config {
  const ca = join(folder, "ca.pem");
  // The policy names users by issuer, so the local issuer takes the name of the first configured issuer. The other
  // names stay configured, with URLs that no token has.
  const names = Object.keys(config.issuers);
  const local = {
    audience: audiencesOf(config),
    ca,
    jwksUrl: `${issuerUrl}/jwks`,
    claims,
    tenants:
      names.length > 1 && !config.identity.tenant ? Object.values(callers).map(({ tenant }) => tenant) : undefined,
    requireBoundTokens: false,
    requireTypedTokens: false,
    refreshSeconds: 300,
  };
  const issuers = names.map((name, index) => [
    name,
    { url: index === 0 ? issuerUrl : `${issuerUrl}/${name}`, ...local },
  ]);
  return {
    ...config,
    listen: { grpc: `127.0.0.1:${ports.grpc}`, https: `127.0.0.1:${ports.https}` },
    publish: { grpc: `localhost:${ports.grpc}`, https: urlOf(ports) },
    tls: {
      cert: join(folder, "server.pem"),
      key: join(folder, "server.key"),
      clientCa: [{ file: ca }],
      minVersion: "TLSv1.3",
    },
    issuers: Object.fromEntries(issuers),
    // Callers connect directly, with no proxy or sidecar.
    identity: { require: config.identity.require, tenant: config.identity.tenant },
    renamedFrom: true,
    console: localConsole(config, ports),
    registry: registry === undefined ? config.registry : join(folder, "registry.yaml"),
  };
}

export async function startSandbox(callers: Callers): Promise<Sandbox> {
  const authority = await Authority.create();
  const issuer = await startIssuer({ tls: { ...(await authority.server()), ca: authority.cert }, users: callers });
  const pairs = await Promise.all(
    Object.entries(callers).map(async ([name, caller]) => ({ name, ...(await authority.workload(caller.workload)) })),
  );

  async function admit(config: Config, placement: Placement): Promise<Config> {
    const served = onLoopback(config, placement, issuer.url, callers);
    const { store } = served;
    const [audience = ""] = audiencesOf(config);
    const server = await authority.server(placement.workload);
    const files: Record<string, string> = {
      "ca.pem": authority.cert,
      "server.pem": server.cert,
      "server.key": server.key,
      // The effective configuration, for the commands that take `--config`.
      "warden.yaml": stringify({
        ...served,
        tls: { ...served.tls, clientCa: "ca.pem" },
        store: store.kind === "sqlite" ? `sqlite:${store.file}` : undefined,
        renamedFrom: undefined,
        console: undefined,
        connections: undefined,
      }),
      ...(placement.registry && { "registry.yaml": placement.registry }),
    };
    const listed: Record<string, { cert: string; key: string }> = {};
    for (const { name, cert, key } of pairs) {
      const token = await issuer.mint(name, { audience, seconds: tokenSeconds });
      Object.assign(files, { [`${name}.pem`]: cert, [`${name}.key`]: key, [`${name}.token`]: token });
      listed[name] = { cert: `${name}.pem`, key: `${name}.key` };
    }
    const calling = { url: urlOf(placement.ports), ca: "ca.pem", issuer: issuer.url, audience, callers: listed };
    writeCertFolder(placement.folder, { ...files, "dev.json": JSON.stringify(calling, null, 2) });
    return served;
  }
  return { authority, issuer, admit };
}
