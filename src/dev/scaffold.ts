/** `warden init`: creates a new agent's folder from a starter. */
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { FileError } from "../core/config/file-error.js";
import { manifest } from "../core/manifest.js";
import { packThisPackage, pathExists, provideLocalPackages } from "./own-package.js";
import { type Starter, scriptsOf } from "./starters.js";

export interface Scaffold {
  /** The paths of the written files, relative to the folder. */
  readonly written: readonly string[];
  /** The files that already existed and were left unchanged. */
  readonly kept: readonly string[];
}

/** Files that an existing project may already have. The other template files only make sense as a complete set. */
const keptIfPresent = ["package.json", ".gitignore", "Dockerfile", ".dockerignore"];

function packageJson(folder: string, tarball: string, starter: Starter): string {
  const words = basename(resolve(folder))
    .toLowerCase()
    .match(/[a-z\d]+/g);
  const dependencies = { [manifest.name]: `file:${tarball}`, ...starter.dependencies };
  const scripts = scriptsOf(starter);
  const fields = { name: words?.join("-") ?? "agent", private: true, type: "module", scripts, dependencies };
  return `${JSON.stringify(fields, null, 2)}\n`;
}

/** Takes out of `files` those that the folder may keep, and returns their names. Throws if any other exists already. */
function checkFolder(folder: string, files: Map<string, string | Buffer>): string[] {
  const kept = keptIfPresent.filter((name) => files.has(name) && pathExists(join(folder, name)));
  for (const name of kept) files.delete(name);
  const conflicts = [...files.keys()].map((name) => join(folder, name)).filter(pathExists);
  if (conflicts.length > 0) {
    throw new FileError(conflicts.map((file) => ({ file, message: "is there already, so nothing was written" })));
  }
  return kept;
}

/** Never overwrites a file. If a file that it must write already exists, it throws before writing anything. */
export function scaffoldFiles(folder: string, files: Map<string, string | Buffer>): Scaffold {
  const kept = checkFolder(folder, files);
  for (const [name, content] of files) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { flag: "wx" });
  }
  return { written: [...files.keys()], kept };
}

export async function scaffold(folder: string, starter: Starter): Promise<Scaffold> {
  const files = starter.files();
  const tarball = `vendor/${manifest.name}-${manifest.version}.tgz`;
  const isNewPackage = !pathExists(join(folder, "package.json"));
  if (isNewPackage) files.set(tarball, "");
  // Packing takes seconds, so the folder is checked first.
  const kept = checkFolder(folder, files.set("package.json", packageJson(folder, tarball, starter)));
  if (isNewPackage) files.set(tarball, await packThisPackage());
  const { written } = scaffoldFiles(folder, files);
  provideLocalPackages(folder);
  return { written, kept };
}
