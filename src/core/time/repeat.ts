import { clock } from "./clock.js";

/**
 * Runs `work` repeatedly, waiting `ms` before each run. The returned function stops it, and waits for a run in
 * progress.
 */
export function repeat(ms: number, work: () => Promise<void>, failed: (error: unknown) => void): () => Promise<void> {
  let running: Promise<void> | undefined;
  let stopped = false;
  const runOnce = async (): Promise<void> => {
    running = work().catch(failed);
    await running;
    if (!stopped) cancel = clock.setTimer(ms, runOnce, true);
  };
  let cancel = clock.setTimer(ms, runOnce, true);
  return async () => {
    stopped = true;
    cancel();
    await running;
  };
}
