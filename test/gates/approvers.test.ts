/** Who may decide a request, and what a ban shuts. */
import { afterAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, bindings, collect, message, stateOf, statusData } from "../support/caller.js";
import { warden } from "../support/command.js";
import { waitUntilSettled } from "../support/durable.js";
import { startProvider } from "../support/oidc.js";
import { startReceiver, webhooksOf } from "../support/receiver.js";
import { createWorld, policy } from "../support/site.js";
import { agentOf, doc, latches, skill } from "../support/skills.js";

const held = latches();
const pay = async ({ to, reads }, task) => {
  if (reads) await task.authorize(doc(reads));
  const target = { resource: `payments/${to}`, action: "pay", classification: "public" };
  await task.artifact("paid", await task.authorize(target, { details: { note: "DETAILS" } }));
};
const input = z.object({ to: z.string(), reads: z.string().optional() });
const agent = agentOf(
  skill("pay", pay, { input }),
  skill("signed-off", () => {}, {
    targets: (to) => (to === "nobody" ? [] : [{ resource: `payments/${to}`, action: "pay", classification: "public" }]),
  }),
  skill("slow", (key) => held.wait(key)),
);

const receiver = await startReceiver();
const world = await createWorld();
const partner = await startProvider(world.pki);
afterAll(() => partner.close());
const skills = `${policy.skills}p, *, workload:spiffe://acme.test/kiosk, *, *, deny, -
p, *, *, group:corp/suspended, *, deny, role:hr
p, *, *, group:corp/careful, *, deny, acr:mfa
`;
const data = `${policy.data}p, acme, *, group:corp/juniors, payments/*, approve, public, deny, -
p, acme, *, *, payments/guarded/*, approve, public, deny, acr:mfa
p, acme, *, *, payments/guarded/*, approve, public, deny, approval:finance
p, acme, *, *, payments/hr/*, read, public, deny, role:hr
p, acme, *, *, payments/scoped/*, read, public, deny, scope:payments
p, acme, *, group:corp/juniors2, docs/board, read, public, deny, -
p, acme, *, group:corp/counsel, docs/scoped, read, public, deny, scope:board
p, acme, workload:spiffe://acme.test/chat, role:counsel, payments/petty/*, approve, public, allow, -
p, acme, workload:spiffe://acme.test/wide, role:counsel, payments/*, *, public, allow, -
p, acme, *, role:counsel, payments/*, approve, public, allow, -
`;
const issuer = (url: string) => ({ url, audience: "legal", ca: world.pki.caFile, tenant: "acme" });
async function start() {
  const site = world.site({
    skills,
    data,
    roles: `${policy.roles}g, group:partner/counsel, role:counsel, acme\n`,
    config: {
      push: { allow: [receiver.origin] },
      issuers: { corp: { ...issuer(world.provider.url), agentClients: ["sales-agent"] }, partner: issuer(partner.url) },
    },
  });
  return { site, server: await site.serve(agent) };
}
const { site, server } = await start();
const sam = await server.as("sam", { claims: { email: "Sam@Acme.test" } });
const counselWith = (rest = {}, ...groups: string[]) => server.as("cleo", { groups: ["counsel", ...groups], ...rest });
const idOf = (task, role = "counsel") => statusData(task).approvals.find((each) => each.role === role).id;
const listed = async (approver, id) => (await approver.approvals()).find((each) => each.id === id);

async function expectShutOut(approver, id: string) {
  expect(await listed(approver, id)).toBeUndefined();
  await expect(approver.approve(id)).rejects.toMatchObject({ reason: "NOT_FOUND" });
  await expect(approver.reject(id)).rejects.toMatchObject({ reason: "NOT_FOUND" });
}

