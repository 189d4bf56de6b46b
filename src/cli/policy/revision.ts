import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { posix, relative, sep } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "../../core/errors.js";
import { policyFileNames, requiredFiles } from "../../policy/files.js";
import { loadPolicy, policyFrom } from "../../policy/load.js";
import type { Policy } from "../../policy/policy.js";
import { UsageError } from "../output.js";

const symbolicLink = "120000";

async function git(...args: string[]): Promise<Buffer> {
  return (await promisify(execFile)("git", args, { encoding: "buffer", maxBuffer: 2 ** 30 })).stdout;
}

/** Loads the policy that `name` refers to: a folder, a git `REVISION:path`, or a git `REVISION` with the path `dir`. */
export async function policyAt(name: string, dir: string): Promise<Policy> {
  if (existsSync(name)) return loadPolicy(name);
  const tree = name.includes(":") ? name : `${name}:./${relative(".", dir).replaceAll(sep, posix.sep)}`;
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
