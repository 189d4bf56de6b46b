import { equal } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { A2AServiceService as a2a, type TaskState } from "../../src/gen/lf/a2a/v1/a2a.js";
import { State } from "../../src/protocol/states.js";
import { figure, median, megabytes } from "../figures.js";
import { lineOf } from "../load/calls.js";
import { drive } from "../load/drive.js";
import { connectionCount, GrpcClient } from "../load/grpc.js";
import { atMost, flat, type Report, under } from "../report.js";
import { startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { ownerCount, seeded } from "../rig/seed.js";
import type { Usage } from "../servers/probe.js";
import { echoing } from "./calls.js";
import { countEvidence } from "./evidence.js";

/** Resident memory as it stands, with no forced collection. */
export async function subscriptions(rig: Rig, report: Report): Promise<void> {
  const count = rig.quick ? 200 : 10_000;
  const { configFile, taskIds } = await seeded(rig, "parked", count * 10);
  const server = await startOurs(rig, configFile);
  const client = await GrpcClient.open(rig, server);
  const about = (n: number): { tenant: string; id: string } => ({ tenant: "", id: taskIds[n] as string });

  const lastStates: Promise<TaskState | undefined>[] = [];
  let open = 0;
  const subscribe = (n: number): Promise<void> =>
    new Promise((resolve, reject) => {
      let state: TaskState | undefined;
      const over = client.stream(a2a.subscribeToTask, about(n), lineOf(rig, n % ownerCount, n), ({ payload }) => {
        if (payload?.$case === "statusUpdate") state = payload.value.status?.state;
        resolve();
      });
      open++;
      lastStates[n] = over.catch(reject).then(() => {
        open--;
        return state;
      });
    });
  await drive(subscribe, { inFlight: connectionCount, calls: count });
  const samples: number[] = [];
  while (samples.length < (rig.quick ? 1 : 5)) {
    await sleep(1000);
    samples.push(megabytes((await server.probe()).residentBytes));
  }
  equal(open, count, "Some subscriptions ended before they were measured");

  const cancelAndHear = async (n: number, lane: number): Promise<void> => {
    await client.unary(a2a.cancelTask, about(n), lineOf(rig, n % ownerCount, lane));
    equal(await lastStates[n], State.canceled);
  };
  await drive(cancelAndHear, { inFlight: connectionCount, calls: count });
  const work = `Memory with ${figure(count)} open subscriptions and ${figure(taskIds.length)} parked tasks`;
  report.goal({ work, samples, unit: " MB", must: under(400, " MB"), aim: atMost(250, " MB") });
}

/** Reads memory after a full collection at each twentieth, and holds the last quarter against the second. */
export async function soak(rig: Rig, report: Report): Promise<void> {
  const server = await startOurs(rig);
  const ours = await echoing(rig, "Blocking call, long run", server);
  const usages: Usage[] = [];
  while (usages.length < 20) {
    ours.rounds.push(await ours.run({ inFlight: connectionCount, calls: rig.quick ? connectionCount : 25_000 }));
    usages.push(await server.probe({ ask: "collect garbage" }));
  }
  report.loads([ours]);
  for (const [name, key] of [
    ["Resident memory", "residentBytes"],
    ["Heap", "heapBytes"],
  ] as const) {
    const sizes = usages.map((usage) => megabytes(usage[key]));
    const [early, late] = [median(sizes.slice(5, 10)), median(sizes.slice(15))];
    const work = `${name} over ${figure(ours.calls)} calls, after a full collection (${figure(early)} MB, then ${figure(late)} MB)`;
    report.goal({ work, samples: [late / early], unit: "×", must: flat });
  }
  await countEvidence(report, "Long run", server, ours.calls);
}
