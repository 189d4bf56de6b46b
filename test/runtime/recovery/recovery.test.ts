/** The built command, killed and stopped. */
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, test } from "vitest";
import { tlsFetch } from "../../../src/identity/tls-fetch.js";
import { artifactOf, collect, message, stateOf, statusText } from "../../support/caller.js";
import { warden } from "../../support/command.js";
import { durableSite, waitUntilSettled } from "../../support/durable.js";
import { startReceiver } from "../../support/receiver.js";
import { createWorld } from "../../support/site.js";

const receiver = await startReceiver();
const world = await createWorld();
const push = { allow: [receiver.origin] };

describe.concurrent("one server on SQLite", { timeout: 300_000 }, () => {
  test("after kill -9 every task resumes or fails by name, and nothing is doubled", async ({ expect }) => {
    const site = durableSite(world, { push });
    const before = await site.spawn();
    let sam = await before.as("sam");
    const sent = message("repeatable", "a");
    const taskPushNotificationConfig = { url: `${receiver.origin}/killed` };
    const again = await sam.request({
      message: sent,
      configuration: { returnImmediately: true, taskPushNotificationConfig },
    });
    const [once, parked] = [await sam.start("once", "b"), await sam.send("talk")];
    const stories = [await sam.start("story", "c"), await sam.start("story-in-step", "d")];
    await expect.poll(() => [site.effects("a"), site.effects("b")]).toEqual(Array(2).fill(["first", "middle"]));
    for (const { id } of stories)
      await expect.poll(async () => artifactOf(await sam.get(id), "story")).toBe("once upon ");
    const second = await warden(["serve", "--config", site.configFile]);
    expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining("Another server is using") });

    await before.stop("SIGKILL");
    site.cue("a", "b", "c", "d");
    sam = await (await site.spawn()).as("sam");
    const resent = await sam.request({ message: sent });
    expect([resent.id, stateOf(resent)]).toEqual([again.id, "COMPLETED"]);
    expect(artifactOf(resent, "pids").first).toBe(before.child.pid);
    expect(site.effects("a")).toEqual(["first", "middle", "middle", "last"]);
    expect(new Set(site.effects("a-keys")).size).toBe(1);
    const failed = await waitUntilSettled(sam, once);
    expect([stateOf(failed), statusText(failed)]).toEqual(["FAILED", expect.stringContaining('"middle" was cut off')]);
    expect(site.effects("b")).toEqual(["first", "middle"]);
    for (const story of stories)
      expect(artifactOf(await waitUntilSettled(sam, story), "story")).toBe("once upon a time");
    expect(await sam.get(parked.id)).toEqual(parked);
    await expect.poll(() => receiver.at("/killed").at(-1)?.body.statusUpdate?.status).toEqual(resent.status);
    expect((await warden(["audit", "verify", "--config", site.configFile])).code).toBe(0);
  });

  test.for(["poison", "poison-targets"])("%s is given up, and the task beside it is not", async (skill, { expect }) => {
    const site = durableSite(world, { limits: { attempts: 3 } });
    const first = await site.spawn();
    let sam = await first.as("sam");
    const [innocent, poison] = [await sam.start("repeatable", "a"), await sam.start(skill, "p")];
    await expect.poll(() => site.effects("a")).toEqual(["first", "middle"]);
    site.cue("p");
    await (skill === "poison" ? first.exited : first.stop());
    for (let deaths = 1; deaths < 3; deaths++) expect(await (await site.spawn()).exited).toBe("SIGKILL");
    site.cue("a");
    sam = await (await site.spawn()).as("sam");
    expect(statusText(await waitUntilSettled(sam, poison))).toContain("given up after 3 attempts");
    expect(stateOf(await waitUntilSettled(sam, innocent))).toBe("COMPLETED");
  });

  test("SIGTERM lets a running step finish, ends streams, and hands over the rest", async ({ expect }) => {
    const site = durableSite(world, { limits: { drainSeconds: 3 } });
    const before = await site.spawn();
    let sam = await before.as("sam");
    const https = tlsFetch({ ca: world.pki.ca });
    const probe = async (path: string) => (await https.fetch(before.https + path)).status;
    const tasks = [
      await sam.start("once", "quick"),
      await sam.start("repeatable", "slow"),
      await sam.start("once", "stuck"),
    ];
    const stream = sam.subscribe(tasks[1].id);
    await stream.next();
    const waiting = Promise.allSettled([collect(stream), sam.send("repeatable", "blocked")]);
    const keys = ["quick", "slow", "stuck", "blocked"];
    await expect.poll(() => keys.map((key) => site.effects(key).length)).toEqual([2, 2, 2, 2]);
    expect(await probe("/readyz")).toBe(200);

    const exited = before.stop("SIGTERM");
    await expect.poll(() => probe("/readyz")).toBe(503);
    site.cue("quick");
    expect(await probe("/healthz")).toBe(200);
    await expect(sam.send("echo")).rejects.toMatchObject({ reason: "UNAVAILABLE" });
    expect(await waiting).toMatchObject(Array(2).fill({ reason: { reason: "UNAVAILABLE" } }));
    expect(await exited).toBe(0);
    await https.close();
    expect(site.effects("quick")).toEqual(["first", "middle"]);

    site.cue("slow", "stuck");
    sam = await (await site.spawn()).as("sam");
    const ended = await Promise.all(tasks.map((task) => waitUntilSettled(sam, task)));
    expect(ended.map(stateOf)).toEqual(["COMPLETED", "COMPLETED", "FAILED"]);
    expect(site.effects("quick")).toEqual(["first", "middle", "last"]);
    expect(site.effects("slow")).toEqual(["first", "middle", "aborted", "middle", "last"]);
  });

  test.skipIf(process.platform !== "linux")(
    "a full disk refuses work, and loses and corrupts nothing",
    async ({ expect }) => {
      const site = durableSite(world);
      const server = await site.spawn();
      const sam = await server.as("sam");
      const limitFiles = (bytes: string) => execFileSync("prlimit", [`--pid=${server.child.pid}`, `--fsize=${bytes}:`]);
      const running = await sam.start("once", "a");
      await expect.poll(() => site.effects("a")).toEqual(["first", "middle"]);
      limitFiles("1000000");
      const accepted: any[] = [];
      const fill = async (bytes: number) => {
        for (let n = 0; n < 200; n++) accepted.push(await sam.start("echo", "private ".repeat(bytes / 8)));
      };
      for (const bytes of [80_000, 8])
        await expect(fill(bytes)).rejects.toMatchObject({ reason: "UNAVAILABLE", retryMs: 1000 });
      limitFiles("4096");
      site.cue("a");
      await expect(sam.send("echo")).rejects.toMatchObject({ reason: "UNAVAILABLE" });
      expect(stateOf(await sam.get(running.id))).toBe("WORKING");

      limitFiles("unlimited");
      for (const task of [running, ...accepted]) expect(stateOf(await waitUntilSettled(sam, task))).toBe("COMPLETED");
      expect(site.effects("a")).toEqual(["first", "middle", "last"]);
      expect((await sam.list({ pageSize: 1 })).totalSize).toBe(accepted.length + 1);
      expect(JSON.stringify(server.logs)).not.toContain("private");
      await server.stop();
      const db = new Database(join(site.path, "data/warden.db"));
      expect(db.pragma("integrity_check", { simple: true })).toBe("ok");
      db.close();
      expect((await warden(["audit", "verify", "--config", site.configFile])).code).toBe(0);
    },
  );

  test("a backup taken while it runs restores, with its keys and not without", async ({ expect }) => {
    const [site, restored] = [durableSite(world), durableSite(world, { store: "sqlite:backup.db" })];
    let sam = await (await site.serve(undefined)).as("sam");
    const parked = await sam.answer(await sam.send("talk"), "hello");
    const db = new Database(join(site.path, "data/warden.db"), { readonly: true });
    db.prepare("vacuum into ?").run(join(restored.path, "backup.db"));
    db.close();
    await expect(restored.serve(undefined)).rejects.toThrow(/does not hold this store's keys/);
    cpSync(join(site.path, "data/keys"), join(restored.path, "data/keys"), { recursive: true });
    sam = await (await restored.serve(undefined)).as("sam");
    expect(artifactOf(await sam.answer(parked, "again"), "said")).toBe("hello again");
    expect((await warden(["audit", "verify", "--config", restored.configFile])).code).toBe(0);
  });
});
