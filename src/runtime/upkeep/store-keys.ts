/** The background job that lets a running server take part in a rotation of the store's key. */

import { watchFiles } from "../../core/config/watch-files.js";
import { repeat } from "../../core/time/repeat.js";
import { keyFile, readKeys } from "../../store/keys/keys.js";
import type { Host } from "../host.js";

const followMs = 500;

/** Returns the function that stops the job. It asks the database nothing while the file has only one key. */
export function followStoreKeys(
  { store, telemetry: { log } }: Pick<Host, "store" | "telemetry">,
  folder: string,
): () => Promise<void> {
  const { keys } = store;
  const reload = (): void => {
    try {
      keys.replace(readKeys(folder));
    } catch (err) {
      log.error({ err }, "The changed store.key cannot be used, so the server keeps the keys that it has");
    }
  };
  const stopWatching = watchFiles([keyFile(folder)], reload);
  // The file may have changed while the server was starting.
  reload();
  const follow = async (): Promise<void> => {
    if (keys.held.length === 1) return;
    const before = keys.current.id;
    await store.keyRotation.follow(store.replica);
    if (keys.current.id !== before) log.info({ key: keys.current.id.slice(0, 8) }, "The store has a new key");
  };
  const stop = repeat(followMs, follow, (err) => log.warn({ err }, "The rotation of the store's key is held up"));
  return () => {
    stopWatching();
    return stop();
  };
}
