import { expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, collect, message, stateOf, statusData } from "../support/caller.js";
import { moveDate } from "../support/clock.js";
import { startReceiver } from "../support/receiver.js";
import { createWorld, policy } from "../support/site.js";
import { agentOf, latches, skill } from "../support/skills.js";

const tomorrow = new Date(Date.now() + 86_400_000).toISOString();
const data = `p, acme, *, *, orders/*, place, internal, allow, -
p, acme, *, *, orders/*, read, internal, allow, -, owner = user
p, acme, *, *, orders/*, place, public, deny, approval:counsel, amount > 1000 and amount <= 10000
p, acme, *, *, orders/*, place, public, deny, approval:finance*2, amount > 10000
p, acme, *, *, orders/*, approve, public, deny, -, department != claim:org.department
p, acme, *, role:interns, *, *, public, deny, -, now >= ${tomorrow}
p, acme, *, *, web/*, read, public, allow, -
p, acme, *, *, docs/*, read, restricted, allow, -
p, acme, *, *, mail/*, send, restricted, allow, -
p, acme, workload:spiffe://acme.test/portal, *, mail/*, confirm, public, allow, -
p, acme, *, *, mail/*, confirm, public, allow, -
p, acme, *, *, mail/*, send, public, deny, confirmation, holds web/*
p, acme, *, *, mail/*, send, public, deny, approval:counsel, holds confidential
p, acme, *, *, bonus/*, read, public, allow, -, holds vault/*
`;
const things = {
  web: { resource: "web/page", action: "read", classification: "public" },
  mail: { resource: "mail/bob", action: "send", classification: "public" },
  secret: { resource: "docs/plan", action: "read", classification: "restricted" },
  bonus: { resource: "bonus/1", action: "read", classification: "public" },
  vault: { resource: "vault/1", action: "read", classification: "public" },
};
const targetsOf = (text: string) => text.split(" ").map((name) => things[name]);
const order = (action: string) => ({
  input: z.looseObject({}),
  targets: (attributes) => [{ resource: "orders/1", action, classification: "internal", attributes }],
});
const held = latches();
const done: string[] = [];
const world = await createWorld();
const receiver = await startReceiver();
const site = world.site({
  config: { push: { allow: [receiver.origin] }, limits: { claimsSeconds: 200_000 } },
  data,
  skills: `${policy.skills}p, *, *, user:corp/tess, *, deny, -, now >= ${tomorrow}\n`,
});
const server = await site.serve(
  agentOf(
    skill("place", (_, task) => task.artifact("text", "placed"), order("place")),
    skill("view", (_, task) => task.artifact("text", "seen"), order("read")),
    skill("ask", (_, task) => task.ask("more", { prompt: "More?" }), order("place")),
    skill(
      "wait",
      async (_, task) => {
        await held.wait("date");
        await task.artifact("text", "too late");
      },
      order("place"),
    ),
    skill("cut", (text, task) => task.authorize(order("place").targets({ amount: 5000, memo: text.slice(0, 1) })[0])),
    skill("together", () => {}, { targets: targetsOf }),
    skill("filter", async (text, task) => {
      const allowed = await task.permitted(targetsOf(text));
      await task.artifact("text", `[${allowed.map(({ resource }) => resource)}]`);
    }),
    skill("in-turn", async (text, task) => {
      await task.context();
      for (const [at, name] of text.split(" ").entries()) {
        if (name === "ask") await task.ask(`${at}`, { prompt: "Go on?" });
        else await task.authorize(things[name]);
        await task.step(`${at}`, () => done.push(`${task.id} ${name}`));
      }
    }),
  ),
);
const sam = await server.as("sam");
const samAtPortal = await server.as("sam", { workload: "portal" });
const inFinance = (user: string, department = "Sales", more = {}) =>
  server.as(user, { groups: ["finance"], claims: { org: { department }, salary: 1, ...more } });
