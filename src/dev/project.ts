/** Loads what `warden dev` serves: a configuration (which may be written for production), its agent, and dev.yaml. */

import { dirname, join, resolve } from "node:path";
import { unusableFile } from "../core/config/file-error.js";
import { readYaml } from "../core/config/yaml-file.js";
import { packageFile } from "../core/manifest.js";
import { isLoopback } from "../network/addresses.js";
import { policyFileNames } from "../policy/files.js";
import { loadPolicy } from "../policy/load.js";
import { type Config, configSchema, expectationsOf } from "../server/config.js";
import type { Agent } from "../skill/agent.js";
import { reloadAgent } from "./agent-sources.js";
import { type DevFile, readDevFile } from "./dev-file.js";
import { type Entries, readEntries } from "./local-registry.js";

export interface DevAgent {
  readonly config: Config;
  readonly agent: Agent;
  readonly devFile: DevFile;
  /** The agent's registry entries. They are set only if other agents are served locally too. */
  readonly entries?: Entries;
}

export interface Project extends DevAgent {
  /** The other agents that are served, by their names in the registry. */
  readonly callees: ReadonlyMap<string, DevAgent>;
}

type WatchFile = (file: string) => void;

export const exampleConfig = packageFile("examples/legal/warden.yaml");

/** Placeholder values for the keys that the sandbox replaces, so that their environment variables need not be set. */
const standIns: readonly (readonly [key: RegExp, value: string])[] = [
  [/^(listen|publish)\.grpc$/, "127.0.0.1:50051"],
  [/^(listen|publish)\.https$/, "127.0.0.1:8443"],
  [/^tls\.minVersion$/, "TLSv1.3"],
  [/^issuers\..+\.(require\w+|omitsEmptyGroups)$/, "false"],
  [/^identity\.sidecarAddresses$/, "127.0.0.1"],
  [/^identity\.forwardedBy$/, "proxy.invalid"],
  [/^calls\..+\.exchange$/, "rfc8693"],
  [/^issuers\..+\.refreshSeconds$/, "300"],
  [/^calls\..+\.audienceParameter$/, "audience"],
  [/^notify\..+\.url$/, "https://notify.invalid"],
  [/^console\.listen$/, "127.0.0.1:8444"],
  [/^console\.url$/, "https://console.invalid"],
  [/^console\.client\.audienceParameter$/, "audience"],
  [/^console\.(client|scopes)\./, "console"],
  [/^console\.sessionHours$/, "8"],
  [/^connections\.[^.]+\.(url|endpoints\.\w+)$/, "https://provider.invalid"],
  [/^connections\.[^.]+\.(ca$|client\.|scopes\.|parameters\.)/, "stand-in"],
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

function withStoreIn(folder: string, config: Config): Config {
  return { ...config, store: { kind: "sqlite", file: resolve(folder, "warden.db") }, keys: resolve(folder, "keys") };
}

function readLocal(file: string): Config {
  const written = readYaml(file, configSchema(dirname(resolve(file))), { environment: process.env, standIn }).value;
  // The production client certificate and secrets are dropped, because they do not work with a throwaway issuer.
  // Made-up requests must not reach the company's chat, so only receivers on this computer are notified.
  const notify = written.notify?.filter(({ url }) => isLoopback(new URL(url)));
  const config = { ...written, notify, calls: { clients: {} }, limits: { ...written.limits, drainSeconds: 2 } };
  // Use a local store, so that nothing is written into the installed package and fake callers cannot reach a shared
  // database.
  if (resolve(file) === exampleConfig) return withStoreIn("data", config);
  return config.store.kind === "sqlite" ? config : withStoreIn("data/dev", config);
}

const devYamlOf = (configFile: string): string => join(dirname(configFile), "dev.yaml");

/** `local` names the agents that are served locally. By default, these are the agents in this agent's dev.yaml. */
async function loadDevAgent(configFile: string, watch: WatchFile, local?: readonly string[]): Promise<DevAgent> {
  for (const file of [configFile, devYamlOf(configFile)]) watch(file);
  const config = readLocal(configFile);
  const devFile = readDevFile(devYamlOf(configFile));
  const names = local ?? Object.keys(devFile.agents);
  if (config.registry) watch(config.registry);
  const entries = config.registry && names.length > 0 ? readEntries(config.registry, names) : undefined;
  const agent = await reloadAgent(config.agent, watch);
  // Check the policy now. The new server would refuse an invalid policy too, but only after the old one had stopped.
  await loadPolicy(config.policies, expectationsOf(config)).catch((error) => {
    for (const name of policyFileNames) watch(join(config.policies, name));
    throw error;
  });
  return { config, agent, devFile, entries };
}

/** Loads the project from disk. Calls `watch` for each file that it depends on, even if loading then fails. */
export async function loadProject(configFile: string, watch: WatchFile): Promise<Project> {
  const main = await loadDevAgent(configFile, watch);
  const { agents } = main.devFile;
  const local = Object.keys(agents);
  const callees = new Map<string, DevAgent>();
  for (const [name, file] of Object.entries(agents)) {
    const callee = await loadDevAgent(resolve(dirname(configFile), file), watch, local);
    // Give the callee a separate store, because another `warden dev` in the callee's folder may be using its own.
    callees.set(name, { ...callee, config: withStoreIn(join("data/dev/agents", name), callee.config) });
  }
  // With a misspelt name, calls would go to the deployed agent.
  const listed = [main, ...callees.values()].flatMap(({ entries = {} }) => Object.keys(entries));
  const stray = local.find((name) => !listed.includes(name));
  if (stray) throw unusableFile(devYamlOf(configFile), `agents.${stray}: is not in the registry`);
  return { ...main, callees };
}
