/** Our server beside the peers. */

import { figure } from "../figures.js";
import { echoCalls, oneUserEach, streamCalls } from "../load/calls.js";
import { compare, Entrant, ratios } from "../load/compare.js";
import { GrpcClient } from "../load/grpc.js";
import { type HttpBinding, httpEchoCalls, v03EchoCalls } from "../load/http.js";
import { atLeast, atMost, flat, type Report, type Run } from "../report.js";
import { configure, startAssembled, startBare, startOurs } from "../rig/contenders.js";
import { startPostgres } from "../rig/postgres.js";
import type { Rig } from "../rig/rig.js";
import type { Server } from "../rig/server.js";
import { checkGates, countEvidence } from "./evidence.js";

/** Before Node 24, tracing's async context costs a hook on every promise. */
const likeTheBareSdk = { unit: "×", must: atMost(Number.parseInt(process.versions.node, 10) < 24 ? 1.25 : 1, "×") };

export async function echoing(rig: Rig, work: string, server: Server): Promise<Entrant> {
  return new Entrant(work, server, oneUserEach(echoCalls(rig, await GrpcClient.open(rig, server))));
}

export async function blockingCalls(rig: Rig, report: Report): Promise<void> {
  const work = "Blocking call";
  await checkGates(rig, await startOurs(rig));
  await checkGates(rig, await startAssembled(rig));
  const server = await startOurs(rig);
  const ours = await echoing(rig, work, server);
  const bare = await echoing(rig, work, await startBare(rig));
  const assembled = await echoing(rig, work, await startAssembled(rig));
  await compare(rig, [ours, bare, assembled]);
  report.loads([ours, bare, assembled]);
  report.goal({ work: `${work}, CPU against the bare SDK`, samples: ratios(ours.cpu, bare.cpu), ...likeTheBareSdk });
  report.goal({
    work: `${work}, times cheaper than the assembled SDK`,
    samples: ratios(assembled.cpu, ours.cpu),
    unit: "×",
    must: atLeast(5, "×"),
    aim: atLeast(8, "×"),
  });
  await countEvidence(report, work, server, ours.calls);
}

export async function crowdCalls(rig: Rig, report: Report): Promise<void> {
  const work = "Blocking call from 1,000 users";
  const calling = async (server: Server): Promise<Entrant> =>
    new Entrant(work, server, echoCalls(rig, await GrpcClient.open(rig, server)));
  const server = await startOurs(rig);
  const [ours, bare] = [await calling(server), await calling(await startBare(rig))];
  await compare(rig, [ours, bare]);
  report.loads([ours, bare]);
  report.goal({ work: `${work}, CPU against the bare SDK`, samples: ratios(ours.cpu, bare.cpu), ...likeTheBareSdk });
  await countEvidence(report, work, server, ours.calls);
}

export async function streams(rig: Rig, report: Report): Promise<void> {
  const chunks = rig.quick ? 50 : 1000;
  const streaming = async (server: Server, count: number): Promise<Entrant> =>
    new Entrant(
      `Stream of ${figure(count)} chunks`,
      server,
      streamCalls(rig, await GrpcClient.open(rig, server), count),
    );
  const server = await startOurs(rig);
  const ours = await streaming(server, chunks);
  const long = await streaming(server, chunks * 10);
  const bare = await streaming(await startBare(rig), chunks);
  const assembled = await streaming(await startAssembled(rig), chunks);
  // The bare SDK needs seconds for one stream, so 64 in flight would take minutes a round.
  const round = { inFlight: 2, calls: 2, seconds: rig.quick ? 0 : 1.5 };
  await compare(rig, [ours, long, bare, assembled], { warmUp: round, round, rounds: rig.quick ? 1 : 3 });
  report.loads([ours, bare, assembled, long]);
  report.goal({
    work: `${ours.work}, times cheaper than the bare SDK`,
    samples: ratios(bare.cpu, ours.cpu),
    unit: "×",
    must: atLeast(30, "×"),
    aim: atLeast(50, "×"),
  });
  report.goal({
    work: `CPU for a chunk, at ${figure(chunks * 10)} chunks against ${figure(chunks)}`,
    samples: ratios(long.cpu, ours.cpu).map((ratio) => ratio / 10),
    unit: "×",
    must: flat,
  });
  await countEvidence(report, "Streams", server, ours.calls + long.calls);
}

export async function tokenStreams(rig: Rig, report: Report): Promise<void> {
  const [answers, tokens] = rig.quick ? [2, 10] : [16, 500];
  const work = `Answer of ${tokens} tokens, 10 ms apart`;
  const answering = async (server: Server): Promise<Entrant> =>
    new Entrant(work, server, streamCalls(rig, await GrpcClient.open(rig, server), tokens, "tokens"));
  const server = await startOurs(rig);
  const [ours, bare] = [await answering(server), await answering(await startBare(rig))];
  const round = { inFlight: answers, calls: answers };
  const warmUp = { ...round, calls: 3 * answers };
  await compare(rig, [ours, bare], { warmUp, round, rounds: rig.quick ? 1 : 5 });
  report.loads([ours, bare]);
  report.goal({
    work: `${answers} answers of ${tokens} tokens, times cheaper than the bare SDK`,
    samples: ratios(bare.cpu, ours.cpu),
    unit: "×",
    must: atLeast(15, "×"),
  });
  await countEvidence(report, "Answers", server, ours.calls);
}

export function httpCalls(work: string, binding: HttpBinding): Run {
  return async (rig, report) => {
    const [server, peer] = [await startOurs(rig), await startBare(rig)];
    const ours = new Entrant(work, server, oneUserEach(await httpEchoCalls(rig, server, binding)));
    const bare = new Entrant(work, peer, oneUserEach(await httpEchoCalls(rig, peer, binding)));
    await compare(rig, [ours, bare]);
    report.loads([ours, bare]);
    report.goal({ work: `${work}, CPU against the bare SDK`, samples: ratios(ours.cpu, bare.cpu), ...likeTheBareSdk });
    await countEvidence(report, work, server, ours.calls);
  };
}

export async function v03Calls(rig: Rig, report: Report): Promise<void> {
  const work = "A2A 0.3 call";
  const [server, peer] = [await startOurs(rig), await startOurs(rig)];
  const earlier = new Entrant(work, server, await v03EchoCalls(rig, server));
  const current = new Entrant("A2A 1.0 call on JSON-RPC", peer, await httpEchoCalls(rig, peer, "JSONRPC"));
  await compare(rig, [earlier, current]);
  report.loads([earlier, current]);
  const samples = ratios(earlier.cpu, current.cpu);
  report.goal({ work: `${work}, CPU against a 1.0 call`, samples, unit: "×", must: atMost(1.1, "×") });
  await countEvidence(report, work, server, earlier.calls);
}

export async function postgresCalls(rig: Rig, report: Report): Promise<void> {
  const work = "Call on PostgreSQL";
  const createDatabase = await startPostgres(rig);
  const server = await startOurs(rig, configure(rig, { store: await createDatabase("ours") }));
  const ours = await echoing(rig, work, server);
  const assembled = await echoing(rig, work, await startAssembled(rig, await createDatabase("assembled")));
  await compare(rig, [ours, assembled]);
  report.loads([ours, assembled]);
  report.goal({
    work: `${work}, throughput against the assembled SDK`,
    samples: ratios(ours.throughput, assembled.throughput),
    unit: "×",
    must: atLeast(4, "×"),
  });
  await countEvidence(report, work, server, ours.calls);
}
