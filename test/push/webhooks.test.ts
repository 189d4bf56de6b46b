import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { isAllowed, pushSchema } from "../../src/push/origins.js";
import { bindings, type Caller, message, stateOf } from "../support/caller.js";
import { advance, expireTimer, freeze, moveDate } from "../support/clock.js";
import { startReceiver, webhooksOf } from "../support/receiver.js";
import { createWorld, policy } from "../support/site.js";
import { agentOf, doc, latches, readsDoc, skill } from "../support/skills.js";

const held = latches();
const agent = agentOf(
  skill("echo", (text, task) => task.artifact("echo", text)),
  skill("chat", undefined, { reply: (text) => `you said ${text}` }),
  skill("ask", async (_text, task) => task.artifact("answer", await task.ask("what", { prompt: "What?" }))),
  skill("many", (_text, task) =>
    task.artifact(
      "numbers",
      (async function* () {
        for (let n = 0; n < 40; n++) yield await sleep(n % 2, `${n}`);
      })(),
    ),
  ),
  skill(
    "read",
    async ({ name }, task) => {
      await held.wait(name);
      await task.artifact("open", "open words");
      if (name.startsWith("hr")) await task.authorize(doc("hr/pay"));
      await task.artifact("closed", "closed words");
    },
    readsDoc,
  ),
);

const receiver = await startReceiver();
const unlisted = await startReceiver();
const hung = await startReceiver();
const world = await createWorld();
const push = { allow: [receiver.origin] };
const site = world.site({ config: { push, limits: { webhooksPerTask: 3, webhookSeconds: 120 } } });
const server = await site.serve(agent);

function hook(rest = {}) {
  const path = `/${randomUUID()}`;
  return { path, config: { url: receiver.origin + path, ...rest }, story: () => receiver.story(path) };
}

const sendWith = (caller: Caller, sent, config, rest = {}) =>
  caller.request({ message: sent, configuration: { taskPushNotificationConfig: config, ...rest } });

const failureLogged = ({ logs }, task, failure: string) =>
  vi.waitUntil(() => logs.some((line) => line.taskId === task.id && line.failure === failure), { timeout: 25_000 });

