/** How long a call takes on a server that is not saturated. */
import { median, percentile } from "../figures.js";
import { echoCalls, oneUserEach } from "../load/calls.js";
import { compare, type Entrant, ratios, standardPlan } from "../load/compare.js";
import { drive, driveAtRate } from "../load/drive.js";
import { connectionCount, GrpcClient } from "../load/grpc.js";
import { atMost, type Report, under } from "../report.js";
import { startBare, startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { echoing } from "./calls.js";
import { countEvidence } from "./evidence.js";

export async function loneCalls(rig: Rig, report: Report): Promise<void> {
  const work = "Lone call";
  const server = await startOurs(rig);
  const [ours, bare] = [await echoing(rig, work, server), await echoing(rig, work, await startBare(rig))];
  const plan = standardPlan(rig);
  await compare(rig, [ours, bare], { ...plan, round: { ...plan.round, inFlight: 1 } });
  report.loads([ours, bare]);
  const times = ({ rounds }: Entrant): number[] => rounds.map(({ latencies }) => median(latencies));
  const samples = ratios(times(ours), times(bare));
  report.goal({ work: `${work}, time against the bare SDK`, samples, unit: "×", must: atMost(1.75, "×") });
  await countEvidence(report, work, server, ours.calls);
}

export async function steadyCalls(rig: Rig, report: Report): Promise<void> {
  const server = await startOurs(rig);
  const calls = oneUserEach(echoCalls(rig, await GrpcClient.open(rig, server)));
  const load = { perSecond: rig.quick ? 50 : 1000, seconds: rig.quick ? 1 : 10, lanes: connectionCount };
  const warmUp = await drive(calls, standardPlan(rig).warmUp);
  const rounds: number[][] = [];
  while (rounds.length < (rig.quick ? 1 : 5)) rounds.push(await driveAtRate(calls, load));
  const work = `At a fixed ${load.perSecond} calls a second`;
  for (const [name, share] of [
    ["p50", 0.5],
    ["p99", 0.99],
  ] as const) {
    const samples = rounds.map((latencies) => percentile(latencies, share));
    report.goal({ work: `${work}, ${name}`, samples, unit: " ms", must: under(10, " ms") });
  }
  await countEvidence(report, work, server, warmUp.length + rounds.flat().length);
}