const stateNow = (task, caller = sam) => expect.poll(async () => stateOf(await caller.get(task.id)));
const requestOf = (task) => statusData(task).approvals[0].id;
const doneBy = (task) => done.filter((line) => line.startsWith(task.id)).map((line) => line.split(" ")[1]);
const denied = { reason: "PERMISSION_DENIED" };
const notFound = { reason: "NOT_FOUND" };

test("a caller reads only their own orders, and can read the result again", async () => {
  const task = await sam.send("view", { owner: "user:corp/SAM" });
  expect(artifactOf(await sam.get(task.id), "text")).toBe("seen");
  for (const input of [{ owner: "user:corp/kim" }, { owner: ["user:corp/sam"] }, {}])
    await expect(sam.send("view", input)).rejects.toMatchObject(denied);
});

test("the amount decides who must approve, and an amount that cannot be compared needs everyone", async () => {
  const needs = async (amount) => {
    const task = await sam.send("place", { amount });
    return stateOf(task) === "COMPLETED" ? [] : statusData(task).needs;
  };
  const [counsel, finance] = ["approval:counsel", "approval:finance*2"];
  expect(await Promise.all([1000, 1000.01, 10_000, 10_001, "5", [5], undefined].map(needs))).toEqual([
    ...[[], [counsel], [counsel], [finance]],
    ...Array(3).fill([counsel, finance]),
  ]);
});

test("an attribute that was cut inside a character can still wait for an approval", async () => {
  expect(statusData(await sam.send("cut", "😀")).needs).toEqual(["approval:counsel"]);
});

test("a quorum takes different people of the right department, and shows who has approved", async () => {
  const task = await sam.send("place", { amount: 20_000, department: "sales" });
  const id = requestOf(task);
  const fay = await inFinance("fay", "Sales", { email: "fay@acme.test" });
  const others = [inFinance("fay-2", "Sales", { email: "FAY@acme.test" }), inFinance("hal", "Legal"), inFinance("sam")];
  await fay.approve(id);
  for (const other of [fay, ...(await Promise.all(others)), await server.as("ned", { groups: ["finance"] })])
    await expect(other.approve(id)).rejects.toMatchObject(notFound);
  expect(statusData(await sam.get(task.id))).toMatchObject({
    needs: ["approval:finance*2"],
    approvals: [{ id, quorum: 2 }],
  });

  const gus = await inFinance("gus");
  expect((await gus.approvals()).find((open) => open.id === id)).toMatchObject({
    role: "finance",
    quorum: 2,
    approvedBy: ["user:corp/fay"],
    targets: [{ attributes: { amount: 20_000, department: "sales" } }],
  });
  await gus.approve(id);
  await stateNow(task).toBe("COMPLETED");
  expect(artifactOf(await sam.get(task.id), "text")).toBe("placed");
  const approved = (await site.audit({ taskId: task.id })).filter(({ verdict }) => verdict === "approved");
  expect(approved.map(({ claims }) => claims)).toEqual(Array(2).fill({ "org.department": "Sales" }));
});

test("a mail that was sent before the web was read stands, and each later one needs its own confirmation", async () => {
  const task = await sam.send("in-turn", "mail web mail mail");
  expect([statusData(task).needs, doneBy(task)]).toEqual([["confirmation"], ["mail", "web"]]);
  await samAtPortal.approve(requestOf(task));
  await expect.poll(() => doneBy(task)).toEqual(["mail", "web", "mail"]);
  await stateNow(task).toBe("AUTH_REQUIRED");
  await samAtPortal.approve(requestOf(await sam.get(task.id)));
  await stateNow(task).toBe("COMPLETED");
  expect(doneBy(task)).toEqual(["mail", "web", "mail", "mail"]);

  const earlier = await sam.send("in-turn", "mail web secret ask");
  expect(stateOf(await sam.answer(earlier, "yes"))).toBe("COMPLETED");
  expect((await sam.get(earlier.id)).metadata?.withheld).toBeUndefined();
});

