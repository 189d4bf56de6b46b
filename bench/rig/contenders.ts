/** Starts the three servers. */
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { stringify } from "yaml";
import { packageFile } from "../../src/core/manifest.js";
import type { Rig } from "./rig.js";
import { type Server, serverName, startServer } from "./server.js";
import { audience } from "./users.js";

export const wardenCommand = packageFile("dist/cli/main.js");

export interface Ours extends Server {
  readonly configFile: string;
}

/** Writes a configuration with an empty store beside it. All is default but the rate limit and `settings`. */
export function configure(rig: Rig, settings: object = {}): string {
  return writeYaml(rig, "warden.yaml", {
    agent: packageFile("bench/dist/bench/servers/agent.js"),
    listen: { grpc: "127.0.0.1:0", https: "127.0.0.1:0" },
    tls: { cert: "../server.pem", key: "../server.key", clientCa: "../ca.pem" },
    issuers: { corp: { url: rig.issuer.url, audience, ca: "../ca.pem" } },
    policies: "../policies",
    store: "sqlite:data/warden.db",
    limits: { callsPerSecond: 1_000_000 },
    ...settings,
  });
}

export async function startOurs(
  rig: Rig,
  configFile = configure(rig),
  nodeFlags: readonly string[] = [],
): Promise<Ours> {
  const args = [...nodeFlags, wardenCommand, "serve", "--config", configFile];
  return { ...(await startServer(rig, serverName.ours, args)), configFile };
}

/** Writes a file into a new folder, as YAML, and returns its path. */
export function writeYaml(rig: Rig, name: string, content: object): string {
  const file = join(rig.newFolder(), name);
  writeFileSync(file, stringify(content));
  return file;
}

/** Writes a registry that lists one agent, as `callee`. */
export function register(rig: Rig, entry: { url: string; audience?: string }): string {
  const about = { team: "Benchmark", contact: "benchmark@acme.test", classification: "internal" };
  return writeYaml(rig, "registry.yaml", { agents: { callee: { ...entry, ...about } } });
}

export function startBare(rig: Rig): Promise<Server> {
  return startServer(rig, serverName.bare, [packageFile("bench/dist/bench/servers/bare.js")]);
}

export async function startAssembled(rig: Rig, store = `sqlite:${join(rig.newFolder(), "a2a.db")}`): Promise<Server> {
  await promisify(execFile)(process.execPath, [packageFile("node_modules/.bin/a2a-db"), "upgrade", "--url", store]);
  return startServer(rig, serverName.assembled, [
    packageFile("bench/dist/bench/servers/assembled.js"),
    store,
    rig.issuer.url,
    audience,
  ]);
}
