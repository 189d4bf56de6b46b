/** What `warden dev` serves: a configuration that may be written for production, its agent, and what dev.yaml adds. */

import { dirname, join, resolve } from "node:path";
import { unusable } from "../core/file-error.js";
import { packageFile } from "../core/manifest.js";
import { readYaml } from "../core/yaml-file.js";
import { policyFileNames } from "../policy/files.js";
import { loadPolicy } from "../policy/load.js";
import { type Config, configSchema, expectationsOf } from "../server/config.js";
import type { Agent } from "../skill/agent.js";
import { loadAfresh } from "./agent-sources.js";
import { type DevFile, readDevFile } from "./dev-file.js";
import { type Entries, readEntries } from "./local-registry.js";

export interface DevAgent {
  readonly config: Config;
  readonly agent: Agent;
  readonly devFile: DevFile;
  /** Its registry, if other agents are served here. */
  readonly entries?: Entries;
}

export interface Project extends DevAgent {
  /** The other agents that are served, by their names in the registry. */
  readonly callees: ReadonlyMap<string, DevAgent>;
}

type Follow = (file: string) => void;

export const exampleConfig = packageFile("examples/legal/warden.yaml");

/** Valid values for the keys that the sandbox replaces, so that their variables need not be set. */
const standIns: readonly (readonly [key: RegExp, value: string])[] = [
  [/^(listen|publish)\.grpc$/, "127.0.0.1:50051"],
  [/^(listen|publish)\.https$/, "127.0.0.1:8443"],
  [/^tls\.minVersion$/, "TLSv1.3"],
  [/^issuers\..+\.require\w+$/, "false"],
  [/^issuers\..+\.refreshSeconds$/, "300"],
  [/^calls\..+\.audienceParameter$/, "audience"],
  [/^(tls|issuers|calls)\./, "agent"],
  [/^store$/, "postgres://"],
  [/^keys$/, "data/keys"],
];

function standIn(path: readonly string[]): string | undefined {
  const key = path.join(".");
  // No two issuers may have the same URL.
  if (/^issuers\..+\.(url|jwksUrl)$/.test(key)) return `https://issuer.invalid/${path[1]}`;
  return standIns.find(([pattern]) => pattern.test(key))?.[1];
}

function storedIn(folder: string, config: Config): Config {
  return { ...config, store: { kind: "sqlite", file: resolve(folder, "warden.db") }, keys: resolve(folder, "keys") };
}

function readLocal(file: string): Config {
  const written = readYaml(file, configSchema(dirname(resolve(file))), { environment: process.env, standIn }).value;
  // Production's own certificate and secrets have no use against a throwaway issuer.
  const config = { ...written, calls: { clients: {} }, limits: { ...written.limits, drainSeconds: 2 } };
  // Nothing is written into the installed package, and made-up callers get no way into a shared database.
  if (resolve(file) === exampleConfig) return storedIn("data", config);
  return config.store.kind === "sqlite" ? config : storedIn("data/dev", config);
}

const devYamlOf = (configFile: string): string => join(dirname(configFile), "dev.yaml");

/** `local` names the agents that are served here; by default those of its own dev.yaml. */
async function loadDevAgent(configFile: string, follow: Follow, local?: readonly string[]): Promise<DevAgent> {
  for (const file of [configFile, devYamlOf(configFile)]) follow(file);
  const config = readLocal(configFile);
  const devFile = readDevFile(devYamlOf(configFile));
  const names = local ?? Object.keys(devFile.agents);
  if (config.registry) follow(config.registry);
  const entries = config.registry && names.length > 0 ? readEntries(config.registry, names) : undefined;
  const agent = await loadAfresh(config.agent, follow);
  // A server would refuse it too, but only once the one before it had stopped.
  await loadPolicy(config.policies, expectationsOf(config)).catch((error) => {
    for (const name of policyFileNames) follow(join(config.policies, name));
    throw error;
  });
  return { config, agent, devFile, entries };
}

/** Loads it afresh. `follow` is told of each file that it depends on, even if it then fails. */
export async function loadProject(configFile: string, follow: Follow): Promise<Project> {
  const main = await loadDevAgent(configFile, follow);
  const { agents } = main.devFile;
  const local = Object.keys(agents);
  const callees = new Map<string, DevAgent>();
  for (const [name, file] of Object.entries(agents)) {
    const callee = await loadDevAgent(resolve(dirname(configFile), file), follow, local);
    // Its own store may be in use, by a `warden dev` in its own folder.
    callees.set(name, { ...callee, config: storedIn(join("data/dev/agents", name), callee.config) });
  }
  // With a misspelt name, calls would go to the deployed agent.
  const listed = [main, ...callees.values()].flatMap(({ entries = {} }) => Object.keys(entries));
  const stray = local.find((name) => !listed.includes(name));
  if (stray) throw unusable(devYamlOf(configFile), `agents.${stray}: is not in the registry`);
  return { ...main, callees };
}
