/** The deployment that the stored samples were recorded on, and that opens them again. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { createChainWorld } from "../support/chain.js";

/** A sample's waits must outlast every later run of the tests. */
const century = 100 * 365 * 86_400;

export const sampleFile = (name: string) => new URL(name, import.meta.url);

export function upgradeSite(
  world: Awaited<ReturnType<typeof createChainWorld>>,
  { store, callee, receiver }: { store: string; callee: string; receiver: string },
) {
  const site = world.caller(
    { plain: { url: callee }, other: { url: callee } },
    {
      files: {
        "agent.mjs": readFileSync(sampleFile("agent.js"), "utf8"),
        "data/keys/store.key": "0".repeat(64),
        effects: "",
      },
      config: {
        agent: "./agent.mjs",
        store,
        push: { allow: [receiver] },
        limits: { parkedSeconds: century, approvalSeconds: century, claimsSeconds: century },
      },
    },
  );
  return { ...site, effects: () => readFileSync(join(site.path, "effects"), "utf8").split("\n").slice(0, -1) };
}
