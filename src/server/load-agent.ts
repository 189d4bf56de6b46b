import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { FileError, unusableFile } from "../core/config/file-error.js";
import { readBytes } from "../core/config/text-file.js";
import { messageOf } from "../core/errors.js";
import { type Agent, defineAgent } from "../skill/agent.js";

type Module = { default?: Agent & { default?: Agent } };

function nearestTsconfig(folder: string): string | undefined {
  const file = join(folder, "tsconfig.json");
  if (existsSync(file)) return file;
  return dirname(folder) === folder ? undefined : nearestTsconfig(dirname(folder));
}

async function importModule(file: string, onImport: ((file: string) => void) | undefined): Promise<Module> {
  const url = pathToFileURL(file).href;
  if (!onImport && !/\.[cm]?tsx?$/.test(file)) return import(url);
  const { tsImport } = await import("tsx/esm/api");
  // By itself tsx would use the tsconfig.json of the current folder.
  const chosen = process.env.TSX_TSCONFIG_PATH;
  const tsconfig = chosen ?? nearestTsconfig(dirname(file));
  // Its CommonJS loader ignores the option, and reads this variable during the call.
  if (tsconfig) process.env.TSX_TSCONFIG_PATH = tsconfig;
  try {
    return tsImport(url, {
      parentURL: url,
      tsconfig,
      onImport: (each) => each.startsWith("file:") && onImport?.(fileURLToPath(each)),
    });
  } finally {
    if (chosen === undefined) delete process.env.TSX_TSCONFIG_PATH;
  }
}

/**
 * Loads an agent: the default export of a `.ts` or `.js` file, or a guard from a `.yaml` file. If `onImport` is given,
 * the module cache is bypassed and `onImport` is called with each file that is imported.
 */
export async function loadAgent(file: string, onImport?: (file: string) => void): Promise<Agent> {
  readBytes(file);
  try {
    if (/\.ya?ml$/.test(file)) return (await import("../guard/guard.js")).readGuard(file);
    const exported = (await importModule(file, onImport)).default;
    // A file outside an ES module package is loaded as CommonJS, which wraps its default export.
    const agent = exported?.default ?? exported;
    if (!agent?.skills) throw new Error("its default export must be defineAgent({ … })");
    return defineAgent(agent);
  } catch (error) {
    throw error instanceof FileError ? error : unusableFile(file, messageOf(error));
  }
}