test.each([
  ["a deny for `approve` on the target", { to: "ann" }, () => counselWith({}, "juniors")],
  ["a deny for `read` on the target that nothing would lift", { to: "hr/ann" }, () => counselWith()],
  ["a deny for `read` on data that the task holds", { to: "ann", reads: "board" }, () => counselWith({}, "juniors2")],
  ["a token with an actor", { to: "ann" }, () => counselWith({ claims: { act: { sub: "sam" } } })],
  ...["client_id", "azp", "cid", "appid"].map((claim): any => [
    `a token whose ${claim} is an agent`,
    { to: "ann" },
    () => counselWith({ claims: { [claim]: "sales-agent" } }),
  ]),
  [
    "an exchanged token that only a * allows",
    { to: "ann" },
    () => counselWith({ workload: "wide", claims: { act: { sub: "a" } } }),
  ],
  [
    "an exchanged token on a target that its allow omits",
    { to: "ann" },
    () => counselWith({ workload: "chat", claims: { act: { sub: "a" } } }),
  ],
  [
    "the requester's own account at another issuer",
    { to: "ann" },
    async () =>
      server.as("s", {
        token: await partner.token({ user: "s", groups: ["counsel"], claims: { email: "sam@acme.TEST" } }),
      }),
  ],
])("an approver is stopped by %s", async (_cause, given, approver) => {
  const task = await sam.send("pay", given);
  await expectShutOut(await approver(), idOf(task));
  await (await counselWith({}, "hr")).approve(idOf(task));
  expect(artifactOf(await waitUntilSettled(sam, task), "paid")).toEqual({ approvers: ["user:corp/cleo"] });
});

test("a requester cannot shed their email address by following up with a token that lacks it", async () => {
  const task = await sam.send("pay", { to: "ann" });
  await (await server.as("sam")).answer(task);
  await expectShutOut(await counselWith({ claims: { email: "sam@acme.test" } }), idOf(task));
});

test.each([
  [
    "an allow names the workload and `approve`",
    { to: "petty/ann" },
    { workload: "chat", claims: { act: { sub: "bot" } } },
  ],
  ["they lack only a proof for reading the target", { to: "scoped/ann" }, {}],
  ["neither has an email address", { to: "ann" }, { claims: { email: "" } }],
])("an approver may decide when %s", async (_case, given, credentials) => {
  const owner = await server.as("sam", { claims: { email: "" } });
  const task = await owner.send("pay", given);
  await (await counselWith(credentials)).approve(idOf(task));
  expect(stateOf(await waitUntilSettled(owner, task))).toBe("COMPLETED");
});

test.each([
  ["acr:mfa", { to: "guarded/ann" }, { acr: "mfa" }],
  ["scope:board", { to: "ann", reads: "scoped" }, { scope: "board" }],
])("an approver who lacks only %s sees the id and what is needed, and can step up", async (proof, given, better) => {
  const task = await sam.send("pay", given);
  const [weak, id] = [await counselWith(), idOf(task)];
  const locked = await listed(weak, id);
  expect(locked).toMatchObject({ id, needs: [proof], taskId: "", targets: [] });
  expect(JSON.stringify(locked)).not.toMatch(/DETAILS|ann|sam/);
  for (const decide of [weak.approve, weak.reject])
    await expect(decide(id)).rejects.toMatchObject({ reason: "PERMISSION_DENIED", metadata: { needs: proof } });
  const strong = await counselWith(better);
  expect(await listed(strong, id)).toMatchObject({ needs: [], details: { note: "DETAILS" } });
  await strong.approve(id);
  expect(stateOf(await waitUntilSettled(sam, task))).toBe("COMPLETED");
});

test("one person gives one of the approvals that an action needs, under whatever account", async () => {
  const task = await sam.send("pay", { to: "large/ann" });
  const both = await counselWith({ claims: { email: "cleo@acme.test" } }, "finance");
  await both.approve(idOf(task));
  await expectShutOut(both, idOf(task, "finance"));
  await expectShutOut(
    await server.as("c2", { groups: ["finance"], claims: { email: "CLEO@acme.test" } }),
    idOf(task, "finance"),
  );
  await (await server.as("fay", { groups: ["finance"] })).approve(idOf(task, "finance"));
  expect(artifactOf(await waitUntilSettled(sam, task), "paid")).toEqual({
    approvers: ["user:corp/cleo", "user:corp/fay"],
  });
});

test("the approvals of gates 2 and 3 are those of one action", async () => {
  const task = await sam.send("signed-off", "large/ann");
  const both = await counselWith({}, "finance");
  await both.approve(idOf(task));
  const waiting = await sam.get(task.id);
  await expectShutOut(both, idOf(waiting, "finance"));
  expect(await listed(both, idOf(waiting))).toBeDefined();
});

test("an exchanged token never approves the use of a skill, which has no target to allow it on", async () => {
  const task = await sam.send("signed-off", "nobody");
  await expectShutOut(await counselWith({ workload: "chat", claims: { act: { sub: "bot" } } }), idOf(task));
});

