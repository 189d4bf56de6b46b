/** Puts load on servers while faults strike them, and gathers the history. */

import { setTimeout as sleep } from "node:timers/promises";
import { vi } from "vitest";
import { groupBy } from "../../src/core/get-or-add.js";
import { jsonCodec } from "../../src/protocol/proto-json.js";
import { readConfig } from "../../src/server/config.js";
import { openAudit } from "../../src/server/open-audit.js";
import { openReadOnly } from "../../src/store/location.js";
import { TaskReader } from "../../src/store/task-reader.js";
import { TaskSummary } from "../../src/task/summary.js";
import { eventView } from "../../src/task/view.js";
import type { Caller } from "../support/caller.js";
import { dice } from "../support/dice.js";
import type { durableSite } from "../support/durable.js";
import type { startReceiver } from "../support/receiver.js";
import { manners, play } from "./client.js";
import { type Cluster, harmsOf } from "./harms.js";
import type { History, Story } from "./history.js";

export interface Plan {
  seed: number;
  tasks: number;
  faults: number;
  site: ReturnType<typeof durableSite>;
  receiver: Awaited<ReturnType<typeof startReceiver>>;
  /** Whether faults may outlast the lease. */
  long: boolean;
  database?: Cluster["database"];
}

const clients = 48;
const streamResponse = jsonCodec("lf.a2a.v1.StreamResponse");

/** The seed fixes the tasks and the faults. Where each fault lands is up to the machine. */
export async function runChaos({ seed, tasks, faults, long, site, receiver, database }: Plan) {
  const { below, pick } = dice(seed);
  const start = async () => {
    const server = await site.spawn();
    return { server, caller: await server.as("sam", { seconds: 7200 }) };
  };
  const replicas = await Promise.all(Array.from({ length: database ? 3 : 1 }, start));
  let turn = 0;
  const anyone = () => replicas[turn++ % replicas.length].caller;

  async function restart(at: number, signal: NodeJS.Signals) {
    await replicas[at].server.stop(signal);
    replicas[at] = await start();
  }
  const harms = harmsOf({ replicas, restart, database }, { below, pick }, long);

  const path = `/${database ? "postgres" : "sqlite"}`;
  const stories = Array.from({ length: tasks }, (_, n) => ({
    story: {
      key: `k${n}`,
      skill: pick(["transfer", "transfer", "confirm"]),
      snapshots: [],
      streams: [],
    } as unknown as Story,
    manner: pick(manners),
  }));
  // The load is let out a round at a time, so that every fault strikes work under way.
  let [begun, played, released] = [0, 0, 0];
  async function client() {
    while (begun < tasks) {
      if (begun >= released) await sleep(10);
      else {
        const { story, manner } = stories[begun++];
        const mayBeLost = (error) => story.mayBeSetBack && /TASK_NOT_FOUND|UNSUPPORTED_OPERATION/.test(error.reason);
        await play(story, manner, receiver.origin + path, anyone).catch(
          (error) => mayBeLost(error) || Promise.reject(error),
        );
        played++;
      }
    }
  }
  async function quiet() {
    await vi.waitUntil(() => played === released, { timeout: 300_000 });
    await settled(site);
  }
  const struck: Record<string, number> = {};
  const cutOffs: History["cutOffs"] = [];
  async function strike() {
    for (let round = 0; round < faults; round++) {
      const [name, harm] = harms[round % harms.length];
      if (harm.losesCommits) await quiet();
      await harm.prepare?.();
      const from = released;
      released = Math.round(((round + 1) * tasks) / faults);
      for (const { story } of stories.slice(from, released)) story.mayBeSetBack = harm.losesCommits;
      const moment = from + Math.ceil(((released - from) * (60 + below(40))) / 100);
      await vi.waitUntil(() => begun >= moment, { timeout: 120_000, interval: 5 });
      struck[name] = (struck[name] ?? 0) + 1;
      const start = Date.now();
      await harm.strike(below(replicas.length));
      if (harm.cutsOff) cutOffs.push({ start, end: Date.now() });
      if (harm.losesCommits) await quiet();
    }
  }
  await Promise.all([strike(), ...Array.from({ length: clients }, client)]);

  const history = await gather(
    site,
    stories.map(({ story }) => story),
    anyone,
    () => receiver.at(path),
  );
  await Promise.all(replicas.map(({ server }) => server.stop()));
  return { history: { ...history, cutOffs }, struck };
}

/** Waits for as long as tasks and webhooks move. What is then still unfinished is for the check to report. */
async function settled(site: Plan["site"]) {
  const db = await openReadOnly(readConfig(site.configFile).store);
  const unfinished = async () => {
    const running = await db.selectFrom("tasks").select("id").where("worker", "is not", null).execute();
    const hooks = db.selectFrom("webhooks").innerJoin("tasks", "tasks.id", "task_id").select("task_id");
    return running.length + (await hooks.where("open", "=", 1).where("wake_at", "is", null).execute()).length;
  };
  for (let least = Infinity, moved = Date.now(); least > 0 && Date.now() - moved < 60_000; await sleep(200)) {
    const left = await unfinished();
    if (left < least) [least, moved] = [left, Date.now()];
  }
  await db.destroy();
}

async function gather(site: Plan["site"], stories: Story[], anyone: () => Caller, deliveries) {
  await settled(site);
  const config = readConfig(site.configFile);
  const [db, audit] = [await openReadOnly(config.store), await openAudit(config)];
  const hooked = groupBy<string, any>(deliveries(), ({ body }) => (body.statusUpdate ?? body.artifactUpdate).taskId);
  const effects = groupBy(
    site.allEffects().map((line) => line.split(" ")),
    ([key]) => key,
  );
  const records = groupBy(await site.audit(), ({ taskId }) => taskId);
  const reader = new TaskReader(db);
  async function finish(story: Story) {
    const task = story.snapshots.at(-1);
    story.final = await anyone()
      .get(task.id)
      .catch((error) => (error.reason === "TASK_NOT_FOUND" ? undefined : Promise.reject(error)));
    story.effects = (effects.get(story.key) ?? []).map(([, step]) => step);
    story.audited = (records.get(task.id) ?? []).map(({ kind }) => kind);
    story.hooked = (hooked.get(task.id) ?? []).map(({ headers, body }) => ({
      seq: Number(headers["warden-sequence"]),
      update: body,
    }));
    story.log = [];
    const summary = new TaskSummary(task.id);
    for await (const { follows, events } of reader.eventsAfter(task.id, { seq: 0, writer: 0 })) {
      for (const [index, event] of events.entries()) {
        summary.apply(event);
        const shown = eventView(event, summary, { sees: "all", owns: true });
        if (shown) story.log.push({ seq: follows + index + 1, update: streamResponse.toJson(shown) });
      }
    }
  }
  for (let at = 0; at < stories.length; at += clients) await Promise.all(stories.slice(at, at + clients).map(finish));
  const history = {
    stories,
    total: (await anyone().list({ pageSize: 1 })).totalSize,
    auditProblems: (await audit.verify()).problems,
  };
  await Promise.all([db.destroy(), audit.close()]);
  return history;
}
