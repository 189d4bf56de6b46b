/** A file's life in each place that can keep it. */
import { randomBytes, randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { fileSweepMs } from "../../../src/runtime/upkeep/file-sweeper.js";
import { artifactOf, stateOf } from "../../support/caller.js";
import { fireTimers, moveDate } from "../../support/clock.js";
import { copy, fileRows, filesAt, noFiles, partOf, scan, sha256 } from "../../support/files.js";
import { hasPostgres, newStore, storeKinds, usePostgres } from "../../support/postgres.js";
import { hasSeaweed, startSeaweed } from "../../support/seaweed.js";
import { createWorld } from "../../support/site.js";
import { agentOf } from "../../support/skills.js";

const [postgres, seaweed] = await Promise.all([usePostgres(), hasSeaweed ? startSeaweed() : undefined]);
const world = await createWorld();
const agent = agentOf(copy());
const day = 86_400_000;
/** It takes several of S3's parts. */
const large = Buffer.concat([randomBytes(1_000_003), Buffer.alloc(16 * 1024 * 1024, "warden")]);

const agentFile = `import { defineAgent, defineSkill } from "a2a-warden";
async function* report() {
  yield Buffer.alloc(9_000_000, "a");
  if (process.env.HANG) await new Promise(() => {});
  yield "the end";
}
const run = async (_text, task) => {
  await task.file("first", process.env.HANG ? "from the first run" : "from the second run");
  await task.step("commit", () => 1, { repeatable: true });
  await task.file("report", report(), { filename: "report.txt" });
};
export default defineAgent({ name: "Reports", description: "Reports.", version: "1",
  skills: [defineSkill({ id: "report", description: "Reports.", targets: () => [], run })] });`;

describe.each([...storeKinds, ...(seaweed ? ["s3"] : [])])("in %s", (kind) => {
  async function newSite(config = {}) {
    const store = await newStore(kind === "s3" ? "sqlite" : kind, postgres);
    const prefix = `${randomUUID()}/`;
    const files = kind === "s3" ? seaweed?.location(prefix) : undefined;
    const site = world.site({ config: { store, files, ...config }, files: { "agent.js": agentFile } });
    const kept = async () => {
      const rows = await fileRows(store);
      return files ? { ...rows, blocks: rows.blocks + (await seaweed?.keys(prefix))?.length } : rows;
    };
    const swept = () => {
      fireTimers(fileSweepMs);
      return kept();
    };
    return { site, kept, swept };
  }

  test("a file goes in and out, in whole and in ranges, and goes with its last task", async () => {
    const { site, kept, swept } = await newSite({ retention: { days: 30 } });
    const server = await site.serve(agent);
    const sam = await server.as("sam");
    const files = filesAt(server, sam);
    const { json: uploaded } = await files.upload(large);
    expect(uploaded).toEqual({ url: expect.stringContaining("/files/"), sha256: sha256(large), size: large.length });
    const empty = (await files.upload("")).json;
    const task = await sam.send("copy", [{ url: uploaded.url, filename: "a.pdf" }, { url: empty.url }]);
    const facts = { sha256: uploaded.sha256, size: large.length };
    expect(artifactOf(task, "seen")).toEqual({
      ...facts,
      read: facts.sha256,
      filename: "a.pdf",
      mediaType: "application/pdf",
    });
    const { url, metadata } = partOf(task);
    expect([metadata, (await files.download(url)).sha256]).toEqual([facts, facts.sha256]);
    expect(await files.download(partOf(task, "copy1").url)).toMatchObject({ status: 200, sha256: sha256("") });
    for (const [start, end] of [
      [0, 0],
      [524_287, 524_288],
      [5, 9_000_000],
      [large.length - 1, large.length + 9],
    ]) {
      const { status, sha256: got } = await files.download(url, { range: `bytes=${start}-${end}` });
      expect([status, got]).toEqual([206, sha256(large.subarray(start, end + 1))]);
    }

    moveDate(20 * day);
    const later = await (await server.as("sam", { seconds: 90 * 86_400 })).send("copy", [{ url: empty.url }]);
    expect([stateOf(later), (await kept()).files]).toEqual(["COMPLETED", 5]);
    moveDate(20 * day);
    await expect.poll(swept).toMatchObject({ files: 2, links: 2 });
    moveDate(20 * day);
    await expect.poll(swept).toEqual(noFiles);
    await server.close();
  });

  test("an upload that is cut off or too large leaves nothing, and an unused one goes after a day", async () => {
    const { site, kept, swept } = await newSite({ limits: { fileBytes: 12_000_000 } });
    const server = await site.serve(agent);
    const sam = await server.as("sam");
    for (const protocol of ["h2", "HTTP/1.1"] as const) {
      const files = filesAt(server, sam, protocol);
      const cut = files.begin();
      cut.response.catch(() => {});
      cut.out.write(large.subarray(0, 10_000_000));
      await expect.poll(async () => (await kept()).blocks).toBeGreaterThan(0);
      files.http.close();
      await expect.poll(kept).toEqual(noFiles);

      const greedy = filesAt(server, sam, protocol);
      const endless = greedy.begin();
      endless.out.write(large);
      const { status, json } = await endless.whole();
      greedy.http.close();
      expect([status, json.error.message, await kept()]).toEqual([
        413,
        expect.stringContaining("limits.fileBytes"),
        noFiles,
      ]);
    }
    await filesAt(server, sam).upload(scan);
    moveDate(day + 1000);
    await expect.poll(swept).toEqual(noFiles);
    await server.close();
  });

  // On PostgreSQL, the other replica would first wait out the lease in real time.
  test.skipIf(kind === "postgres")(
    "after a crash, a finished file is kept and an unfinished one is written again",
    async () => {
      const { site, kept, swept } = await newSite();
      const crashing = await site.spawn({ HANG: "1" });
      const { id } = await (await crashing.as("sam")).start("report");
      await expect.poll(async () => (await kept()).blocks).toBeGreaterThan(1);
      await crashing.stop();

      const server = await site.serve(undefined);
      const sam = await server.as("sam");
      await expect.poll(async () => stateOf(await sam.get(id))).toBe("COMPLETED");
      const task = await sam.get(id);
      const files = filesAt(server, sam);
      expect(String((await files.download(partOf(task, "first").url)).bytes)).toBe("from the first run");
      expect((await files.download(partOf(task, "report").url)).sha256).toBe(sha256(`${"a".repeat(9_000_000)}the end`));
      expect((await kept()).files).toBe(3);
      moveDate(3_600_000);
      await expect.poll(swept).toEqual({ files: 2, links: 2, blocks: kind === "s3" ? 2 : 19 });
      await server.close();
    },
  );
});

test.skipIf(!hasPostgres)("any replica takes and serves any file", async () => {
  const site = world.site({ config: { store: await postgres.database() } });
  const [one, other] = [await site.serve(agent), await site.serve(agent)];
  const { url } = (await filesAt(one, await one.as("sam")).upload(scan)).json;
  const sam = await other.as("sam");
  const task = await sam.send("copy", [{ url }]);
  expect((await filesAt(one, sam).download(partOf(task).url)).sha256).toBe(sha256(scan));
});

test.skipIf(!seaweed)("files in the store stay readable when new ones go to a bucket, even a missing one", async () => {
  const store = await newStore("sqlite", postgres);
  const before = world.site({ config: { store } });
  const first = await before.serve(agent);
  const task = await (await first.as("sam")).send("copy", [{ raw: "YWJj" }]);
  await first.close();
  const files = seaweed?.location("x").replace("?endpoint=", "?region=x&endpoint=").replace(/\d+$/, "$&/no/such/path");
  const server = await world.site({ config: { store, keys: `${before.path}/data/keys`, files } }).serve(agent);
  const client = filesAt(server, await server.as("sam"));
  expect(String((await client.download(partOf(task).url)).bytes)).toBe("abc");
  expect((await client.upload("abc")).status).toBe(503);
});
