/** A server with a 512 MB heap stays up under each of these loads, and goes on serving another tenant. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { artifactOf, stateOf } from "../support/caller.js";
import { rested } from "../support/durable.js";
import { rawHttp } from "../support/http.js";
import { createWorld } from "../support/site.js";
import { range, troubledSite } from "./support.js";

const world = await createWorld();
const smallHeap = { NODE_OPTIONS: "--max-old-space-size=512" };
const refusal = { reason: "RESOURCE_EXHAUSTED", metadata: { limit: "memoryBytes" }, retryMs: 1000 };

async function start(config = {}) {
  const site = troubledSite(world, config);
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
    expect(taken.length).toBeGreaterThan(10);
    expect(results.flatMap(({ error }: any) => error ?? [])).toMatchObject(Array(400 - taken.length).fill(refusal));
    await servesOthers();
    site.cue("hold");
    for (const task of taken) expect(stateOf(await rested(sam, task))).toBe("COMPLETED");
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
