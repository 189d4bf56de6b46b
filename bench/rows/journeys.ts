/** The rest of what callers do, each on a server of its own. */
import { equal, ok } from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { A2AServiceService as a2a, type TaskState } from "../../src/gen/lf/a2a/v1/a2a.js";
import { ApprovalServiceService as approvals } from "../../src/gen/warden/v1/approvals.js";
import { State } from "../../src/protocol/states.js";
import { checkResult, echo, followUp, inputOf, lineOf, opening, send, streamCalls } from "../load/calls.js";
import { drive, type Operation } from "../load/drive.js";
import { connectionCount, GrpcClient, type Line } from "../load/grpc.js";
import { type Scaled, scale, type Work } from "../load/scale.js";
import type { Run } from "../report.js";
import { receive } from "../rig/collector.js";
import { configure, register, startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { audience, documentOf, range, userOf } from "../rig/users.js";

type Journey = (rig: Rig, client: GrpcClient) => Scaled;

export function served(journey: Journey, settings?: object, nodeFlags?: readonly string[]): Run {
  return async (rig, report) => {
    const server = await startOurs(rig, configure(rig, settings), nodeFlags);
    await scale(rig, report, server, journey(rig, await GrpcClient.open(rig, server)));
  };
}

export function oneByOne(calls: number, operation: Operation): Work {
  return () => drive(operation, { inFlight: 1, calls });
}

export function together(calls: number, operation: Operation): Work {
  return () => drive(operation, { inFlight: connectionCount, calls });
}

/** Lines for the first `count` calls, with tokens that no server has seen. */
async function newLines({ issuer }: Rig, count: number, scope?: string): Promise<(n: number) => Line> {
  const tokens = await Promise.all(range(count).map((n) => issuer.mint(userOf(n), { audience, scope })));
  return (n) => ({ lane: 0, token: tokens[n] as string });
}

export const newToken = served((rig, client) => ({
  work: "First calls with a new token, one at a time",
  small: 100,
  unit: "calls",
  async prepare(calls): Promise<Work> {
    const line = await newLines(rig, calls);
    return oneByOne(calls, (n) => echo(client, inputOf(n), line(n)));
  },
}));

export const newDocument = served((rig, client) => ({
  work: "Calls on documents never seen before, 64 in flight",
  small: 500,
  unit: "calls",
  prepare: (calls) =>
    together(calls, (n, lane) => {
      const document = `${documentOf(n)}-${randomUUID()}`;
      return echo(client, inputOf(n, { document }), lineOf(rig, n, lane));
    }),
}));

export const largeParts = served((rig, client) => ({
  work: "Ten calls that echo a large part",
  small: 100,
  unit: "kB",
  prepare(kilobytes): Work {
    const large = inputOf(0).text.padEnd(kilobytes * 1000, "lorem ipsum ");
    return oneByOne(10, (n) => echo(client, inputOf(n, { text: large }), lineOf(rig, n)));
  },
}));

export const turns = served((rig, client) => ({
  work: "A task of many turns, each a replay of all before it",
  small: 20,
  unit: "turns",
  prepare: (count) => async () => {
    const line = lineOf(rig, 0);
    const { id } = await send(client, opening("converse", inputOf(0, { count })), line, State.inputRequired);
    for (const turn of range(count - 1))
      await send(client, followUp(id, inputOf(turn).text), line, State.inputRequired);
    checkResult(await send(client, followUp(id, "the end"), line, State.completed), "the end");
  },
}));

export const trickle = served((rig, client) => ({
  work: "A stream whose chunks come a millisecond apart",
  small: 100,
  unit: "chunks",
  prepare: (count) => oneByOne(1, streamCalls(rig, client, count, "trickle")),
}));

export const burst = served((rig, client) => ({
  work: "GetTask calls that all come at once",
  small: 500,
  unit: "calls",
  async prepare(calls): Promise<Work> {
    const input = inputOf(0);
    const { id } = await send(client, opening("echo", input), lineOf(rig, 0), State.completed);
    const get: Operation = async (_, lane) =>
      checkResult(await client.unary(a2a.getTask, { tenant: "", id }, lineOf(rig, 0, lane)), input.text);
    return () => drive(get, { inFlight: calls, calls });
  },
}));

export const steps = served((rig, client) => ({
  work: "A task of many steps",
  small: 100,
  unit: "steps",
  prepare: (count) => async () => {
    const sent = opening("steps", inputOf(0, { count }));
    checkResult(await send(client, sent, lineOf(rig, 0), State.completed), String(count));
  },
}));

export const stepUp = served((rig, client) => ({
  work: "Step-up: park, then resume with a new token, one at a time",
  small: 30,
  unit: "tasks",
  async prepare(tasks): Promise<Work> {
    const better = await newLines(rig, tasks, "confidential");
    return oneByOne(tasks, async (n) => {
      const { id } = await send(client, opening("echo-confidential", inputOf(n)), lineOf(rig, n), State.authRequired);
      checkResult(await send(client, followUp(id, "go on"), better(n), State.completed), inputOf(n).text);
    });
  },
}));

/** The owner follows the task while the approver lets it go on. */
async function approve(client: GrpcClient, id: string, taskId: string, owner: Line, approver: Line): Promise<void> {
  let state: TaskState | undefined;
  await new Promise<void>((resolve, reject) => {
    const followed = client.stream(a2a.subscribeToTask, { tenant: "", id: taskId }, owner, ({ payload }) => {
      if (payload?.$case === "task") client.unary(approvals.approve, { id, reason: "" }, approver).catch(reject);
      if (payload?.$case === "statusUpdate") state = payload.value.status?.state;
    });
    followed.then(resolve, reject);
  });
  equal(state, State.completed);
}

export const approval = served((rig, client) => ({
  work: "Approval: park all, then list and approve them one at a time",
  small: 30,
  unit: "tasks",
  async prepare(tasks): Promise<Work> {
    const counsel = { lane: 1, token: await rig.issuer.mint("counsel", { audience }) };
    // A restricted document is confidential too.
    const line = await newLines(rig, tasks, "confidential");
    return async () => {
      const owners = new Map<string, Line>();
      for (const n of range(tasks))
        owners.set(
          (await send(client, opening("echo-restricted", inputOf(n)), line(n), State.authRequired)).id,
          line(n),
        );
      while (owners.size > 0) {
        const page = await client.unary(approvals.listApprovals, { pageToken: "" }, counsel);
        ok(page.approvals.length > 0, "A parked task has no request");
        for (const { id, taskId } of page.approvals) {
          await approve(client, id, taskId, owners.get(taskId) as Line, counsel);
          owners.delete(taskId);
        }
      }
    };
  },
}));

export const webhooks: Run = async (rig, report) => {
  const awaited = new Map<string | undefined, { bodies: string[]; resolve(bodies: string[]): void }>();
  const origin = await receive(rig.defer, async (request, response) => {
    const body = await text(request).catch(() => "");
    const hook = awaited.get(request.url);
    hook?.bodies.push(body);
    if (body.includes(State.completed)) hook?.resolve(hook.bodies);
    response.end();
  });
  const journey: Journey = (_, client) => ({
    work: "Webhooks: 64 tasks in flight, each until its last delivery",
    small: 100,
    unit: "tasks",
    prepare: (tasks) =>
      together(tasks, async (n, lane) => {
        const path = `/${randomUUID()}`;
        const delivered = new Promise<string[]>((resolve) => awaited.set(path, { bodies: [], resolve }));
        const taskPushNotificationConfig = { tenant: "", id: "", taskId: "", url: origin + path, token: "" };
        const configuration = { acceptedOutputModes: [], returnImmediately: false, taskPushNotificationConfig };
        await send(client, { ...opening("echo", inputOf(n)), configuration }, lineOf(rig, n, lane), State.completed);
        ok((await delivered).join().includes(inputOf(n).text), "A webhook never had its task's artifact");
      }),
  });
  await served(journey, { push: { allow: [origin] } })(rig, report);
};

export const delegated: Run = async (rig, report) => {
  const url = `https://127.0.0.1:${(await startOurs(rig)).ports.https}`;
  const settings = { registry: register(rig, { url, audience }), calls: { clients: { corp: { id: "server" } } } };
  const journey: Journey = (_, client) => ({
    work: "Delegated calls, one at a time (CPU and memory of the delegating server)",
    small: 30,
    unit: "calls",
    prepare: (calls) => oneByOne(calls, (n) => echo(client, inputOf(n), lineOf(rig, n), "delegate")),
  });
  await served(journey, settings)(rig, report);
};
