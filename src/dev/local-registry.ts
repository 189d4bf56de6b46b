/** Rewrites a production registry so that some of its agents point at local servers. */
import { dirname, resolve } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { readYaml } from "../core/config/yaml-file.js";

/** The raw registry entries, by agent name. The server validates them fully later. */
export type Entries = Readonly<Record<string, Readonly<Record<string, unknown>>>>;

/** The keys that give a deployed agent's address and how to authenticate it. */
const deploymentKeys = ["url", "hosts", "ca", "workload", "signer", "issuer", "baseScopes"];

/**
 * Reads a registry and removes `deploymentKeys` from the agents in `local`, so that the environment variables in those
 * keys need not be set.
 */
export function readEntries(file: string, local: readonly string[]): Entries {
  const isReplaced = (name = "", key = ""): boolean => local.includes(name) && deploymentKeys.includes(key);
  const path = z.string().transform((text) => resolve(dirname(file), text));
  const entry = z.looseObject({ ca: path.optional(), signer: path.optional() });
  const { agents } = readYaml(file, z.strictObject({ agents: z.record(z.string(), entry) }), {
    environment: process.env,
    standIn: ([, name, key]) => (isReplaced(name, key) ? "" : undefined),
  }).value;
  for (const [name, keys] of Object.entries(agents)) {
    for (const key of Object.keys(keys)) if (isReplaced(name, key)) delete keys[key];
  }
  return agents;
}

/** Returns the YAML of a registry in which each agent in `urls` has that address. */
export function localRegistry(entries: Entries, urls: ReadonlyMap<string, string>): string {
  const agents = Object.entries(entries).map(([name, entry]) => [name, { url: urls.get(name), ...entry }]);
  return stringify({ agents: Object.fromEntries(agents) });
}
