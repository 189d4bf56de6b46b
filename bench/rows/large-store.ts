/** What must not slow down as the store grows. */
import { equal } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { A2AServiceService as a2a } from "../../src/gen/lf/a2a/v1/a2a.js";
import { figure } from "../figures.js";
import { checkResult, inputOf, lineOf } from "../load/calls.js";
import { compare, Entrant, ratios, standardPlan } from "../load/compare.js";
import type { Operation } from "../load/drive.js";
import { GrpcClient } from "../load/grpc.js";
import { connectHttp } from "../load/http.js";
import { atMost, flat, type Report } from "../report.js";
import { startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { mostTasks, ownerCount, type Seeded, seeded } from "../rig/seed.js";
import type { Server } from "../rig/server.js";

const pageSize = 50;
/** A prime, so that reads jump about the whole store. */
const stride = 611_953;

type Reads = (rig: Rig, client: GrpcClient, store: Seeded) => Operation;

const getTask: Reads = (rig, client, { taskIds }) => {
  return async (n, lane) => {
    const index = (n * stride) % taskIds.length;
    const id = taskIds[index] as string;
    const task = await client.unary(a2a.getTask, { tenant: "", id }, lineOf(rig, index % ownerCount, lane));
    equal(task.id, id);
    checkResult(task, inputOf(index % ownerCount).text);
  };
};

/** Each owner pages through all their tasks and starts again, or else the same few would be read in every store. */
const listTasks: Reads = (rig, client, { taskIds }) => {
  const request = { tenant: "", contextId: "", status: "TASK_STATE_UNSPECIFIED", pageSize } as const;
  const cursors = new Map<number, { pageToken: string; passed: number }>();
  return async (n, lane) => {
    const owner = n % ownerCount;
    const { pageToken, passed } = cursors.get(owner) ?? { pageToken: "", passed: 0 };
    const page = await client.unary(a2a.listTasks, { ...request, pageToken }, lineOf(rig, owner, lane));
    equal(page.tasks.length, pageSize);
    equal(page.tasks[0]?.id, taskIds.at(owner - ownerCount * (passed + 1)));
    equal(page.totalSize, taskIds.length / ownerCount);
    cursors.set(owner, { pageToken: page.nextPageToken, passed: page.nextPageToken ? passed + pageSize : 0 });
  };
};

export async function reads(rig: Rig, report: Report): Promise<void> {
  const sizes = [rig.quick ? pageSize * ownerCount : 10_000, mostTasks(rig)];
  const served: { size: number; store: Seeded; server: Server; client: GrpcClient }[] = [];
  for (const size of sizes) {
    const store = await seeded(rig, "finished", size);
    const server = await startOurs(rig, store.configFile);
    served.push({ size, store, server, client: await GrpcClient.open(rig, server) });
  }
  // Reads ask about no more distinct documents than there are owners.
  const standard = standardPlan(rig);
  // A page costs as much as ten calls, so this warm-up is bounded by time. Each owner calls at least once.
  const plan = rig.quick ? standard : { ...standard, warmUp: { ...standard.round, calls: ownerCount, seconds: 6 } };
  for (const [work, readsOf] of Object.entries({ GetTask: getTask, "ListTasks page": listTasks })) {
    const [small, large] = served.map(
      ({ size, store, server, client }) =>
        new Entrant(`${work}, ${figure(size)} tasks`, server, readsOf(rig, client, store)),
    ) as [Entrant, Entrant];
    await compare(rig, [small, large], plan);
    report.loads([small, large]);
    report.goal({
      work: `${work}, CPU at ${sizes.toReversed().map(figure).join(" tasks against ")}`,
      samples: ratios(large.cpu, small.cpu),
      unit: "×",
      must: atMost(1.5, "×"),
      aim: flat,
    });
  }
}

/** From starting the process until `/readyz` says yes. */
async function secondsToReady(rig: Rig, configFile: string): Promise<number> {
  const start = performance.now();
  const server = await startOurs(rig, configFile);
  const client = connectHttp(rig, server);
  for (;;) {
    const { statusCode, body } = await client.request({ method: "GET", path: "/readyz" });
    await body.dump();
    if (statusCode === 200) break;
    await sleep(5);
  }
  const seconds = (performance.now() - start) / 1000;
  await client.close();
  await server.stop();
  return seconds;
}

export async function startUp(rig: Rig, report: Report): Promise<void> {
  const { configFile, taskIds } = await seeded(rig, "finished", mostTasks(rig));
  const samples: number[] = [];
  while (samples.length < (rig.quick ? 1 : 5)) samples.push(await secondsToReady(rig, configFile));
  const work = `Start to ready, with ${figure(taskIds.length)} tasks stored`;
  report.goal({ work, samples, unit: " s", must: atMost(2, " s"), aim: atMost(1, " s") });
}
