/** How long a call takes on a server that is not saturated. */
import { figure, median, percentile } from "../figures.js";
import { echoCalls, oneUserEach } from "../load/calls.js";
import { compare, type Entrant, ratios, standardPlan } from "../load/compare.js";
import { drive, driveAtRate, type Operation } from "../load/drive.js";
import { connectionCount, GrpcClient } from "../load/grpc.js";
import { atMost, type Report, under } from "../report.js";
import { startBare, startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import type { Server } from "../rig/server.js";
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

interface Steady {
  readonly server: Server;
  readonly calls: Operation;
  readonly warmUpCalls: number;
  /** The latencies of each round, in milliseconds. */
  readonly rounds: number[][];
}

/** The bare SDK gets the same load, because its figures show what the machine itself adds. */
export async function steadyCalls(rig: Rig, report: Report): Promise<void> {
  const load = { perSecond: rig.quick ? 50 : 1000, seconds: rig.quick ? 1 : 10, lanes: connectionCount };
  const work = `At a fixed ${figure(load.perSecond)} calls a second`;
  const warmUp = async (server: Server): Promise<Steady> => {
    const calls = oneUserEach(echoCalls(rig, await GrpcClient.open(rig, server)));
    return { server, calls, warmUpCalls: (await drive(calls, standardPlan(rig).warmUp)).length, rounds: [] };
  };
  const server = await startOurs(rig);
  const [ours, bare] = [await warmUp(server), await warmUp(await startBare(rig))];
  while (ours.rounds.length < (rig.quick ? 1 : 3))
    for (const { calls, rounds } of [ours, bare]) rounds.push(await driveAtRate(calls, load));
  const at = ({ rounds }: Steady, share: number): number[] => rounds.map((latencies) => percentile(latencies, share));
  report.goal({ work: `${work}, p99`, samples: at(ours, 0.99), unit: " ms", must: under(10, " ms") });
  for (const each of [ours, bare]) {
    report.timing(`${work}, ${each.server.name}`, { size: "p50", milliseconds: at(each, 0.5) });
    report.timing("", { size: "p99", milliseconds: at(each, 0.99) });
  }
  await countEvidence(report, work, server, ours.warmUpCalls + ours.rounds.flat().length);
}
