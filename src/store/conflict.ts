import { setTimeout as sleep } from "node:timers/promises";
import { unavailable } from "../core/errors.js";

/** A write was refused, because another writer changed the task first or its message was already accepted. */
export class Conflict extends Error {
  override readonly name: string = "Conflict";
}

const maxAttempts = 50;

/** Runs `attempt` again whenever it throws `Conflict`, up to `maxAttempts` times in all. */
export async function retryOnConflict<T>(attempt: () => Promise<T>): Promise<T> {
  for (let attempts = 1; ; attempts++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Conflict)) throw error;
      if (attempts === maxAttempts) throw unavailable("The task keeps changing; try again");
      if (attempts > 1) await sleep(Math.random() * 10 * attempts);
    }
  }
}
