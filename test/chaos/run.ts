/** Puts load on servers while it kills, freezes and restarts them, and gathers the history. */

import { setTimeout as sleep } from "node:timers/promises";
import { vi } from "vitest";
import { groupBy } from "../../src/core/get-or-add.js";
import { jsonCodec } from "../../src/core/proto-json.js";
import { TaskSummary } from "../../src/runtime/task-summary.js";
import { eventView } from "../../src/runtime/view.js";
import { readConfig } from "../../src/server/config.js";
import { openAudit } from "../../src/server/open-audit.js";
import { openReadOnly } from "../../src/store/location.js";
import { TaskReader } from "../../src/store/task-reader.js";
import type { Caller } from "../support/caller.js";
import { dice } from "../support/dice.js";
import type { durableSite } from "../support/durable.js";
import type { Postgres } from "../support/postgres.js";
import type { startReceiver } from "../support/receiver.js";
import { manners, play } from "./client.js";
import type { History, Story } from "./history.js";

export interface Plan {
  seed: number;
  tasks: number;
  faults: number;
  site: ReturnType<typeof durableSite>;
  receiver: Awaited<ReturnType<typeof startReceiver>>;
  /** Absent for one server on SQLite. */
  postgres?: Postgres;
}

const clients = 48;
const streamResponse = jsonCodec("lf.a2a.v1.StreamResponse");

/** The seed fixes the tasks and the faults. Where each fault lands is up to the machine. */
export async function runChaos({ seed, tasks, faults, site, receiver, postgres }: Plan) {
  const { below, pick } = dice(seed);
  const start = async () => {
    const server = await site.spawn();
    return { server, caller: await server.as("sam", { seconds: 7200 }) };
  };
  const replicas = await Promise.all(Array.from({ length: postgres ? 3 : 1 }, start));
  let turn = 0;
  const anyone = () => replicas[turn++ % replicas.length].caller;

  const harms = {
    async kill(at: number) {
      await replicas[at].server.stop("SIGKILL");
      replicas[at] = await start();
    },
    // On PostgreSQL, some outlast the lease and some do not.
    async freeze(at: number) {
      replicas[at].server.child.kill("SIGSTOP");
      await sleep(postgres ? pick([1000, 6000, 11_000]) : 1000);
      replicas[at].server.child.kill("SIGCONT");
    },
    async "database crash"() {
      await postgres?.crash();
      await sleep(below(2000));
      await postgres?.start();
    },
    async stop(at: number) {
      await replicas[at].server.stop("SIGTERM");
      replicas[at] = await start();
    },
  };
  const order = ["kill", "freeze", postgres ? "database crash" : "kill", "kill", "stop"] as const;

  const path = `/${postgres ? "postgres" : "sqlite"}`;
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
  let [begun, released] = [0, 0];
  async function client() {
    while (begun < tasks) {
      if (begun >= released) await sleep(10);
      else {
        const { story, manner } = stories[begun++];
        await play(story, manner, receiver.origin + path, anyone);
      }
    }
  }
  const struck: Record<string, number> = {};
  async function strike() {
    for (let round = 0; round < faults; round++) {
      const from = released;
      released = Math.round(((round + 1) * tasks) / faults);
      const moment = from + Math.ceil(((released - from) * (60 + below(40))) / 100);
      await vi.waitUntil(() => begun >= moment, { timeout: 120_000, interval: 5 });
      const harm = order[round % order.length];
      struck[harm] = (struck[harm] ?? 0) + 1;
      await harms[harm](below(replicas.length));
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
  return { history, struck };
}

async function gather(site: Plan["site"], stories: Story[], anyone: () => Caller, deliveries): Promise<History> {
  const config = readConfig(site.configFile);
  const [db, audit] = [await openReadOnly(config.store), await openAudit(config)];
  const unfinished = async () => {
    const running = await db.selectFrom("tasks").select("id").where("worker", "is not", null).execute();
    return running.length + (await db.selectFrom("webhooks").select("id").where("open", "=", 1).execute()).length;
  };
  // It waits for as long as things move. What is then still unfinished is for the check to report.
  for (let least = Infinity, moved = Date.now(); least > 0 && Date.now() - moved < 60_000; await sleep(200)) {
    const left = await unfinished();
    if (left < least) [least, moved] = [left, Date.now()];
  }

  const hooked = groupBy<string, any>(deliveries(), ({ body }) => (body.statusUpdate ?? body.artifactUpdate).taskId);
  const effects = groupBy(
    site.allEffects().map((line) => line.split(" ")),
    ([key]) => key,
  );
  const records = groupBy(await site.audit(), ({ taskId }) => taskId);
  const reader = new TaskReader(db);
  async function finish(story: Story) {
    const [task] = story.snapshots;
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
    for await (const [event, seq] of reader.eventsAfter(task.id, 0)) {
      summary.apply(event);
      const shown = eventView(event, summary, { sees: "all", owns: true });
      if (shown) story.log.push({ seq, update: streamResponse.toJson(shown) });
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