test("only the requester confirms, and only through a workload that an allow names", async () => {
  const task = await sam.send("in-turn", "web mail");
  const id = requestOf(task);
  for (const other of [sam, await server.as("kim", { workload: "portal", groups: ["counsel"] })]) {
    expect((await other.approvals()).map((open) => open.id)).not.toContain(id);
    await expect(other.approve(id)).rejects.toMatchObject(notFound);
  }
  expect(await samAtPortal.approvals()).toContainEqual(expect.objectContaining({ id, role: "confirmation" }));
  await samAtPortal.reject(id, "not mine");
  await stateNow(task).toBe("REJECTED");
  expect(doneBy(task)).toEqual(["web"]);
  expect(await site.audit({ taskId: task.id })).toContainEqual(
    expect.objectContaining({ kind: "approval", role: "confirmation", verdict: "rejected", user: "user:corp/sam" }),
  );
});

test("targets that are asked for together count, and so do earlier turns", async () => {
  expect(statusData(await sam.send("together", "mail web secret")).needs).toEqual(["approval:counsel", "confirmation"]);
  expect(artifactOf(await sam.send("filter", "mail web"), "text")).toBe("[web/page]");
  expect(artifactOf(await sam.send("filter", "bonus vault mail"), "text")).toBe("[mail/bob]");

  const turn = (text: string) => sam.send("in-turn", text, { contextId: "turns" });
  await turn("mail web");
  const second = await turn("ask");
  expect(stateOf(await sam.answer(second, "yes"))).toBe("COMPLETED");
  const third = await turn("mail");
  expect(statusData(third).needs).toEqual(["confirmation"]);
  expect((await site.audit({ taskId: third.id })).at(-1).checks[0].holds).toContainEqual({
    resource: "web/page",
    classification: "public",
  });
});

test("when a date passes, open streams end, results and webhooks close, a parked task is rejected on resuming, and a ban begins", async () => {
  const [ivy, tess] = await Promise.all([
    server.as("ivy", { groups: ["interns"], seconds: 200_000 }),
    server.as("tess", { seconds: 200_000 }),
  ]);
  const [finished, parked] = [await ivy.send("place", { amount: 1 }), await ivy.send("ask", { amount: 1 })];
  const stream = ivy.stream(message("wait", { amount: 1 }));
  await stream.next();
  await tess.list();
  const configuration = { returnImmediately: true, taskPushNotificationConfig: { url: `${receiver.origin}/ivy` } };
  await ivy.request({ message: message("wait", { amount: 1 }), configuration });
  moveDate(86_400_000);
  await expect(collect(stream)).rejects.toMatchObject(denied);
  expect((await ivy.get(finished.id)).metadata).toEqual({ withheld: true });
  expect(stateOf(await ivy.answer(parked, "yes"))).toBe("REJECTED");
  await expect(tess.list()).rejects.toMatchObject(denied);
  held.open("date");
  await expect.poll(() => receiver.story("/ivy")).toContain("COMPLETED");
  expect(receiver.story("/ivy")).not.toContain("too late");
});

test("a claim that was not kept with a task asks for a fresh token", async () => {
  const una = await server.as("una", { claims: { region: "EU" } });
  const task = await una.send("place", { amount: 5000, department: "sales", region: "eu" });
  const reloads = () => server.logs.filter(({ msg }) => msg === "The changed policy is in force").length;
  site.writePolicy("data", `${data}p, acme, *, *, orders/*, place, public, deny, -, region != claim:region\n`);
  await expect.poll(reloads).toBe(1);
  const carl = await server.as("carl", { groups: ["counsel"], claims: { org: { department: "sales" } } });
  await carl.approve(requestOf(task));
  expect(statusData(await una.get(task.id))).toMatchObject({ freshToken: true, needs: [] });
  expect(stateOf(await una.answer(task))).toBe("COMPLETED");
});
