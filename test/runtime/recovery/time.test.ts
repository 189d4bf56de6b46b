/** What time, and a new release of the agent, do to tasks. */
import { sql } from "kysely";
import { describe, test } from "vitest";
import { z } from "zod";
import { readConfig } from "../../../src/server/config.js";
import { openAudit } from "../../../src/server/open-audit.js";
import { openReadOnly } from "../../../src/store/location.js";
import { artifactOf, message, stateOf, statusText } from "../../support/caller.js";
import { expireTimer, fireTimers, moveDate } from "../../support/clock.js";
import { waitUntilSettled } from "../../support/durable.js";
import { newStore, storeKinds, usePostgres } from "../../support/postgres.js";
import { startReceiver } from "../../support/receiver.js";
import { createWorld } from "../../support/site.js";
import { agentOf, latches, skill } from "../../support/skills.js";

const postgres = await usePostgres();
const receiver = await startReceiver();
const world = await createWorld();
const forever = () => new Promise<never>(() => {});
const echo = skill("echo", (text, task) => task.artifact("echo", text));
const ask = skill("ask", (_text, task) => task.ask("what", { prompt: "What?" }));

describe.each(storeKinds)("on %s", { timeout: 120_000 }, (kind) => {
  const siteWith = async (config = {}) => world.site({ config: { store: await newStore(kind, postgres), ...config } });

  test("a deadline fails the task, aborts its signal, and marks what was half written", async ({ expect }) => {
    const held = latches();
    let signal: AbortSignal | undefined;
    async function* half() {
      yield "half";
      held.open("half");
      await forever();
    }
    const run = (_text, task) => {
      signal = task.signal;
      return task.artifact("text", half());
    };
    const site = await siteWith({ limits: { runSeconds: 800 } });
    const sam = await (
      await site.serve(agentOf(skill("own", run, { deadlineSeconds: 700 }), skill("usual", forever)))
    ).as("sam");
    const own = sam.send("own");
    await held.wait("half");
    await expireTimer(700_000);
    const task = await own;
    expect([stateOf(task), statusText(task)]).toEqual(["FAILED", expect.stringContaining("deadline of 700 s")]);
    expect(task.artifacts).toMatchObject([{ metadata: { partial: true }, parts: [{ text: "half" }] }]);
    expect(signal?.aborted).toBe(true);
    const usual = sam.send("usual");
    await expireTimer(800_000);
    expect(statusText(await usual)).toContain("deadline of 800 s");
  });

  test("parked tasks expire, whatever they wait for", async ({ expect }) => {
    const site = await siteWith({ limits: { parkedSeconds: 600, approvalSeconds: 300 } });
    const server = await site.serve(agentOf(ask, skill("stepped-up", forever), skill("signed-off", forever)));
    const sam = await server.as("sam");
    const tasks = await Promise.all(["ask", "stepped-up", "signed-off"].map((id) => sam.send(id)));
    moveDate(601_000);
    await expect
      .poll(() =>
        Promise.all(tasks.map(({ id }) => sam.get(id).then((task) => `${stateOf(task)}: ${statusText(task)}`))),
      )
      .toEqual([
        "FAILED: The task expired while it waited for input",
        "REJECTED: The task expired while it waited for permission",
        "REJECTED: No counsel decided the approval request in time",
      ]);
    expect(await (await server.as("cora", { groups: ["counsel"] })).approvals()).toEqual([]);
    expect((await sam.list({ status: "TASK_STATE_AUTH_REQUIRED" })).totalSize).toBe(0);
  });

  test("under changed code a task goes on if its record fits, and fails clearly if not", async ({ expect }) => {
    const done: string[] = [];
    const input = z.object({ n: z.number() });
    const old = async (_input, task) => {
      await task.step("pay", () => done.push(task.id));
      await forever();
    };
    const ids = ["removed", "renamed", "retyped", "extended", "flaky"];
    const site = await siteWith({ limits: { drainSeconds: 0.1 } });
    const before = await site.serve(agentOf(ask, ...ids.map((id) => skill(id, old, { input }))));
    let sam = await before.as("sam");
    const tasks = await Promise.all(ids.map((id) => sam.start(id, { n: 1 })));
    const parked = await sam.send("ask");
    await expect.poll(() => done.length).toBe(ids.length);
    await before.close();

    const extended = async (_input, task) => {
      await task.step("pay", () => done.push("again"));
      await task.artifact("receipt", await task.step("receipt", () => "paid"));
    };
    let lookups = 0;
    const targets = async () => (++lookups === 1 ? Promise.reject(new Error("not up yet")) : []);
    const after = await site.serve(
      agentOf(
        skill("renamed", (_input, task) => task.step("charge", () => done.push("again")), { input }),
        skill("retyped", old, { input: z.object({ n: z.string() }) }),
        skill("extended", extended, { input }),
        skill("flaky", extended, { input, targets }),
      ),
    );
    sam = await after.as("sam");
    const ended = await Promise.all(tasks.map((task) => waitUntilSettled(sam, task)));
    expect(ended.map(stateOf)).toEqual(["FAILED", "FAILED", "FAILED", "COMPLETED", "COMPLETED"]);
    expect(ended.slice(0, 3).map(statusText)).toEqual([
      expect.stringContaining('"removed" has been removed'),
      expect.stringContaining('record of the step "pay"'),
      expect.stringContaining("no longer takes this task's input"),
    ]);
    expect(artifactOf(ended[3], "receipt")).toBe("paid");
    expect(statusText(await sam.answer(parked))).toContain('"ask" has been removed');
    expect(done).not.toContain("again");
  });

  test("retention deletes ended tasks with all that hangs off them, but no audit record", async ({ expect }) => {
    const held = latches();
    const site = await siteWith({
      retention: { days: 600 / 86_400 },
      push: { allow: [receiver.origin] },
      limits: { webhookSeconds: 120 },
    });
    const others = [
      skill("chat", undefined, { reply: () => "hi" }),
      skill("slow", () => held.wait("slow")),
      skill("stepped-up", () => {}),
    ];
    const server = await site.serve(agentOf(echo, ask, ...others));
    const [sam, stronger] = await Promise.all([server.as("sam"), server.as("sam", { acr: "mfa" })]);
    const hooked = (sent, path) =>
      sam.request({ message: sent, configuration: { taskPushNotificationConfig: { url: receiver.origin + path } } });
    receiver.answers.set(`/${kind}-late`, () => held.wait("hook").then(() => 200));
    const sent = message("echo");
    const [parked, running] = [await sam.send("ask"), await sam.start("slow")];
    const undelivered = await hooked(message("echo"), `/${kind}-late`);
    const ended = await hooked(sent, `/${kind}-prompt`);
    await sam.answer(await sam.send("ask"), "this");
    expect(stateOf(await stronger.answer(await sam.send("stepped-up")))).toBe("COMPLETED");
    await Promise.all([sam.send("chat"), ...Array.from({ length: 120 }, () => sam.send("echo"))]);

    const listed = async () => {
      // Retention runs once a minute.
      fireTimers(60_000);
      const { tasks, totalSize } = await sam.list();
      return [totalSize, ...tasks.map(({ id }) => id).sort()];
    };
    moveDate(601_000);
    await expect.poll(listed).toEqual([3, parked.id, running.id, undelivered.id]);
    await expect(sam.get(ended.id)).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    expect((await sam.request({ message: sent })).id).not.toBe(ended.id);
    held.open("hook");
    held.open("slow");
    await sam.cancel(parked.id);
    await waitUntilSettled(sam, running);
    moveDate(601_000);
    await expect.poll(listed).toEqual([0]);
    expect(receiver.story(`/${kind}-late`).at(-1)).toBe("COMPLETED");

    const config = readConfig(site.configFile);
    const [db, audit] = [await openReadOnly(config.store), await openAudit(config)];
    for (const table of ["tasks", "events", "messages", "webhooks"])
      expect((await sql`select * from ${sql.table(table)}`.execute(db)).rows, table).toEqual([]);
    expect((await audit.verify()).problems).toEqual([]);
    expect(await site.audit({ taskId: ended.id })).toMatchObject([{ kind: "invoke" }, { kind: "read" }]);
    await Promise.all([db.destroy(), audit.close()]);
  });
});
