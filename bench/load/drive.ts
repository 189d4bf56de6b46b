import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Rig } from "../rig/rig.js";
import { type Server, serverName } from "../rig/server.js";
import { range } from "../rig/users.js";

/** Makes call number `n` on connection `lane`, and throws unless the reply is right. */
export type Operation = (n: number, lane: number) => Promise<void>;

/** A closed loop: it goes on until it has made `calls` calls and `seconds` have passed. */
export interface Load {
  readonly inFlight: number;
  readonly calls: number;
  readonly seconds?: number;
}

/** Returns each call's latency in milliseconds. */
export async function drive(
  operation: Operation,
  { inFlight, calls, seconds = 0 }: Load,
  first = 0,
): Promise<number[]> {
  const until = performance.now() + seconds * 1000;
  const latencies: number[] = [];
  let begun = 0;
  let failed = false;
  const lanes = range(inFlight).map(async (lane) => {
    while (!failed && (begun < calls || performance.now() < until)) {
      const start = performance.now();
      await operation(first + begun++, lane);
      latencies.push(performance.now() - start);
    }
  });
  await Promise.all(lanes).finally(() => {
    failed = true;
  });
  return latencies;
}

/**
 * An open loop: call `n` is due at a fixed time, whether or not earlier ones have been answered. Its latency counts
 * from that time, so a stall of the server, or of this process, shows in every call that it held up.
 */
export async function driveAtRate(
  operation: Operation,
  { perSecond, seconds, lanes }: { perSecond: number; seconds: number; lanes: number },
): Promise<number[]> {
  const start = performance.now();
  const calls: Promise<number>[] = [];
  for (let n = 0; n < perSecond * seconds; n++) {
    const due = start + (n * 1000) / perSecond;
    while (performance.now() < due) await sleep(1);
    const call = operation(n, n % lanes).then(() => performance.now() - due);
    // A failure is thrown below, once all calls have been made.
    call.catch(() => {});
    calls.push(call);
  }
  return Promise.all(calls);
}

export interface Cost {
  readonly milliseconds: number;
  readonly cpuMicros: number;
  /** All the CPU that the server had used when the work ended. */
  readonly totalMicros: number;
  /** The CPU of this process: the load, and the receivers of spans and webhooks. */
  readonly loadMicros: number;
  readonly residentBytes: number;
}

export async function costOf(server: Server, work: () => Promise<unknown>): Promise<Cost> {
  const before = await server.probe();
  const load = process.cpuUsage();
  const start = performance.now();
  await work();
  const milliseconds = performance.now() - start;
  const { user, system } = process.cpuUsage(load);
  const { cpuMicros, residentBytes } = await server.probe();
  return {
    milliseconds,
    cpuMicros: cpuMicros - before.cpuMicros,
    totalMicros: cpuMicros,
    loadMicros: user + system,
    residentBytes,
  };
}

/** With `--profile`, runs `work` once more under the profiler, apart from all that is measured. */
export async function profile(rig: Rig, server: Server, title: string, work: () => Promise<unknown>): Promise<void> {
  if (!rig.profile || server.name !== serverName.ours) return;
  const file = join(rig.profile, `${title.toLowerCase().replaceAll(",", "").match(/\w+/g)?.join("-")}.cpuprofile`);
  await server.probe({ ask: "profile" });
  await work();
  await server.probe({ ask: "save profile", file });
  console.error(`  wrote ${file}`);
}
