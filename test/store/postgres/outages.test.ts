/** Whatever the database or the network to it does, no log gets a hole and no healthy replica loses its tasks. */
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { artifactOf, stateOf, statusText } from "../../support/caller.js";
import { warden } from "../../support/command.js";
import { waitUntilSettled } from "../../support/durable.js";
import { hasPostgres, query, usePostgres } from "../../support/postgres.js";
import { createWorld } from "../../support/site.js";
import { range, statusOf, textOf, troubledSite } from "../../support/troubled.js";

const postgres = await usePostgres();
const world = await createWorld();

/** Each replica reaches the database through a proxy of its own. */
async function cluster(size: number, limits = {}) {
  const url = await postgres.database();
  const links = await Promise.all(range(size).map(() => postgres.behindProxy(url)));
  const site = troubledSite(world, { store: "${STORE}", limits });
  const servers = await Promise.all(links.map((link) => site.spawn({ STORE: link.url })));
  return { site, links, servers, callers: await Promise.all(servers.map((server) => server.as("sam"))) };
}

/** Waits until the standby has all that the primary has now. */
async function replicated(url: string) {
  const [{ now }] = await query(url, "select pg_current_wal_flush_lsn() as now");
  await expect.poll(() => query(url, "select 1 from pg_stat_replication where flush_lsn >= $1", [now])).toHaveLength(1);
}

const endsOf = (caller, tasks) =>
  Promise.all(tasks.map((task) => waitUntilSettled(caller, task, 60_000).then(stateOf)));

