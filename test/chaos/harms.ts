/** The faults of a chaos run. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { stateOf } from "../support/caller.js";
import { waitUntilSettled } from "../support/durable.js";
import type { Postgres } from "../support/postgres.js";
import type { TcpProxy } from "../support/proxy.js";

export interface Cluster {
  replicas: { server: any }[];
  restart(at: number, signal: NodeJS.Signals): Promise<void>;
  /** Absent for one server on SQLite. The replicas reach the database through the proxy. */
  database?: { postgres: Postgres; proxy: TcpProxy };
}

export interface Harm {
  /** Whether it ends or stops a process, so that a step may be cut off. No task may fail for any other. */
  cutsOff?: true;
  /** Whether it loses commits that were acknowledged. It then strikes only the tasks of its own round. */
  losesCommits?: true;
  /** Runs before the round's load is let out. */
  prepare?(): Promise<void>;
  strike(at: number): Promise<void>;
}

/** In the order in which they strike. `long` lets a fault outlast the lease. */
export function harmsOf({ replicas, restart, database }: Cluster, { below, pick }, long: boolean): [string, Harm][] {
  const durationMs = () => (long && database ? pick([1000, 6000, 12_000]) : 1000);
  const neighbor = (at: number) => replicas[at].server.as("gus", { tenant: "globex" });
  const kill: Harm = { cutsOff: true, strike: (at) => restart(at, "SIGKILL") };
  const anywhere: Record<string, Harm> = {
    kill,
    "stray exception": {
      strike: async (at) => expect(stateOf(await (await neighbor(at)).send("stray"))).toBe("FAILED"),
    },
    freeze: {
      cutsOff: true,
      async strike(at) {
        replicas[at].server.child.kill("SIGSTOP");
        await sleep(durationMs());
        replicas[at].server.child.kill("SIGCONT");
      },
    },
    "blocked event loop": {
      async strike(at) {
        const gus = await neighbor(at);
        expect(stateOf(await waitUntilSettled(gus, await gus.start("block", String(durationMs())), 60_000))).toBe(
          "COMPLETED",
        );
      },
    },
    stop: { strike: (at) => restart(at, "SIGTERM") },
  };
  if (!database) return [...Object.entries(anywhere), ["kill", kill]];

  const { postgres, proxy } = database;
  let failOver: (lagMs: number) => Promise<void>;
  const onPostgres: Record<string, Harm> = {
    "database crash": {
      async strike() {
        await postgres.crash();
        await sleep(below(2000));
        await postgres.start();
      },
    },
    "silent network": { strike: () => proxy.stall(durationMs()) },
    "silent connections": { strike: async () => proxy.forget() },
    kill,
    failover: {
      losesCommits: true,
      async prepare() {
        failOver = await postgres.standby();
      },
      // The standby falls behind while the round's tasks are under way, so that it has a part of each.
      strike: () => sleep(80 + below(80)).then(() => failOver(200 + below(800))),
    },
  };
  return [...Object.entries(anywhere), ...Object.entries(onPostgres)];
}
