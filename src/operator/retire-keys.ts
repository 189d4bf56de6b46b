/** `warden keys store retire`: ends a rotation. It is safe to run again after an interruption. */

import { setTimeout as sleep } from "node:timers/promises";
import { retireKeys } from "../store/keys/keys.js";
import type { Operator } from "./operator.js";

const pollMs = 200;

/** Waits up to `waitMs` for the servers to take up the newest key. Returns how many rows were sealed again. */
export async function retireOldKeys({ store }: Operator, folder: string, waitMs = 15_000): Promise<number> {
  const { keys, keyRotation } = store;
  if (keys.held.length === 1) throw new Error("There is only one key. Run `warden keys store rotate` first.");
  for (const deadline = Date.now() + waitMs; !(await keyRotation.isNewestInUse()); await sleep(pollMs)) {
    if (Date.now() >= deadline)
      throw new Error(
        "Not every server uses the new key yet. Give the new store.key to each, start one if none runs, and try again.",
      );
  }
  keys.use(keys.newest.id);
  let total = 0;
  // A write that was sealed just before its server changed keys may land behind the first pass.
  for (let count = await keyRotation.reseal(); count > 0; count = await keyRotation.reseal()) total += count;
  retireKeys(folder, keys.newest.id, await keyRotation.auditHeads());
  await store.purge();
  return total;
}
