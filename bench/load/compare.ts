/** Measures several loads side by side, in turns, so that a slow spell of the machine falls on all of them. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Rig } from "../rig/rig.js";
import type { Server } from "../rig/server.js";
import { type Cost, costOf, drive, type Load, type Operation, profile } from "./drive.js";
import { connectionCount } from "./grpc.js";

export interface Round extends Cost {
  readonly latencies: readonly number[];
  /** The server's CPU from the last reply to its next turn, as for the spans that it has yet to export. */
  lateMicros: number;
}

/** Longer than our server keeps a span before it exports it. */
const lastTurnMs = 1200;

/** One kind of work on one server. */
export class Entrant {
  readonly work: string;
  readonly server: Server;
  readonly rounds: Round[] = [];
  /** All that it has made, measured or not. */
  calls = 0;
  readonly #operation: Operation;

  constructor(work: string, server: Server, operation: Operation) {
    this.work = work;
    this.server = server;
    this.#operation = operation;
  }

  async run(load: Load): Promise<Round> {
    let latencies: number[] = [];
    const cost = await costOf(this.server, async () => {
      latencies = await drive(this.#operation, load, this.calls);
    });
    this.calls += latencies.length;
    return { ...cost, latencies, lateMicros: 0 };
  }

  /** Microseconds for each operation, by round. */
  get cpu(): number[] {
    return this.rounds.map(({ cpuMicros, lateMicros, latencies }) => (cpuMicros + lateMicros) / latencies.length);
  }

  /** Operations a second, by round. */
  get throughput(): number[] {
    return this.rounds.map(({ milliseconds, latencies }) => (latencies.length / milliseconds) * 1000);
  }
}

export interface Plan {
  readonly warmUp: Load;
  readonly round: Load;
  readonly rounds: number;
}

/** V8 goes on optimizing a server for about this many calls, on the same core. */
const warmUpCalls = 15_000;
const warmUpTurnCalls = 1000;

/** The warm-up makes every distinct call too, so each server is measured with its caches full. */
export function standardPlan({ quick }: Rig): Plan {
  const round = { inFlight: connectionCount, calls: connectionCount };
  if (quick) return { warmUp: round, round, rounds: 2 };
  return { warmUp: { ...round, calls: warmUpCalls }, round: { ...round, seconds: 1.5 }, rounds: 9 };
}

/** The servers take turns here too, because V8 drops the optimized code of one that has long been idle. */
async function warmUp(entrants: readonly Entrant[], { inFlight, calls, seconds = 0 }: Load): Promise<void> {
  const turns = Math.ceil(calls / warmUpTurnCalls);
  for (let turn = 0; turn < turns; turn++)
    for (const entrant of entrants) await entrant.run({ inFlight, calls: calls / turns, seconds: seconds / turns });
}

export async function compare(rig: Rig, entrants: readonly Entrant[], plan = standardPlan(rig)): Promise<void> {
  await warmUp(entrants, plan.warmUp);
  const latest = new Map<Server, Round>();
  const chargeLate = async (server: Server): Promise<void> => {
    const round = latest.get(server);
    if (round) round.lateMicros = (await server.probe()).cpuMicros - round.totalMicros;
  };
  for (let turn = 0; turn < plan.rounds; turn++) {
    const shift = turn % entrants.length;
    for (const entrant of [...entrants.slice(shift), ...entrants.slice(0, shift)]) {
      await chargeLate(entrant.server);
      const round = await entrant.run(plan.round);
      entrant.rounds.push(round);
      latest.set(entrant.server, round);
    }
  }
  await sleep(lastTurnMs);
  for (const server of latest.keys()) await chargeLate(server);
  const whole = { ...plan.round, seconds: (plan.round.seconds ?? 0) * plan.rounds };
  for (const entrant of entrants) await profile(rig, entrant.server, entrant.work, () => entrant.run(whole));
}

/** Round by round, since neighbours in time saw the same machine. */
export function ratios(over: readonly number[], under: readonly number[]): number[] {
  return over.map((value, round) => value / (under[round] as number));
}
