import { repeat } from "../../core/time/repeat.js";
import type { Host } from "../host.js";

export const fileSweepMs = 60_000;

/** Starts removing unused, abandoned and deleted files periodically, and returns the function that stops doing so. */
export function sweepFiles({ store, telemetry: { log } }: Pick<Host, "store" | "telemetry">): () => Promise<void> {
  const stopped = new AbortController();
  const pass = async (): Promise<void> => {
    const removed = await store.files.sweep(stopped.signal);
    if (removed > 0) log.info({ removed }, "Files that no task holds were removed");
  };
  const stop = repeat(fileSweepMs, pass, (err) => log.warn({ err }, "Files that no task holds could not be removed"));
  return () => {
    stopped.abort();
    return stop();
  };
}
