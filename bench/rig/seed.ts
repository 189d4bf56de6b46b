/** Large stores. A real server makes one task for each owner, and copies of those go in through the Store. */

import { ok } from "node:assert/strict";
import { metrics, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { pino } from "pino";
import type { AuditRecord } from "../../src/core/audit-record.js";
import { newId } from "../../src/core/id.js";
import { ownerKey } from "../../src/core/owner.js";
import { State } from "../../src/protocol/states.js";
import { type Config, readConfig } from "../../src/server/config.js";
import { loadAgent } from "../../src/server/load-agent.js";
import { openAudit } from "../../src/server/open-audit.js";
import type { LogEvent } from "../../src/store/events.js";
import { readKeys } from "../../src/store/keys/keys.js";
import { Store } from "../../src/store/store.js";
import type { Entry } from "../../src/task/entries.js";
import { changeState } from "../../src/task/lifecycle.js";
import { fullDetail, loadTask } from "../../src/task/loader.js";
import { TaskLog } from "../../src/task/log.js";
import { TaskRecord } from "../../src/task/record.js";
import { Metrics } from "../../src/telemetry/metrics.js";
import type { Reporter } from "../../src/telemetry/reporter.js";
import { figure } from "../figures.js";
import { inputOf, lineOf, opening, send } from "../load/calls.js";
import { drive } from "../load/drive.js";
import { GrpcClient } from "../load/grpc.js";
import { startOurs } from "./contenders.js";
import type { Rig } from "./rig.js";
import { range } from "./users.js";

/** Few enough that each has full pages to list in the smaller store. */
export const ownerCount = 100;

export interface Seeded {
  readonly configFile: string;
  /** Task `n` is what call number `n % ownerCount` leaves, audit record included. */
  readonly taskIds: readonly string[];
}

interface Original {
  readonly owner: string;
  readonly events: readonly { readonly event: LogEvent; readonly entry?: Entry }[];
  readonly audit: readonly AuditRecord[];
}

const kinds = {
  finished: { skill: "echo", state: State.completed },
  parked: { skill: "converse", state: State.inputRequired },
};

async function readOriginals(
  config: Config,
  host: Reporter & { store: Store },
  ids: readonly string[],
): Promise<Original[]> {
  const reader = await openAudit(config);
  const records: AuditRecord[] = [];
  for await (const record of reader.list()) records.push(record);
  await reader.close();
  return Promise.all(
    ids.map(async (id) => {
      const record = await loadTask(host, id, fullDetail);
      ok(record, `Task ${id} was not stored`);
      const events: LogEvent[] = [];
      for await (const run of host.store.tasks.eventsAfter(id, { seq: 0, writer: 0 }, fullDetail))
        events.push(...run.events);
      return {
        owner: ownerKey(record.owner),
        events: events.map((event) => ({
          event,
          entry: event.$case === "entry" ? JSON.parse(event.value) : undefined,
        })),
        audit: records.filter(({ taskId }) => taskId === id),
      };
    }),
  );
}

/** The copy has its own id, context and times. */
function commitCopy(host: Reporter & { store: Store }, { owner, events, audit }: Original, id: string): Promise<void> {
  const log = new TaskLog(host, new TaskRecord(id), ROOT_CONTEXT, owner);
  for (const { event, entry } of events) {
    if (entry?.kind === "opened") log.addEntry({ ...entry, contextId: id });
    else if (event.$case === "status") changeState(log, event.value.state, event.value.message);
    else log.add(event);
  }
  // Real message keys are digests. Ordered ones go in faster, and no measured read looks at them.
  log.accept(id);
  for (const record of audit) log.audit({ ...record, id: newId(), taskId: id, contextId: id });
  return log.commit();
}

/** Opens the store of a server that is not running. */
export async function openStoreOf(config: Config): Promise<Reporter & { store: Store }> {
  const agent = await loadAgent(config.agent);
  const telemetry = {
    tracer: trace.getTracer(""),
    meter: metrics.getMeter(""),
    log: pino({ level: "warn" }, pino.destination(2)),
  };
  const store = await Store.open(config.store, {
    keys: readKeys(config.keys),
    owner: { name: agent.name },
    blockedSeconds: config.limits.blockedSeconds,
    telemetry,
  });
  return { store, telemetry, agent, metrics: new Metrics(telemetry.meter, []) };
}

async function seed(rig: Rig, kind: keyof typeof kinds, count: number): Promise<Seeded> {
  console.error(`  storing ${figure(count)} ${kind} tasks`);
  const { skill, state } = kinds[kind];
  const server = await startOurs(rig);
  const client = await GrpcClient.open(rig, server);
  const tasks = await Promise.all(
    range(ownerCount).map((n) => send(client, opening(skill, inputOf(n)), lineOf(rig, n, n), state)),
  );
  client.close();
  await server.stop();

  const config = readConfig(server.configFile);
  const host = await openStoreOf(config);
  try {
    const taskIds = tasks.map(({ id }) => id);
    const originals = await readOriginals(config, host, taskIds);
    const copy = (n: number): Promise<void> => {
      const id = newId();
      taskIds[n] = id;
      return commitCopy(host, originals[n % ownerCount] as Original, id);
    };
    // Enough for the next transaction to be full while one is being written.
    await rig.cores.onAll(() => drive(copy, { inFlight: 512, calls: count - ownerCount }, ownerCount));
    return { configFile: server.configFile, taskIds };
  } finally {
    await host.store.close();
  }
}

export function seeded(rig: Rig, kind: keyof typeof kinds, count: number): Promise<Seeded> {
  return rig.shared(`${count} ${kind}`, () => seed(rig, kind, count));
}

/** The size of the largest store, which several rows share. */
export const mostTasks = ({ quick }: Rig): number => (quick ? 10_000 : 1_000_000);
