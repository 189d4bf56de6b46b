/** Reloads an agent's code for `warden dev`, and finds the source files to watch. */
import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, sep } from "node:path";
import { packageFile } from "../core/manifest.js";
import { loadAgent } from "../server/load-agent.js";
import type { Agent } from "../skill/agent.js";

const isProjectFile = (file: string): boolean =>
  !file.includes(`${sep}node_modules${sep}`) && !file.startsWith(packageFile("dist"));

/**
 * Removes the project's files from the CommonJS cache and returns their paths. Such files bypass the import hook, and
 * the next load would otherwise get the cached version.
 */
function evictRequiredFiles(): string[] {
  const { cache } = createRequire(import.meta.url);
  const keys = Object.keys(cache).filter(isProjectFile);
  for (const key of keys) delete cache[key];
  return keys.map((key) => key.replace(/\?namespace=.*/, ""));
}

/** Returns the code files in a folder, and the folder itself, so that a new file is noticed too. */
function codeIn(folder: string): string[] {
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return [folder, ...names.filter((name) => /\.[cm]?[jt]s$/.test(name)).map((name) => join(folder, name))];
}

/** Loads the current version of the agent. Calls `watch` for each file whose change should trigger a reload. */
export async function reloadAgent(file: string, watch: (file: string) => void): Promise<Agent> {
  const folders = new Set<string>();
  const seen = (source: string): void => {
    watch(source);
    folders.add(dirname(source));
  };
  seen(file);
  try {
    return await loadAgent(file, (each) => isProjectFile(each) && seen(each)).finally(() =>
      evictRequiredFiles().forEach(seen),
    );
  } catch (error) {
    // The fix may be in a file that was never loaded or does not exist yet, so watch the surrounding folders too.
    for (const near of [...folders].flatMap(codeIn)) watch(near);
    throw error;
  }
}
