import { statSync } from "node:fs";
import { every } from "../time/clock.js";

const pollMs = 250;

function fingerprint(files: readonly string[]): string {
  return files
    .map((file) => {
      try {
        const { ino, size, mtimeMs, ctimeMs } = statSync(file);
        return `${ino}:${size}:${mtimeMs}:${ctimeMs}`;
      } catch {
        return "unreadable";
      }
    })
    .join();
}

/**
 * Calls `changed` when the files have changed and then stayed the same for one poll, so that an update of several files
 * is seen as one change. It polls because file system events miss a swapped symlink. Start watching before the first
 * read, or a change in between is missed. Returns a function that stops the watching.
 */
export function watchFiles(files: readonly string[], changed: () => void): () => void {
  let applied = fingerprint(files);
  let previous = applied;
  const poll = (): void => {
    const current = fingerprint(files);
    const isStable = current === previous;
    previous = current;
    if (!isStable || current === applied) return;
    applied = current;
    changed();
  };
  return every(pollMs, poll, true);
}
