/** A server with a 512 MB heap stays up under each of these loads, and goes on serving another tenant. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { artifactOf, message, stateOf, statusText } from "../../support/caller.js";
import { waitUntilSettled } from "../../support/durable.js";
import { rawHttp } from "../../support/http.js";
import { startReceiver, webhooksOf } from "../../support/receiver.js";
import { createWorld } from "../../support/site.js";
import { range, troubledSite } from "../../support/troubled.js";

const world = await createWorld();
const receiver = await startReceiver();
const smallHeap = { NODE_OPTIONS: "--max-old-space-size=512" };
/** One process makes all of the load, so on a slow machine it may take long to send or read a message. */
const patient = { requestSeconds: 170, stallSeconds: 170 };
const refusal = { reason: "RESOURCE_EXHAUSTED", metadata: { limit: "memoryBytes" }, retryMs: 1000 };

async function inTurn<T>(count: number, call: (n: number) => Promise<T>) {
  const results: T[] = [];
  for (const n of range(count)) results.push(await call(n));
  return results;
}

async function start(config = {}) {
  const site = troubledSite(world, { limits: patient, ...config });
  const server = await site.spawn(smallHeap);
  const other = await server.as("gus", { tenant: "globex" });
  const servesOthers = async () => expect(stateOf(await other.send("echo", "x".repeat(1_000_000)))).toBe("COMPLETED");
  return { site, server, sam: await server.as("sam"), servesOthers };
}