describe.each(bindings)("on %s", (binding) => {
  const as = (user = randomUUID(), rest = {}) => server.as(user, { binding, ...rest });

  test("an inline config gets every event in order, with its credentials", async () => {
    const { path, config, story } = hook({
      token: "t0ken",
      authentication: { scheme: "Bearer", credentials: "s3cret" },
    });
    const task = await sendWith(await as(), message("echo", "hi"), config);
    await expect.poll(story).toEqual(["WORKING", "hi", "COMPLETED"]);
    const [first, , last] = receiver.at(path);
    expect(last.headers).toMatchObject({
      authorization: "Bearer s3cret",
      "x-a2a-notification-token": "t0ken",
      "content-type": "application/a2a+json",
    });
    expect(last.body).toEqual({ statusUpdate: { taskId: task.id, contextId: task.contextId, status: task.status } });
    expect(Number(last.headers["warden-sequence"])).toBeGreaterThan(Number(first.headers["warden-sequence"]));
  });

  test("configs are created, read, listed and deleted, and their secrets never come back", async () => {
    const sam = await as();
    const webhooks = webhooksOf(sam);
    const { id: taskId } = await sam.send("ask");
    const secrets = { token: "t0ken", authentication: { scheme: "Basic", credentials: "s3cret" } };
    const [kept, dropped] = [hook(secrets), hook({ id: "mine" })];
    const made = await webhooks.create({ taskId, ...kept.config });
    expect(made).toEqual({ id: expect.any(String), taskId, url: kept.config.url, authentication: { scheme: "Basic" } });
    expect(await webhooks.get(taskId, made.id)).toEqual(made);
    await webhooks.create({ taskId, ...dropped.config });
    const first = await webhooks.list(taskId, { pageSize: 1 });
    // The official REST transport sends no page size or token.
    const second =
      binding === "HTTP+JSON"
        ? { configs: [], nextPageToken: first.nextPageToken }
        : await webhooks.list(taskId, { pageSize: 1, pageToken: first.nextPageToken });
    expect([...first.configs, ...second.configs].map(({ id }) => id)).toEqual([made.id, "mine"]);
    expect(second.nextPageToken).toBe("");
    expect(JSON.stringify(first)).not.toMatch(/t0ken|s3cret/);

    await webhooks.delete(taskId, "mine");
    await webhooks.delete(taskId, "mine");
    await expect(webhooks.get(taskId, "mine")).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
    await sam.answer({ id: taskId }, "this");
    await expect.poll(kept.story).toEqual(["WORKING", "this", "COMPLETED"]);
    expect(dropped.story()).toEqual([]);
  });

  test("someone else's task has no webhooks to reach, and a reader reaches only their own", async () => {
    const sam = await as();
    const { config } = hook({ id: "a" });
    const { id: taskId } = await sendWith(sam, message("ask"), config);
    const stranger = webhooksOf(await as());
    for (const id of [taskId, randomUUID()]) {
      const calls = [
        stranger.create({ ...config, taskId: id }),
        stranger.get(id, "a"),
        stranger.list(id),
        stranger.delete(id, "a"),
      ];
      for (const result of await Promise.allSettled(calls))
        expect(result).toMatchObject({ reason: { reason: "TASK_NOT_FOUND" } });
    }
    const operator = webhooksOf(await as("olga", { groups: ["operators"] }));
    expect((await operator.list(taskId)).configs).toEqual([]);
    await operator.delete(taskId, "a");
    expect((await webhooksOf(sam).get(taskId, "a")).url).toBe(config.url);
  });

  test.each([
    ["url", { url: `${unlisted.origin}/` }],
    ["url", { url: `${receiver.origin}@${unlisted.origin.slice(7)}/` }],
    ["url", { url: `${receiver.origin}\\@${unlisted.origin.slice(7)}/` }],
    ["url", { url: receiver.origin.replace("//", "//me:s3cret@") }],
    ["url", { url: "" }],
    ["token", { token: "s3cret\r\nx-admin: yes" }],
    ["authentication.scheme", { authentication: { scheme: "Bearer\nx", credentials: "s3cret" } }],
    ["authentication.credentials", { authentication: { scheme: "Bearer", credentials: "s3cret\n" } }],
    ["authentication.credentials", { authentication: { scheme: "Bearer", credentials: "s3cret".repeat(2000) } }],
  ])("a bad %s is refused by name, and no task is made (%#)", async (field, bad) => {
    const sam = await as();
    const error = await sendWith(sam, message("echo"), hook(bad).config).catch((thrown) => thrown);
    expect(error).toMatchObject({
      reason: "INVALID_ARGUMENT",
      fields: [`configuration.taskPushNotificationConfig.${field}`],
    });
    expect(error.message).not.toContain("s3cret");
    expect((await sam.list()).totalSize).toBe(0);
  });
});

describe("registration", () => {
  test("on a finished task tells of its end", async () => {
    const sam = await server.as("sam");
    const { config, story } = hook();
    await webhooksOf(sam).create({ taskId: (await sam.send("echo")).id, ...config });
    await expect.poll(story).toEqual(["COMPLETED"]);
  });

  test("repeated with a resent message or a follow-up is one webhook, and a resend can add one", async () => {
    const sam = await server.as("sam");
    const [one, late, sent] = [hook(), hook(), message("ask")];
    const [task] = await Promise.all([sendWith(sam, sent, one.config), sendWith(sam, sent, one.config)]);
    await sendWith(sam, sent, late.config);
    await sendWith(sam, message(undefined, "this", { taskId: task.id }), one.config);
    await expect.poll(one.story).toEqual(["WORKING", "INPUT_REQUIRED", "WORKING", "this", "COMPLETED"]);
    await expect.poll(late.story).toEqual(["WORKING", "this", "COMPLETED"]);
    expect((await webhooksOf(sam).list(task.id)).configs).toHaveLength(2);
  });

  test("stops at the limit, even in a burst", async () => {
    const sam = await server.as("sam");
    const { id: taskId } = await sam.send("ask");
    const burst = Array.from({ length: 8 }, () => webhooksOf(sam).create({ taskId, ...hook().config }));
    const reasons = await Promise.all(
      burst.map((each) =>
        each.then(
          () => "made",
          ({ reason }) => reason,
        ),
      ),
    );
    expect(reasons.sort()).toEqual([...Array(5).fill("RESOURCE_EXHAUSTED"), "made", "made", "made"]);
    await expect(sendWith(sam, message(undefined, "x", { taskId }), hook().config)).rejects.toMatchObject({
      metadata: { limit: "webhooksPerTask" },
    });
  });

  test("is refused where push is off, as the card says", async () => {
    const sam = await (await world.site().serve(agent)).as("sam");
    const refusal = { reason: "PUSH_NOTIFICATION_NOT_SUPPORTED" };
    await expect(sendWith(sam, message("echo"), hook().config)).rejects.toMatchObject(refusal);
    await expect(webhooksOf(sam).list(randomUUID())).rejects.toMatchObject(refusal);
    expect((await sam.card()).capabilities.pushNotifications).toBe(false);
    expect((await (await server.as("sam")).card()).capabilities.pushNotifications).toBe(true);
  });

  test("leaves no secret in the store or the log", async () => {
    const { path, config, story } = hook({
      token: "hush-1",
      authentication: { scheme: "Bearer", credentials: "hush-2" },
    });
    receiver.answers.set(path, () => 500);
    await sendWith(await server.as("sam"), message("echo"), config);
    await expect.poll(() => server.logs.some(({ failure }) => failure === "HTTP 500")).toBe(true);
    expect(story()[0]).toBe("WORKING");
    const data = join(site.path, "data");
    const stored = readdirSync(data).filter((name) => /\.db(-wal)?$/.test(name));
    const everything = stored.map((name) => readFileSync(join(data, name), "latin1")) + JSON.stringify(server.logs);
    expect(everything).toContain("user:corp/sam");
    for (const secret of ["hush-", path]) expect(everything.includes(secret)).toBe(false);
  });
});

