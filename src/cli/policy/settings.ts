/** Finds the configuration that belongs to a policy folder, on disk or in a git revision. */
import { posix } from "node:path";
import { parse } from "yaml";
import { unusableFile } from "../../core/config/file-error.js";
import { messageOf } from "../../core/errors.js";
import { isJsonObject, type Json } from "../../core/json.js";
import { type TrustSettings, trustSettingsOf } from "../../review/trust.js";

/** Reads files by their paths, with slashes. */
export interface FileTree {
  /** Returns undefined if there is no such file. */
  read(path: string): Promise<string | undefined>;
  /** Returns the path in a form that is equal for equal places. */
  resolve(path: string): string;
}

export interface FoundSettings {
  /** The policy folder that the configuration names. */
  readonly policies: string;
  trust(): Promise<TrustSettings>;
}

async function yamlAt(tree: FileTree, path: string): Promise<Json | undefined> {
  const text = await tree.read(path);
  try {
    return text === undefined ? undefined : (parse(text.replace(/\r\n?/g, "\n"), { merge: true }) ?? {});
  } catch (error) {
    throw unusableFile(path, `is not valid YAML (${messageOf(error).split("\n")[0]})`);
  }
}

export async function settingsAt(tree: FileTree, file: string): Promise<FoundSettings | undefined> {
  const config = await yamlAt(tree, file);
  if (!isJsonObject(config) || typeof config.policies !== "string") return undefined;
  const beside = (path: string): string => (posix.isAbsolute(path) ? path : posix.join(posix.dirname(file), path));
  return {
    policies: beside(config.policies),
    async trust(): Promise<TrustSettings> {
      if (typeof config.registry !== "string") return trustSettingsOf(config, undefined);
      const registry = await yamlAt(tree, beside(config.registry));
      // A registry that is not there to read is reviewed by its name, so that a change of it is still seen.
      return { ...trustSettingsOf(config, registry), ...(registry === undefined && { registry: [config.registry] }) };
    },
  };
}

/** Returns the settings of the configuration that names this policy folder: one of `files`, or one in or above it. */
export async function settingsFor(
  tree: FileTree,
  folder: string,
  files: readonly string[] = [],
): Promise<TrustSettings | undefined> {
  for (const file of [...files, posix.join(folder, "../warden.yaml"), posix.join(folder, "warden.yaml")]) {
    const found = await settingsAt(tree, file);
    if (found && tree.resolve(found.policies) === tree.resolve(folder)) return found.trust();
  }
  return undefined;
}
