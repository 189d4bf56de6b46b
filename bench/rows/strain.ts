/** Loads that could cost time or memory out of all proportion. The server has a 512 MB heap for each. */
import { equal, ok } from "node:assert/strict";
import { appendFileSync, cpSync } from "node:fs";
import { constants } from "node:http2";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getOrAdd } from "../../src/core/get-or-add.js";
import { slices } from "../../src/core/slices.js";
import { A2AServiceService as a2a, ListTasksRequest, type SendMessageRequest } from "../../src/gen/lf/a2a/v1/a2a.js";
import { State } from "../../src/protocol/states.js";
import { figure } from "../figures.js";
import { checkResult, echo, inputOf, lineOf, opening, send } from "../load/calls.js";
import { GrpcClient } from "../load/grpc.js";
import type { Scaled, Work } from "../load/scale.js";
import { atMost, type Run } from "../report.js";
import { configure, startOurs } from "../rig/contenders.js";
import type { Rig } from "../rig/rig.js";
import { range, userOf } from "../rig/users.js";
import { oneByOne, served, together } from "./journeys.js";

const strained = (journey: (rig: Rig, client: GrpcClient) => Scaled): Run =>
  served(journey, {}, ["--max-old-space-size=512"]);

function inContext(contextId: string, sent: SendMessageRequest): SendMessageRequest {
  return { ...sent, message: sent.message && { ...sent.message, contextId } };
}

/** Gives the context that has `tasks` finished tasks of a skill at some size. Each is made once. */
function contextsOf(rig: Rig, client: GrpcClient, skill: string, tasks: number): (size: number) => Promise<string> {
  const made = new Map<number, Promise<string>>();
  const make = async (count: number): Promise<string> => {
    const contextId = `size-${count}`;
    const one = (): Promise<unknown> =>
      send(client, inContext(contextId, opening(skill, inputOf(0, { count }))), lineOf(rig, 0), State.completed);
    // All at once, they would be more than this small heap admits.
    for (const some of slices(range(tasks), 10)) await Promise.all(some.map(one));
    // Compaction follows a task's end.
    return sleep(rig.quick ? 0 : 5000, contextId);
  };
  return (size) => getOrAdd(made, size, () => make(size));
}

function listing(rig: Rig, client: GrpcClient, skill: string, tasks: number): Scaled["prepare"] {
  const contextOf = contextsOf(rig, client, skill, tasks);
  return async (size) => {
    const request = { ...ListTasksRequest.create(), contextId: await contextOf(size), includeArtifacts: true };
    return oneByOne(20, async () => {
      // A page is cut short where it would be too large for a client.
      let [listed, pageToken] = [0, ""];
      do {
        const page = await client.unary(a2a.listTasks, { ...request, pageToken }, lineOf(rig, 0));
        [listed, pageToken] = [listed + page.tasks.length, page.nextPageToken];
      } while (pageToken !== "");
      equal(listed, tasks);
    });
  };
}

export const stepResults = strained((rig, client) => ({
  work: "20 lists of 10 tasks with large step results",
  small: 5,
  unit: "MB a task",
  prepare: listing(rig, client, "hoard", 10),
}));

export const longAnswers = strained((rig, client) => ({
  work: "20 lists of 50 answers that came a token at a time",
  small: 1000,
  unit: "tokens",
  prepare: listing(rig, client, "trickle", 50),
}));

export const longContext = strained((rig, client) => {
  const contextOf = contextsOf(rig, client, "trickle", 50);
  return {
    work: "5 tasks that read a context of 50 such answers",
    small: 1000,
    unit: "tokens",
    async prepare(size): Promise<Work> {
      const contextId = await contextOf(size);
      return oneByOne(5, async () => {
        const task = await send(
          client,
          inContext(contextId, opening("recall", inputOf(0))),
          lineOf(rig, 0),
          State.completed,
        );
        ok(Number(task.artifacts[0]?.parts[0]?.content?.value) >= 50, "A task did not get its whole context");
      });
    },
  };
});

export const flood = strained((rig, client) => ({
  work: "Requests of 2 MB for tasks that take 2 s; the excess is refused",
  small: 100,
  unit: "calls",
  prepare(calls): Work {
    const input = inputOf(0, { text: "x".repeat(2_000_000) });
    const configuration = { acceptedOutputModes: [], returnImmediately: true, historyLength: 0 };
    return together(calls, async (_, lane) => {
      await client
        .unary(a2a.sendMessage, { ...opening("hold", input), configuration }, lineOf(rig, 0, lane))
        .catch((error) => {
          if (!String(error).includes("limits.memoryBytes")) throw error;
        });
    });
  },
}));

export const unread = strained((rig, client) => ({
  work: "Answers of 3 MB that nobody reads; the excess is refused",
  small: 500,
  unit: "calls",
  async prepare(calls): Promise<Work> {
    const input = inputOf(0, { text: "x".repeat(1_500_000) });
    // The answers of the round before are let go of first.
    await sleep(500);
    const task = await send(client, opening("echo", input), lineOf(rig, 0), State.completed);
    checkResult(task, input.text);
    return async () => {
      const request = { tenant: "", id: task.id };
      const opened = await Promise.all(
        range(calls).map((n) => client.leaveUnread(a2a.getTask, request, lineOf(rig, 0, n))),
      );
      for (const call of opened) call.close(constants.NGHTTP2_CANCEL);
    };
  },
}));

/** Each round adds a rule that stops one user, and times their calls until that rule is in force. */
export const reload: Run = async (rig, report) => {
  const rules = rig.quick ? 100 : 100_000;
  const policies = rig.newFolder();
  const data = join(policies, "data.csv");
  cpSync(join(rig.folder, "policies"), policies, { recursive: true });
  appendFileSync(
    data,
    range(rules)
      .map((n) => `\np, acme, *, user:corp/u${n}, other/${n}/*, read, public, allow, -`)
      .join(""),
  );
  const client = await GrpcClient.open(rig, await startOurs(rig, configure(rig, { policies })));
  const call = (n: number): Promise<unknown> =>
    client.unary(a2a.sendMessage, opening("echo", inputOf(n)), lineOf(rig, n));
  await oneByOne(rig.quick ? 1 : 1000, () => echo(client, inputOf(0), lineOf(rig, 0)))();

  const samples: number[] = [];
  for (const user of range(rig.quick ? 1 : 5).map((n) => n + 1)) {
    appendFileSync(data, `\np, acme, *, user:corp/${userOf(user)}, *, *, public, deny, -`);
    let longest = 0;
    for (let allowed = true; allowed; ) {
      const start = performance.now();
      allowed = await call(user).then(
        () => true,
        (error) => (String(error).includes("status 7") ? false : Promise.reject(error)),
      );
      longest = Math.max(longest, performance.now() - start);
    }
    samples.push(longest);
  }
  report.goal({
    work: `The slowest call during a reload of ${figure(rules)} rules`,
    samples,
    unit: " ms",
    must: atMost(50, " ms"),
  });
};