describe.concurrent("delivery", { timeout: 90_000 }, () => {
  test("of a reply is the message", async ({ expect }) => {
    const { config, story } = hook();
    await sendWith(await server.as("sam"), message("chat", "hi"), config);
    await expect.poll(story).toEqual(["you said hi"]);
  });

  test("of a long stream is exact", async ({ expect }) => {
    const { config, story } = hook();
    await sendWith(await server.as("sam"), message("many"), config);
    await expect.poll(story).toEqual(["WORKING", ...Array.from({ length: 40 }, (_, n) => `${n}`), "", "COMPLETED"]);
  });

  test("is retried in order after about a second, and follows no redirect", { concurrent: false }, async ({
    expect,
  }) => {
    const sam = await server.as("sam");
    const { path, config, story } = hook();
    const statuses = [200, 503, 200, 307];
    receiver.answers.set(path, () => statuses.shift() ?? 200);
    freeze();
    const task = await sendWith(sam, message("echo", "hi"), config);
    for (const [failure, soFar] of [
      ["HTTP 503", ["WORKING", "hi"]],
      ["HTTP 307", ["WORKING", "hi", "hi", "COMPLETED"]],
    ] as const) {
      await failureLogged(server, task, failure);
      advance(850);
      // A retry that was due by now would arrive before the last event of a task that starts later.
      const later = hook();
      await sendWith(sam, message("echo", "hi"), later.config);
      await expect.poll(later.story).toEqual(["WORKING", "hi", "COMPLETED"]);
      expect(story()).toEqual(soFar);
      advance(300);
    }
    await expect.poll(story).toEqual(["WORKING", "hi", "hi", "COMPLETED", "COMPLETED"]);
    const [, failed, retried] = receiver.at(path);
    expect(retried.headers["warden-sequence"]).toBe(failed.headers["warden-sequence"]);
    expect(receiver.at("/elsewhere")).toEqual([]);
  });

  test("to a receiver that hangs holds up no other, and ends when the config is deleted", {
    concurrent: false,
  }, async ({ expect }) => {
    const sam = await server.as("sam");
    const [slow, quick] = [hook({ id: "slow" }), hook()];
    receiver.answers.set(slow.path, () => held.wait(slow.path).then(() => 200));
    const tasks = await Promise.all(Array.from({ length: 80 }, () => sendWith(sam, message("echo"), slow.config)));
    await expect.poll(() => slow.story().length).toBe(64);
    await sendWith(sam, message("echo", "hi"), quick.config);
    await expect.poll(quick.story).toEqual(["WORKING", "hi", "COMPLETED"]);
    const { taskId } = receiver.at(slow.path)[0].body.statusUpdate;
    await webhooksOf(sam).delete(taskId, "slow");
    held.open(slow.path);
    await expect.poll(() => slow.story().length).toBe(3 * tasks.length - 2);
  });

  test("to a host that hangs, with a path for each webhook, holds up no other host", {
    concurrent: false,
  }, async ({ expect }) => {
    const roomy = { webhooksPerTask: 600, webhookSeconds: 120 };
    const both = world.site({ config: { push: { allow: [receiver.origin, hung.origin] }, limits: roomy } });
    const sam = await (await both.serve(agent)).as("sam");
    const task = await sam.send("echo");
    const create = (n: number) => {
      hung.answers.set(`/${n}`, () => held.wait(hung.origin).then(() => 200));
      return webhooksOf(sam).create({ taskId: task.id, url: `${hung.origin}/${n}` });
    };
    await Promise.all(Array.from({ length: 515 }, (_, n) => create(n)));
    const quick = hook();
    await sendWith(sam, message("echo", "hi"), quick.config);
    await expect.poll(quick.story).toEqual(["WORKING", "hi", "COMPLETED"]);
    held.open(hung.origin);
    await expect.poll(() => hung.deliveries.length).toBe(515);
  });

  test("is given up on record, and begins where it stopped when the config is set again", {
    concurrent: false,
  }, async ({ expect }) => {
    const impatient = world.site({ config: { push, limits: { webhookAttempts: 2 } } });
    const own = await impatient.serve(agent);
    const sam = await own.as("sam");
    const [dead, revived] = [hook({ id: "a" }), hook({ id: "a" })];
    receiver.answers.set(dead.path, () => 500);
    const task = await sendWith(sam, message("echo", "hi"), dead.config);
    await failureLogged(own, task, "HTTP 500");
    advance(1100);
    await expect
      .poll(async () => (await impatient.audit({ taskId: task.id })).at(-1))
      .toMatchObject({
        kind: "webhook",
        user: "user:corp/sam",
        reason: expect.stringMatching(/^2 attempts.*HTTP 500$/),
      });
    await webhooksOf(sam).create({ taskId: task.id, ...revived.config });
    await expect.poll(revived.story).toEqual(["WORKING", "hi", "COMPLETED"]);
    expect(dead.story()).toEqual(["WORKING", "WORKING"]);
  });

  test("is not given up for a failure of the config that it has replaced", async ({ expect }) => {
    const impatient = world.site({ config: { push, limits: { webhookAttempts: 1, webhookSeconds: 120 } } });
    const sam = await (await impatient.serve(agent)).as("sam");
    const [dying, moved] = [hook({ id: "a" }), hook({ id: "a" })];
    receiver.answers.set(dying.path, () => held.wait(dying.path).then(() => 500));
    const task = await sendWith(sam, message("echo", "hi"), dying.config);
    await expect.poll(dying.story).toEqual(["WORKING"]);
    await webhooksOf(sam).create({ taskId: task.id, ...moved.config });
    held.open(dying.path);
    await expect.poll(moved.story).toEqual(["WORKING", "hi", "COMPLETED"]);
    expect((await impatient.audit({ taskId: task.id })).map(({ kind }) => kind)).not.toContain("webhook");
  });

  test("has a time limit", async ({ expect }) => {
    const impatient = await world.site({ config: { push, limits: { webhookSeconds: 700 } } }).serve(agent);
    const { path, config } = hook();
    receiver.answers.set(path, () => new Promise(() => {}));
    await sendWith(await impatient.as("sam"), message("echo"), config);
    await expect.poll(() => receiver.at(path)).toHaveLength(1);
    await expireTimer(700_000);
    await expect.poll(() => impatient.logs.some(({ failure }) => failure === "timeout")).toBe(true);
  });

  test("goes on after a restart, unless the origin is no longer allowed", async ({ expect }) => {
    const store = `sqlite:${join(world.site().path, "warden.db")}`;
    const wide = world.site({
      config: { store, push: { allow: [receiver.origin, unlisted.origin] }, limits: { webhookSeconds: 120 } },
    });
    const before = await wide.serve(agent);
    const sam = await before.as("sam");
    const { path, config, story } = hook();
    receiver.answers.set(path, () => new Promise(() => {}));
    const task = await sendWith(sam, message("ask"), config);
    await webhooksOf(sam).create({ taskId: task.id, url: `${unlisted.origin}/late` });
    await expect.poll(story).toEqual(["WORKING"]);
    await before.close();
    receiver.answers.delete(path);
    const after = await world.site({ config: { store, push, keys: join(wide.path, "data/keys") } }).serve(agent);
    await (await after.as("sam")).cancel(task.id);
    await expect.poll(story).toEqual(["WORKING", "WORKING", "INPUT_REQUIRED", "CANCELED"]);
    await expect.poll(() => after.logs.some(({ failure }) => failure === "origin not in push.allow")).toBe(true);
    expect(unlisted.deliveries).toEqual([]);
  });

  test("stops giving content once the task holds what the registrant may not read", async ({ expect }) => {
    const [harriet, olga] = await Promise.all([
      server.as("harriet", { groups: ["hr"] }),
      server.as("olga", { groups: ["operators"] }),
    ]);
    const [own, other] = [hook(), hook()];
    const task = await sendWith(harriet, message("read", { name: "hr" }), own.config, { returnImmediately: true });
    await webhooksOf(olga).create({ taskId: task.id, ...other.config });
    held.open("hr");
    await expect.poll(own.story).toEqual(["WORKING", "open words", "closed words", "COMPLETED"]);
    await expect.poll(other.story).toEqual(["open words", "COMPLETED"]);
    expect(receiver.at(other.path)[1].body.statusUpdate.metadata).toEqual({ withheld: true });
    expect((await site.audit({ taskId: task.id })).at(-1)).toMatchObject({ user: "user:corp/olga", outcome: "deny" });
  });

  test("follows the policy of the moment", async ({ expect }) => {
    const changing = world.site({ config: { push } });
    const own = await changing.serve(agent);
    const [sam, olga] = await Promise.all([own.as("sam"), own.as("olga", { groups: ["operators"] })]);
    const [mine, theirs] = [hook(), hook()];
    const task = await sam.start("read", { name: "memo" });
    await webhooksOf(sam).create({ taskId: task.id, ...mine.config });
    await webhooksOf(olga).create({ taskId: task.id, ...theirs.config });
    changing.writePolicy(
      "data",
      `${policy.data}p, *, *, *, docs/memo, *, public, deny, -\np, *, *, *, tasks/*, *, public, deny, -\n`,
    );
    await expect.poll(async () => (await sam.get(task.id)).metadata).toEqual({ withheld: true });
    held.open("memo");
    await expect.poll(mine.story).toEqual(["COMPLETED"]);
    await expect
      .poll(async () => (await changing.audit({ caller: "corp/olga" })).map(({ kind }) => kind))
      .toContain("webhook");
    expect(theirs.story()).toEqual([]);
  });

  test("gives only the state on claims that have grown too old", { concurrent: false }, async ({ expect }) => {
    const sam = await (await world.site({ config: { push, limits: { claimsSeconds: 600 } } }).serve(agent)).as("sam");
    const { config, story } = hook();
    const task = await sam.start("read", { name: "old" });
    await webhooksOf(sam).create({ taskId: task.id, ...config });
    moveDate(601_000);
    held.open("old");
    await expect.poll(story).toEqual(["COMPLETED"]);
    expect(stateOf(await sam.get(task.id))).toBe("COMPLETED");
  });
});

describe("push.allow", () => {
  const settings = pushSchema.parse({ allow: ["HTTPS://Hooks.Acme.test:443/", "https://*.apps.acme.test"] });

  test.each([
    ["https://hooks.acme.test/a?b", true],
    ["https://a.apps.acme.test/", true],
    ["https://a.b.apps.acme.test/", true],
    ["http://hooks.acme.test/", false],
    ["https://hooks.acme.test:8443/", false],
    ["https://hooks.acme.test.other.test/", false],
    ["https://apps.acme.test/", false],
    ["https://myapps.acme.test/", false],
    ["https://other.test;.apps.acme.test/", false],
    ["https://.apps.acme.test/", false],
    ["https://a.apps.acme.test:8443/", false],
    ["http://a.apps.acme.test/", false],
  ])("%s: %s", (url, allowed) => expect(isAllowed(settings, new URL(url))).toBe(allowed));

  test.each(["*", "acme.test", "https://*", "https://*.test", "https://a*.acme.test", "https://acme.test/hooks"])(
    "refuses %s",
    (origin) => expect(pushSchema.safeParse({ allow: [origin] }).error?.message).toContain("must be an origin"),
  );
});
