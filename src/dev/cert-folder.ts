import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FileError } from "../core/file-error.js";
import { digest } from "../core/id.js";
import { lockOut } from "../store/sqlite/driver.js";

/** Lists what was written last time, by digest. */
const digestsFile = ".written";

/** Keeps a second `warden dev` from replacing the first one's credentials. Returns the function that lets go. */
export function claimCertFolder(folder: string): () => void {
  mkdirSync(folder, { recursive: true });
  const lock = lockOut(
    join(folder, digestsFile),
    `Another \`warden dev\` is using ${folder}. Stop it, or run in another folder.`,
  );
  return () => void lock.close();
}

/** Writes throwaway credentials, but over no file that it did not write itself: that could be a real key. */
export function writeCertFolder(folder: string, files: Readonly<Record<string, string>>): void {
  const contentOf = (name: string): string | undefined =>
    existsSync(join(folder, name)) ? readFileSync(join(folder, name), "utf8") : undefined;
  const ours = contentOf(digestsFile)?.split("\n") ?? [];
  const present = Object.keys(files).flatMap((name) => {
    const content = contentOf(name);
    return content === undefined ? [] : [{ name, mark: digest(content) }];
  });
  const message = "was not written by `warden dev`, which would replace it; move it, or run in another folder";
  const foreign = present.filter(({ mark }) => !ours.includes(mark));
  if (foreign.length > 0) throw new FileError(foreign.map(({ name }) => ({ file: join(folder, name), message })));

  mkdirSync(folder, { recursive: true });
  // The digests first, and with the old files too, so that a start cut short leaves nothing unaccounted for.
  writeFileSync(
    join(folder, digestsFile),
    [...present.map(({ mark }) => mark), ...Object.values(files).map(digest)].join("\n"),
  );
  for (const [name, content] of Object.entries(files)) {
    if (contentOf(name) === content) continue;
    rmSync(join(folder, name), { force: true });
    writeFileSync(join(folder, name), content, { mode: 0o600 });
  }
}
