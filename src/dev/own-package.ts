/** This package is not published to a registry, so a new project installs it from the copy that is running. */
import { exec } from "node:child_process";
import { cpSync, lstatSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { manifest, packageFile } from "../core/manifest.js";

/** Unlike `existsSync`, this is also true for a broken symbolic link. */
export function pathExists(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
}

/** Builds a tarball for the project's package.json to depend on, so that `npm install` works on any machine. */
export async function packThisPackage(): Promise<Buffer> {
  const staged = mkdtempSync(join(tmpdir(), "warden-"));
  try {
    const shipped = manifest.files.filter((name) => !name.startsWith("!"));
    for (const name of shipped) cpSync(packageFile(name), join(staged, name), { recursive: true });
    // Remove the scripts. Otherwise npm would rebuild the package, and an installed copy has no sources.
    writeFileSync(join(staged, "package.json"), JSON.stringify({ ...manifest, scripts: undefined }, null, 2));
    await promisify(exec)("npm pack --silent --dry-run=false --pack-destination . --no-update-notifier", {
      cwd: staged,
    });
    return readFileSync(join(staged, `${manifest.name}-${manifest.version}.tgz`));
  } finally {
    rmSync(staged, { recursive: true, force: true });
  }
}

/** Fills `node_modules` so that the project runs before `npm install`, which later replaces these entries. */
export function provideLocalPackages(folder: string): void {
  const provide = (name: string, make: (path: string) => void): void => {
    const path = join(folder, "node_modules", name);
    if (pathExists(path)) return;
    mkdirSync(dirname(path), { recursive: true });
    make(path);
  };
  const zod = dirname(createRequire(import.meta.url).resolve("zod/package.json"));
  provide(manifest.name, (path) => symlinkSync(packageFile(""), path, "junction"));
  // Write a wrapper script, because the compiled command is not executable in a git checkout.
  const command = `#!/usr/bin/env node\nimport("../${manifest.name}/${manifest.bin.warden}");\n`;
  provide(".bin/warden", (path) => writeFileSync(path, command, { mode: 0o755 }));
  // Copy zod. npm would keep a link that fits the version range, and write this machine's path into the lock file.
  provide("zod", (path) => cpSync(zod, path, { recursive: true }));
}
