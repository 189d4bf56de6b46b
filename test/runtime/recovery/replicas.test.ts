/** Several processes of the built command on one PostgreSQL. */
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { artifactOf, collect, message, stateOf, statusText } from "../../support/caller.js";
import { warden } from "../../support/command.js";
import { durableSite, waitUntilSettled } from "../../support/durable.js";
import { hasPostgres, password, usePostgres } from "../../support/postgres.js";
import { startReceiver, webhooksOf, wordFor } from "../../support/receiver.js";
import { createWorld } from "../../support/site.js";

const postgres = await usePostgres();
const receiver = await startReceiver();
const world = await createWorld();
const push = { allow: [receiver.origin] };

async function cluster(size: number) {
  const store = await postgres.database();
  const site = durableSite(world, { store, push, limits: { drainSeconds: 0.2 } });
  const servers = await Promise.all(Array.from({ length: size }, () => site.spawn()));
  return { store, site, servers, callers: await Promise.all(servers.map((server) => server.as("sam"))) };
}

describe.skipIf(!hasPostgres)("replicas", { timeout: 180_000 }, async () => {
  if (!hasPostgres) return test.skip("need PostgreSQL");
  const { store, site, servers, callers } = await cluster(2);
  const [a, b] = callers;

  test("turns go to any replica, and a stream on one hears the others", async () => {
    const task = await a.send("talk");
    await webhooksOf(b).create({ taskId: task.id, url: `${receiver.origin}/turns` });
    await b.answer(task, "good");
    const stream = b.subscribe(task.id);
    await stream.next();
    expect(artifactOf(await a.answer(task, "morning"), "said")).toBe("good morning");
    expect((await collect(stream)).map(wordFor)).toEqual(["WORKING", "good morning", "COMPLETED"]);
    expect(await b.get(task.id)).toEqual(await a.get(task.id));
    await expect
      .poll(() => receiver.story("/turns"))
      .toEqual(["WORKING", "INPUT_REQUIRED", "WORKING", "good morning", "COMPLETED"]);
  });

  test("one message sent to both at once runs once", async () => {
    const keys = Array.from({ length: 20 }, (_, n) => `both${n}`);
    site.cue(...keys);
    const twice = (sent) => Promise.all(callers.map((caller) => caller.request({ message: sent })));
    for (const [one, other] of await Promise.all(keys.map((key) => twice(message("once", key)))))
      expect(one).toEqual(other);
    expect(keys.map(site.effects)).toEqual(Array(20).fill(["first", "middle", "last"]));
  });

  test("an approval given on both at once runs the task once", async () => {
    const task = await a.send("signed-off", "deal");
    const approvers = await Promise.all(servers.map((server) => server.as("cora", { groups: ["counsel"] })));
    const [{ id }] = await approvers[1].approvals();
    await Promise.allSettled(approvers.map((approver) => approver.approve(id)));
    expect(stateOf(await waitUntilSettled(a, task))).toBe("COMPLETED");
    expect(site.effects("deal")).toEqual(["signed"]);
  });

  test("a cancel reaches a run on another replica, even one that never stops writing", async () => {
    const [quiet, busy] = [await a.start("once", "canceled"), await a.start("chatter")];
    await expect.poll(async () => (await b.get(busy.id)).artifacts?.length).toBe(1);
    await expect.poll(() => site.effects("canceled")).toEqual(["first", "middle"]);
    expect(stateOf(await b.cancel(quiet.id))).toBe("CANCELED");
    const canceled = await b.cancel(busy.id);
    expect(canceled).toMatchObject({
      status: { state: "TASK_STATE_CANCELED" },
      artifacts: [{ metadata: { partial: true } }],
    });
    await expect.poll(() => site.effects("canceled")).toEqual(["first", "middle", "aborted"]);
    expect(await a.get(busy.id)).toEqual(canceled);
  });

  test("a webhook registered while its task ends elsewhere hears of the end", async () => {
    const paths = Array.from({ length: 30 }, (_, n) => `/race${n}`);
    const race = async (path: string) => {
      const { id } = await a.send("talk");
      await Promise.all([a.cancel(id), webhooksOf(b).create({ taskId: id, url: receiver.origin + path })]);
    };
    await Promise.all(paths.map(race));
    await expect.poll(() => paths.map(receiver.story)).toEqual(Array(30).fill(["CANCELED"]));
  });

  test("a webhook's failure is recorded, so that both replicas wait before the next attempt", async () => {
    receiver.answers.set("/shaky", () => (receiver.at("/shaky").length === 1 ? 503 : 200));
    const { id } = await a.send("talk");
    await a.cancel(id);
    await webhooksOf(b).create({ taskId: id, url: `${receiver.origin}/shaky` });
    await expect.poll(() => receiver.story("/shaky")).toEqual(["CANCELED", "CANCELED"]);
    const [first, second] = receiver.at("/shaky");
    expect(second.at - first.at).toBeGreaterThan(800);
  });

  test("a dump taken while they run restores", async () => {
    const parked = await a.answer(await a.send("talk"), "hello");
    const copy = await postgres.database();
    await postgres.run("pg_dump", "--format=custom", "--file=warden.dump", store);
    await postgres.run("pg_restore", "--no-owner", `--dbname=${copy}`, "warden.dump");
    const restored = durableSite(world, { store: copy, keys: join(site.path, "data/keys") });
    const server = await restored.serve(undefined);
    expect(artifactOf(await (await server.as("sam")).answer(parked, "again"), "said")).toBe("hello again");
    expect((await warden(["audit", "verify", "--config", restored.configFile])).code).toBe(0);
    await server.close();
  });

  test("a database crash gives UNAVAILABLE for a while, and loses nothing", async () => {
    const task = await a.start("once", "outage");
    const stream = b.subscribe(task.id);
    await stream.next();
    await expect.poll(() => site.effects("outage")).toEqual(["first", "middle"]);
    await postgres.crash();
    site.cue("outage");
    await expect(a.send("echo")).rejects.toMatchObject({ reason: "UNAVAILABLE" });
    await expect(b.get(task.id)).rejects.toMatchObject({ reason: "UNAVAILABLE" });
    await postgres.start();
    expect(wordFor((await collect(stream)).at(-1))).toBe("COMPLETED");
    expect(site.effects("outage")).toEqual(["first", "middle", "last"]);
    expect(JSON.stringify(servers.map(({ logs }) => logs))).not.toContain(password);
  });

  test("the work of a dead, a frozen and a stopped replica moves, and the frozen one cannot write when it wakes", async () => {
    const [dead, frozen] = servers;
    const [stopped, survivor] = await Promise.all([site.spawn(), site.spawn()]);
    const sam = await survivor.as("sam");
    const tasks = [
      await a.start("repeatable", "dead"),
      await b.start("repeatable", "frozen"),
      await b.start("once", "unknown"),
    ];
    const handedOver = await (await stopped.as("sam")).start("repeatable", "stopped");
    const keys = ["dead", "frozen", "unknown", "stopped"];
    await expect.poll(() => keys.map((key) => site.effects(key).length)).toEqual([2, 2, 2, 2]);
    receiver.answers.set("/held", () => new Promise(() => {}));
    await a.request({
      message: message("echo", "hi"),
      configuration: { taskPushNotificationConfig: { url: `${receiver.origin}/held` } },
    });
    await expect.poll(() => receiver.story("/held")).toEqual(["WORKING"]);

    frozen.child.kill("SIGSTOP");
    await dead.stop("SIGKILL");
    const moved = Promise.all(tasks.map((task) => waitUntilSettled(sam, task, 15_000)));
    receiver.answers.delete("/held");
    await stopped.stop("SIGTERM");
    site.cue(...keys);
    expect(artifactOf(await waitUntilSettled(sam, handedOver), "pids")).toEqual({
      first: stopped.child.pid,
      last: survivor.child.pid,
    });
    const ended = await moved;
    expect(ended.map(stateOf)).toEqual(["COMPLETED", "COMPLETED", "FAILED"]);
    expect(statusText(ended[2])).toContain('"middle" was cut off');
    await expect.poll(() => receiver.story("/held")).toEqual(["WORKING", "WORKING", "hi", "COMPLETED"]);

    frozen.child.kill("SIGCONT");
    await expect.poll(() => frozen.logs.some(({ msg }) => msg.includes("lease ran out"))).toBe(true);
    expect(site.effects("unknown")).not.toContain("last");
    expect(site.effects("frozen").filter((effect) => effect === "last")).toHaveLength(1);
    expect(await Promise.all(tasks.map(({ id }) => b.get(id)))).toEqual(ended);
    expect(stateOf(await b.send("echo"))).toBe("COMPLETED");
    expect((await warden(["audit", "verify", "--config", site.configFile])).code).toBe(0);
  });
});