describe.skipIf(!hasPostgres)("on PostgreSQL", { timeout: 120_000 }, () => {
  test("a step that blocks the event loop for longer than the lease is slow, and nothing fails", async () => {
    const { site, servers, callers } = await cluster(2);
    const other = await servers[0].as("gus", { tenant: "globex" });
    const tasks = await site.bystanders(other, 20);
    const blocked = await callers[0].start("block", "12000");
    expect(await endsOf(callers[1], [blocked])).toEqual(["COMPLETED"]);
    site.cue("bystander");
    expect(await endsOf(other, tasks)).toEqual(Array(20).fill("COMPLETED"));
    expect([site.effects("block").length, site.effects("bystander").length]).toEqual([1, 20]);
  });

  test("a replica that is blocked past limits.blockedSeconds gives its tasks up", async () => {
    const { callers } = await cluster(2, { blockedSeconds: 1 });
    const blocked = await callers[0].start("block", "100000");
    expect(statusText(await waitUntilSettled(callers[1], blocked, 60_000))).toContain('"block" was cut off');
  });

  test("replicas that come back from an outage one after the other evict nobody", async () => {
    const { site, links, callers } = await cluster(3);
    const tasks = (await Promise.all(callers.map((caller, n) => site.bystanders(caller, 10, `key${n}`)))).flat();
    await Promise.all(links.map(({ proxy }, n) => proxy.stall(11_500 + 300 * n)));
    // Each replica has written once more, so each has had its chance to evict.
    for (const caller of callers)
      await expect.poll(() => caller.send("tokens", "300").then(stateOf, String)).toBe("COMPLETED");
    site.cue("key0", "key1", "key2");
    expect(await endsOf(callers[0], tasks)).toEqual(Array(30).fill("COMPLETED"));
  });

  test("a replica whose lease the database has lost is given time to take it again", async () => {
    const { site, links, callers } = await cluster(2, { parkedSeconds: 0.6 });
    const tasks = await site.bystanders(callers[0], 5);
    const { proxy } = links[0];
    proxy.refusing = true;
    proxy.cut();
    const { url } = links[1];
    await query(url, "delete from workers where id in (select worker from tasks)");
    // The other replica's sweep ends this task, so it has by then seen that the row is missing.
    const expiring = await callers[1].send("ask", "never");
    await expect.poll(() => callers[1].get(expiring.id).then(stateOf)).toBe("FAILED");
    proxy.refusing = false;
    site.cue("bystander");
    expect(await endsOf(callers[1], tasks)).toEqual(Array(5).fill("COMPLETED"));
  });

  test("connections that go silent for good are replaced, and the server is not ready meanwhile", async () => {
    const { site, links, servers, callers } = await cluster(1);
    const tasks = await site.bystanders(callers[0], 3);
    links[0].proxy.forget();
    const call = callers[0].send("echo");
    await expect.poll(() => statusOf(world, servers[0], "/readyz")).toBe(503);
    expect(stateOf(await call)).toBe("COMPLETED");
    await expect.poll(() => statusOf(world, servers[0], "/readyz")).toBe(200);
    site.cue("bystander");
    expect(await endsOf(callers[0], tasks)).toEqual(Array(3).fill("COMPLETED"));
  });

  test("after a failover to a standby that is behind, each task is whole, failed with the cause, or gone", async () => {
    const { site, links, callers } = await cluster(2);
    const failOver = await postgres.standby();
    const streaming = await Promise.all(range(10).map((n) => callers[n % 2].start("tokens", "400")));
    const { url } = links[0];
    await replicated(url);
    const promoted = failOver(1000);
    await sleep(100);
    const unknown = await Promise.all(callers.map((caller) => caller.start("tokens", "400")));
    await promoted;

    const [sam] = callers;
    await expect.poll(() => sam.list().then(({ totalSize }) => totalSize, String)).toBe(streaming.length);
    for (const task of streaming)
      expect(artifactOf(await waitUntilSettled(sam, task, 60_000), "text")).toBe(textOf(400));
    for (const { id } of unknown) await expect(sam.get(id)).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    for (const caller of callers) expect(stateOf(await caller.send("echo"))).toBe("COMPLETED");
    const holes = "select id from tasks where seq != (select sum(e.seq - e.follows) from events e where task_id = id)";
    expect(await query(url, holes)).toEqual([]);
    expect(await query(url, "select task_id from events where task_id not in (select id from tasks)")).toEqual([]);
    expect(await warden(["audit", "verify", "--config", site.configFile], { env: { STORE: url } })).toMatchObject({
      code: 0,
    });
  });

  test("a step that is not repeatable does not run again because a failover lost its start", async () => {
    const { site, links, callers } = await cluster(1);
    const [sam] = callers;
    const failOver = await postgres.standby();
    const task = await sam.start("late", "pay");
    await replicated(links[0].url);
    const promoted = failOver(2000);
    site.cue("pay-start");
    await expect.poll(() => site.effects("pay")).toHaveLength(1);
    await promoted;
    site.cue("pay");
    expect(statusText(await waitUntilSettled(sam, task, 60_000))).toContain('lost its record of the step "work"');
    const retried = await warden(["tasks", "retry", task.id, "--config", site.configFile], {
      env: { STORE: links[0].url },
    });
    expect(retried).toMatchObject({ code: 1, stderr: expect.stringContaining("not known which steps ran") });
    expect(site.effects("pay")).toHaveLength(1);
  });

  test("nor can another replica run it again, after a failover has set a finished task back to its question", async () => {
    const { site, links, callers } = await cluster(2);
    const failOver = await postgres.standby();
    const task = await callers[0].send("ask", "pay");
    await replicated(links[0].url);
    site.cue("pay");
    const promoted = failOver(2000);
    expect(stateOf(await callers[0].answer(task))).toBe("COMPLETED");
    await promoted;
    await expect.poll(() => callers[1].get(task.id).then(statusText, String)).toContain("lost its record of the step");
  });

  test("a skill that reads its context waits through an outage", async () => {
    const { site, links, callers } = await cluster(1);
    const { proxy } = links[0];
    const task = await callers[0].start("recall", "outage");
    proxy.refusing = true;
    proxy.cut();
    site.cue("outage");
    await sleep(1000);
    proxy.refusing = false;
    expect(await endsOf(callers[0], [task])).toEqual(["COMPLETED"]);
  });
});
