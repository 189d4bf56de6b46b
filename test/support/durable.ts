import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { type Caller, stateOf } from "./caller.js";
import { projectRoot } from "./command.js";
import type { createWorld } from "./site.js";

/** A site for the built command to serve one of test/agents/ on. */
export function durableSite(world: Awaited<ReturnType<typeof createWorld>>, config = {}, agent = "durable") {
  const source = readFileSync(join(projectRoot, `test/agents/${agent}.js`), "utf8");
  const site = world.site({ config: { agent: "./agent.mjs", ...config }, files: { "agent.mjs": source, effects: "" } });
  const allEffects = () => readFileSync(join(site.path, "effects"), "utf8").split("\n").slice(0, -1);
  return {
    ...site,
    allEffects,
    /** What the agent has done for this key, in any process. */
    effects: (key: string) =>
      allEffects().flatMap((line) => (line.startsWith(`${key} `) ? line.slice(key.length + 1) : [])),
    cue(...keys: string[]) {
      for (const key of keys) writeFileSync(join(site.path, `cue-${key}`), "");
    },
  };
}

/** The task once it is no longer working. */
export async function waitUntilSettled(caller: Caller, { id }: { id: string }, timeout = 20_000) {
  return vi.waitFor(
    async () => {
      const task = await caller.get(id);
      if (stateOf(task) === "WORKING") throw new Error(`The task ${id} is still working`);
      return task;
    },
    { timeout, interval: 50 },
  );
}