describe("with a small heap", { timeout: 180_000 }, () => {
  test("tasks with 500 MB of step results are listed, and deleted when their time is up", async () => {
    const site = troubledSite(world, { retention: { days: "${DAYS}" } });
    const first = await site.spawn({ ...smallHeap, DAYS: "1" });
    const sam = await first.as("sam");
    await Promise.all(range(25).map(() => sam.send("hoard")));
    const pages = await Promise.all(range(5).map(() => sam.list({ includeArtifacts: true })));
    expect(pages.flatMap(({ tasks }) => tasks.map((task) => artifactOf(task, "done")))).toEqual(
      Array(125).fill("done"),
    );
    await first.stop("SIGTERM");
    const later = await (await site.spawn({ ...smallHeap, DAYS: "0.000001" })).as("sam");
    await expect.poll(async () => (await later.list()).totalSize, { timeout: 60_000 }).toBe(0);
    rmSync(join(site.path, "data"), { recursive: true });
  });

  test("of 400 requests of 2 MB, the excess is refused and the rest complete", async () => {
    const { site, sam, servesOthers } = await start();
    const text = "x".repeat(2_000_000);
    const results = await Promise.all(
      range(400).map(() =>
        sam.start("hold", text).then(
          ({ id }) => ({ id }),
          (error) => ({ error }),
        ),
      ),
    );
    const taken = results.filter(({ id }: any) => id) as { id: string }[];
    expect(taken.length).toBeGreaterThan(4);
    expect(results.flatMap(({ error }: any) => error ?? [])).toMatchObject(Array(400 - taken.length).fill(refusal));
    await servesOthers();
    site.cue("hold");
    for (const task of taken) expect(stateOf(await waitUntilSettled(sam, task))).toBe("COMPLETED");
    expect(stateOf(await sam.send("echo", text.slice(0, 1_000_000)))).toBe("COMPLETED");
  });

  test("400 small requests that each write 2 MB wait their turn or are refused, and none fails", async () => {
    const { site, sam, servesOthers } = await start();
    const results = await Promise.all(range(400).map(() => sam.start("swell").catch((error) => error)));
    await servesOthers();
    site.cue("hold");
    const taken = results.filter(({ id }) => id);
    expect(results.filter(({ id }) => !id)).toMatchObject(Array(400 - taken.length).fill(refusal));
    const completed = async () => (await sam.list({ status: "TASK_STATE_COMPLETED", historyLength: 0 })).totalSize;
    await expect.poll(completed, { timeout: 120_000, interval: 500 }).toBe(taken.length);
    rmSync(join(site.path, "data"), { recursive: true });
  });

  const padding = "x".repeat(2_000_000);
  const emptyObjects = Array(100_000).fill({});
  const post = (server, sam, path: string, count: number, body: () => object) => {
    const http = rawHttp(server.https, sam);
    return inTurn(count, async () => {
      const { out, response } = http.open("POST", path);
      out.end(JSON.stringify(body()));
      const { status, body: answer } = await response;
      answer.resume();
      return status;
    });
  };
  const immediately = { returnImmediately: true, historyLength: 0 };

  test.each<[string, (server, sam) => Promise<unknown[]>]>([
    [
      "small requests that are large once parsed",
      (server, sam) =>
        post(server, sam, "/message:send", 60, () => ({
          message: message("hold", "x", { metadata: { skillId: "hold", emptyObjects } }),
          configuration: immediately,
        })),
    ],
    [
      "streams that were opened by large requests",
      (server, sam) =>
        post(server, sam, "/message:stream", 60, () => ({ message: message("hold"), metadata: { padding } })),
    ],
    [
      "large tasks whose skill goes on after a cancel",
      (_server, sam) =>
        inTurn(60, () =>
          sam.request({ message: message("hold", padding), configuration: immediately }).then(
            ({ id }) => sam.cancel(id).then(() => 200),
            () => 429,
          ),
        ),
    ],
  ])("%s are counted for as long as they are held", async (_what, load) => {
    const { site, server, sam, servesOthers } = await start();
    const statuses = await load(server, sam);
    expect([statuses[0], statuses.at(-1)]).toEqual([200, 429]);
    await servesOthers();
    site.cue("hold");
    await expect.poll(() => sam.send("echo", padding.slice(1_000_000)).then(stateOf, String)).toBe("COMPLETED");
  });

  test("resent messages that wait for one large task are refused past the tenant's share", async () => {
    const { site, sam } = await start();
    const sent = message("swell");
    const { id } = await sam.request({ message: sent, configuration: immediately });
    await expect.poll(async () => (await sam.get(id)).artifacts?.length).toBe(1);
    const copies = range(100).map(() => sam.request({ message: sent, configuration: { historyLength: 0 } }));
    await expect(Promise.all(copies)).rejects.toMatchObject(refusal);
    site.cue("hold");
    await Promise.allSettled(copies);
  });

  test("tasks that return large step results all at once complete, or fail and name the limit", async () => {
    const { site, sam, servesOthers } = await start();
    const tasks = await Promise.all(range(150).map(() => sam.start("results")));
    site.cue("go");
    const ends = await inTurn(tasks.length, (n) => waitUntilSettled(sam, tasks[n], 60_000));
    const failures = ends.filter((task) => stateOf(task) !== "COMPLETED").map(statusText);
    expect(failures).toEqual(failures.map(() => expect.stringContaining("limits.memoryBytes")));
    expect(failures.length).toBeLessThan(tasks.length);
    await servesOthers();
  });

  test("skills that rewrite a large artifact wait for the store", async () => {
    const { site, sam } = await start();
    const ends = await Promise.all(range(15).map(() => sam.send("drafts").then(stateOf)));
    expect(ends).toEqual(Array(15).fill("COMPLETED"));
    rmSync(join(site.path, "data"), { recursive: true });
  });

  test("200 webhooks of large artifacts are all delivered, a few at a time", async () => {
    const { sam } = await start({ push: { allow: [receiver.origin] } });
    let delivered = 0;
    const count = (delivery) => {
      delivered += Number(Boolean(delivery.body.artifactUpdate));
      delivery.body = {};
      return sleep(20, 200);
    };
    const tasks = await Promise.all(range(20).map(() => sam.send("ask-large")));
    for (const path of range(200)) {
      receiver.answers.set(`/${path}`, count);
      await webhooksOf(sam).create({ taskId: tasks[path % 20].id, url: `${receiver.origin}/${path}` });
    }
    await Promise.all(
      tasks.map((task) =>
        sam.request({ message: message(undefined, "yes", { taskId: task.id }), configuration: immediately }),
      ),
    );
    await expect.poll(() => delivered, { timeout: 120_000 }).toBe(200);
  });

  test("of 500 large answers that a caller does not read, the excess is refused", async () => {
    const { server, sam, servesOthers } = await start();
    const { id } = await sam.send("large");
    const connections = range(10).map(() => rawHttp(server.https, sam));
    const opened = range(500).map((n) => connections[n % 10].open("GET", `/tasks/${id}`));
    for (const { out } of opened) out.end();
    const statuses = await Promise.all(opened.map(async ({ response }) => (await response).status));
    expect(new Set(statuses)).toEqual(new Set([200, 429]));
    await servesOthers();
    for (const { out } of opened) out.destroy();
    await expect.poll(() => sam.get(id).then(stateOf, String)).toBe("COMPLETED");
  });
});
