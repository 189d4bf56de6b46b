import { execFile } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { posix, relative, resolve, sep } from "node:path";
import { promisify } from "node:util";
import { decodeText, readText } from "../../core/config/text-file.js";
import { messageOf } from "../../core/errors.js";
import { policyFileNames, requiredFiles } from "../../policy/files.js";
import { loadPolicy, policyFrom } from "../../policy/load.js";
import type { Policy } from "../../policy/policy.js";
import type { TrustSettings } from "../../review/trust.js";
import { UsageError } from "../output.js";
import { type FileTree, settingsAt, settingsFor } from "./settings.js";

const symbolicLink = "120000";

async function git(...args: string[]): Promise<Buffer> {
  return (await promisify(execFile)("git", args, { encoding: "buffer", maxBuffer: 2 ** 30 })).stdout;
}

const withSlashes = (path: string): string => path.replaceAll(sep, posix.sep);
const isFile = (path: string): boolean => existsSync(path) && statSync(path).isFile();

const disk: FileTree = { read: async (path) => (isFile(path) ? readText(path) : undefined), resolve };

/** `base` is `./` for paths from the working directory, and empty for paths from the repository's root. */
function revisionTree(revision: string, base: string): FileTree {
  return {
    resolve: (path) => posix.join(path, ".").replace(/\/$/, ""),
    async read(path): Promise<string | undefined> {
      const bytes = await git("cat-file", "blob", "--end-of-options", `${revision}:${base}${path}`).catch(
        () => undefined,
      );
      return bytes && decodeText(bytes, `${revision}:${path}`);
    },
  };
}

/** One side of a comparison. */
export interface Revision {
  readonly policy: Policy;
  /** Absent if no configuration that names the policy was found. */
  readonly settings: TrustSettings | undefined;
}

/** Returns the settings of `config`, or else those that go with a policy folder on disk. */
export async function settingsOnDisk(folder: string, config?: string): Promise<TrustSettings | undefined> {
  return config === undefined
    ? settingsFor(disk, withSlashes(folder))
    : (await settingsAt(disk, withSlashes(config)))?.trust();
}

/**
 * Loads what `name` refers to: a policy folder, a configuration file, a git `REVISION:path` of either, or a git
 * `REVISION` with the path `dir`.
 */
export async function revisionAt(name: string, dir: string, config?: string): Promise<Revision> {
  const fromHere = (path: string): string => withSlashes(relative(".", path));
  const isOnDisk = existsSync(name);
  const [, revision = name, given = `./${fromHere(dir)}`] = /^([^:]*):(.*)$/.exec(name) ?? [];
  const base = given.startsWith(".") ? "./" : "";
  const [tree, path] = isOnDisk
    ? [disk, withSlashes(name)]
    : [revisionTree(revision, base), given.replace(/^\.\//, "")];
  const load = (folder: string): Promise<Policy> =>
    isOnDisk ? loadPolicy(folder) : policyInGit(name, `${revision}:${base}${folder}`);
  if (/\.ya?ml$/i.test(path)) {
    const found = await settingsAt(tree, path);
    if (!found) throw new UsageError(`"${name}" is not a configuration that names its policies`);
    return { policy: await load(found.policies), settings: await found.trust() };
  }
  return {
    policy: await load(path),
    settings: await settingsFor(tree, path, config === undefined ? [] : [fromHere(config)]),
  };
}

async function policyInGit(name: string, tree: string): Promise<Policy> {
  const listing = await git("ls-tree", "-z", "--full-tree", "--end-of-options", tree).catch((error) => {
    const why = String(error.stderr ?? "").trim() || messageOf(error);
    throw new UsageError(`"${name}" is not a folder, and git has no policy at ${tree} (${why})`);
  });
  const files = new Map<string, Buffer>();
  for (const entry of listing.toString().split("\0")) {
    const [, mode, object = "", file = ""] = /^(\d+) blob (\w+)\t(.*)$/.exec(entry) ?? [];
    if (!policyFileNames.includes(file)) continue;
    if (mode === symbolicLink) throw new UsageError(`${tree}/${file} is a symbolic link; compare checked-out folders`);
    files.set(file, await git("cat-file", "blob", object));
  }
  const missing = requiredFiles.filter((file) => !files.has(file));
  if (missing.length > 0) throw new UsageError(`${tree} has no ${missing.join(", ")}`);
  return policyFrom(files, tree);
}
