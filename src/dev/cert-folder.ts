import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FileError } from "../core/config/file-error.js";
import { digest } from "../core/id.js";
import { lockOut } from "../store/sqlite/driver.js";

/** The file that holds the digests of the files written last time. */
const digestsFile = ".written";

/**
 * Stops a second `warden dev` from replacing the first one's credentials. Returns a function that releases the lock.
 */
export function lockCertFolder(folder: string): () => void {
  mkdirSync(folder, { recursive: true });
  const lock = lockOut(
    join(folder, digestsFile),
    `Another \`warden dev\` is using ${folder}. Stop it, or run in another folder.`,
  );
  return () => void lock.close();
}

/**
 * Writes throwaway credentials. It refuses to overwrite a file that it did not write, because that could be a real key.
 */
export function writeCertFolder(folder: string, files: Readonly<Record<string, string>>): void {
  const contentOf = (name: string): string | undefined =>
    existsSync(join(folder, name)) ? readFileSync(join(folder, name), "utf8") : undefined;
  const ours = contentOf(digestsFile)?.split("\n") ?? [];
  const present = Object.keys(files).flatMap((name) => {
    const content = contentOf(name);
    return content === undefined ? [] : [{ name, hash: digest(content) }];
  });
  const message = "was not written by `warden dev`, which would replace it; move it, or run in another folder";
  const foreign = present.filter(({ hash }) => !ours.includes(hash));
  if (foreign.length > 0) throw new FileError(foreign.map(({ name }) => ({ file: join(folder, name), message })));

  mkdirSync(folder, { recursive: true });
  // Write the old and the new digests first, so that every file is still recognized after an interrupted start.
  writeFileSync(
    join(folder, digestsFile),
    [...present.map(({ hash }) => hash), ...Object.values(files).map(digest)].join("\n"),
  );
  for (const [name, content] of Object.entries(files)) {
    if (contentOf(name) === content) continue;
    rmSync(join(folder, name), { force: true });
    writeFileSync(join(folder, name), content, { mode: 0o600 });
  }
}