test("the audit record of a decision has the requester, the reason and a digest of what was shown", async () => {
  const cleo = await counselWith();
  const tasks = [await sam.send("pay", { to: "ann" }), await sam.send("pay", { to: "bob" })];
  await cleo.approve(idOf(tasks[0]), "In the budget");
  await cleo.reject(idOf(tasks[1]), "Too late");
  const records = (await site.audit()).filter(
    ({ kind, taskId }) => kind === "approval" && tasks.some(({ id }) => id === taskId),
  );
  const common = { requester: { user: "user:corp/sam" }, shownDigest: expect.stringMatching(/^[\da-f]{64}$/) };
  expect(records).toMatchObject([
    { ...common, verdict: "approved", reason: "In the budget" },
    { ...common, verdict: "rejected", reason: "Too late" },
  ]);
  expect(records[0].shownDigest).not.toBe(records[1].shownDigest);
  expect(JSON.stringify(records)).not.toMatch(/DETAILS|sam@/i);
});

test("replaying the audit log on the same policy changes no answer", async () => {
  await expect((await counselWith({ workload: "kiosk" })).list()).rejects.toMatchObject({
    reason: "PERMISSION_DENIED",
  });
  const { stdout } = await warden(["policy", "replay", "--config", site.configFile]);
  expect(stdout).toMatch(/, 0 would change/);
});

describe.each(bindings)("on %s a ban", (binding) => {
  test.each([
    ["of the workload", { workload: "kiosk" }],
    ["that only a role lifts", { groups: ["counsel", "suspended"] }],
  ])("%s shuts every route", async (_kind, credentials) => {
    const [task, banned] = [await sam.send("pay", { to: "ann" }), await counselWith({ binding, ...credentials })];
    const hooks = webhooksOf(banned);
    const attempts = [
      () => banned.send("pay", { to: "ann" }),
      () => banned.answer(task),
      () => collect(banned.stream(message("slow"))),
      () => banned.get(task.id),
      () => banned.list(),
      () => banned.cancel(task.id),
      () => collect(banned.subscribe(task.id)),
      () => banned.card(),
      () => hooks.create({ taskId: task.id, url: receiver.origin }),
      () => hooks.list(task.id),
      () => hooks.get(task.id, "a"),
      () => hooks.delete(task.id, "a"),
      () => banned.approvals(),
      () => banned.approve(idOf(task)),
      () => banned.reject(idOf(task)),
    ];
    for (const attempt of attempts) await expect(attempt()).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
    expect((await site.audit()).at(-1)).toMatchObject({ outcome: "deny", reason: "the caller is banned" });
  });
});

test("a deny on * that a proof or a role lifts is no ban", async () => {
  for (const groups of [["careful"], ["suspended", "hr"]])
    expect((await (await server.as("kim", { groups })).list()).tasks).toEqual([]);
});

test("a new ban ends its caller's streams, waits and webhooks, and voids their approvals", async () => {
  const { site, server } = await start();
  const [owner, cleo, fay] = await Promise.all([
    server.as("lee"),
    server.as("cleo", { groups: ["counsel"] }),
    server.as("fay", { groups: ["finance"] }),
  ]);
  const payer = await server.as("sam");
  const payment = await payer.send("pay", { to: "large/ann" });
  await cleo.approve(idOf(payment));
  const blocked = owner.send("slow", "ban").catch((error) => error);
  const task = await owner.start("slow", "ban");
  await webhooksOf(owner).create({ taskId: task.id, url: `${receiver.origin}/banned` });
  const stream = owner.subscribe(task.id);
  await stream.next();

  site.writePolicy("skills", `${skills}p, *, *, user:corp/lee, *, deny, -\np, *, *, user:corp/cleo, *, deny, -\n`);
  await expect(collect(stream)).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
  held.open("ban");
  expect(await blocked).toMatchObject({ reason: "PERMISSION_DENIED" });
  await expect.poll(async () => (await site.audit({ taskId: task.id })).map(({ kind }) => kind)).toContain("webhook");
  expect(receiver.at("/banned")).toEqual([]);
  await fay.approve(idOf(payment, "finance"));
  expect(statusData(await payer.get(payment.id)).needs).toEqual(["approval:counsel"]);
});
