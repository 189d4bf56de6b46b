import { Agent, fetch } from "undici";
import { onTestFinished, vi } from "vitest";
import { durableSite } from "./durable.js";

export const range = (count: number) => Array.from({ length: count }, (_, n) => n);
export const textOf = (count: number) =>
  range(count)
    .map((n) => `${n} `)
    .join("");

/** A site of the troubled agent, whose servers end with the test. */
export function troubledSite(world, config = {}) {
  const site = durableSite(world, config, "troubled");
  return {
    ...site,
    async spawn(env = {}) {
      const server = await site.spawn(env);
      onTestFinished(async () => void (await server.stop()));
      return server;
    },
    /** Starts tasks that stay in a step which is not repeatable, until their key is cued. */
    async bystanders(caller, count: number, key = "bystander") {
      const tasks = await Promise.all(range(count).map(() => caller.start("work", key)));
      await vi.waitUntil(() => site.effects(key).length === count, { timeout: 20_000 });
      return tasks;
    },
  };
}

/** The status of one of the server's public pages. */
export async function statusOf(world, { https }, path: string) {
  const dispatcher = new Agent({ connect: { ca: world.pki.ca } });
  const { status, body } = await fetch(https + path, { dispatcher });
  await body?.cancel();
  await dispatcher.destroy();
  return status;
}
