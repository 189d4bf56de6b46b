import { expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, collect, stateOf, statusData, statusText } from "../support/caller.js";
import { advance } from "../support/clock.js";
import { counsel, createWorld, policy } from "../support/site.js";
import { agentOf, doc, readsDoc, skill } from "../support/skills.js";

const paid: string[] = [];
let price = 100;
let level = "restricted";
const payment = (to: string) => ({ resource: `payments/${to}`, action: "pay", classification: "public" });

const agent = agentOf(
  skill("read", ({ name }, task) => task.artifact("text", name), {
    ...readsDoc,
    inputModes: ["application/json", "application/pdf"],
  }),
  skill("signed-off", ({ name }, task) => task.artifact("text", name), readsDoc),
  skill("moving", (_text, task) => task.artifact("text", level), { targets: () => [doc(level, "restricted")] }),
  skill("pay", async (to, task) => {
    const memo = await task.ask("memo", { prompt: "For what?" });
    const amount = price;
    await task.authorize(payment(to), { details: { amount } });
    await task.step("pay", () => paid.push(`${to} ${amount} ${memo}`));
  }),
  skill("pay-twice", async (to, task) => {
    for (const n of [1, 2]) {
      await task.authorize(payment(to));
      await task.step(`pay ${n}`, () => paid.push(`${to} ${n}`));
    }
  }),
  skill("pay-all", ({ to }, task) => Promise.all(to.map((each) => task.authorize(payment(each)))), {
    input: z.object({ to: z.array(z.string()) }),
  }),
);

const world = await createWorld();

async function start(limits = {}) {
  const site = world.site({ config: { limits } });
  const server = await site.serve(agent);
  const sam = await server.as("sam", { scope: "docs.confidential" });
  const cleo = await server.as("cleo", { ...counsel, workload: "portal" });
  const approveNext = async () => cleo.approve((await cleo.approvals())[0].id);
  const reaches = (task, state) => expect.poll(async () => stateOf(await sam.get(task.id))).toBe(state);
  return { site, server, sam, cleo, approveNext, reaches };
}
const restricted = { name: "merger", level: "restricted" };

test("an approver sees what is asked, approves, and the task goes on by itself on an open stream", async () => {
  const { site, sam, cleo } = await start();
  const task = await sam.send("read", [
    { data: restricted },
    { raw: "YWJj", filename: "a.pdf", mediaType: "application/pdf" },
  ]);
  expect(statusData(task).needs).toEqual(["approval:counsel"]);
  const stream = sam.subscribe(task.id);
  await stream.next();

  const [request, ...others] = await cleo.approvals();
  expect(others).toEqual([]);
  expect(request).toMatchObject({
    taskId: task.id,
    role: "counsel",
    requester: { tenant: "acme", user: "user:corp/sam", workload: "workload:spiffe://acme.test/sales" },
    skill: "read",
    targets: [doc("merger", "restricted")],
    input: restricted,
    attachments: [{ filename: "a.pdf", sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" }],
  });
  await cleo.approve(request.id);
  expect(stateOf((await collect(stream)).at(-1).statusUpdate)).toBe("COMPLETED");
  expect(artifactOf(await sam.get(task.id), "text")).toBe("merger");
  expect(await cleo.approvals()).toEqual([]);
  await expect(cleo.approve(request.id)).rejects.toMatchObject({ reason: "NOT_FOUND" });
  expect(
    (await site.audit({ taskId: task.id })).map(({ kind, outcome, user }) => `${kind} ${outcome} ${user}`),
  ).toEqual(["invoke needs user:corp/sam", "approval allow user:corp/cleo", "resume allow user:corp/sam"]);
  expect(stateOf(await sam.send("read", restricted))).toBe("AUTH_REQUIRED");
});

test("nobody else sees or decides a request: not the requester, another tenant or another role", async () => {
  const { site, server, cleo } = await start();
  const claims = { groups: ["counsel"], scope: "docs.confidential approval:counsel" };
  const requester = await server.as("carl", claims);
  const task = await requester.send("read", restricted);
  const [{ id }] = await cleo.approvals();
  const others = [
    requester,
    await server.as("carl", { ...claims, workload: "portal" }),
    await server.as("gus", { ...claims, tenant: "globex" }),
    await server.as("fay", { groups: ["finance"] }),
  ];
  for (const other of others) {
    expect(await other.approvals()).toEqual([]);
    await expect(other.approve(id)).rejects.toMatchObject({ reason: "NOT_FOUND" });
    await expect(other.reject(id)).rejects.toMatchObject({ reason: "NOT_FOUND" });
  }
  expect(stateOf(await requester.get(task.id))).toBe("AUTH_REQUIRED");
  expect((await site.audit({ outcome: "deny" })).filter(({ approvalId }) => approvalId === id)).toHaveLength(8);
});

test("a rejection ends the task with its reason; a cancel withdraws the request", async () => {
  const { sam, cleo } = await start();
  const [first, second] = [await sam.send("read", restricted), await sam.send("read", restricted)];
  await cleo.reject((await cleo.approvals())[0].id, "Not before Friday");
  const rejected = await sam.get(first.id);
  expect(stateOf(rejected)).toBe("REJECTED");
  expect(statusText(rejected)).toContain("Not before Friday");
  await sam.cancel(second.id);
  expect(await cleo.approvals()).toEqual([]);
});

test("a request that nobody answers rejects the task", async () => {
  const { sam, cleo, reaches } = await start({ approvalSeconds: 600 });
  const task = await sam.send("read", restricted);
  advance(601_000);
  await reaches(task, "REJECTED");
  expect(statusText(await sam.get(task.id))).toBe("No counsel decided the approval request in time");
  expect(await cleo.approvals()).toEqual([]);
});

test.each(["approval", "scope"])("with two proofs missing, the %s may come first", async (first) => {
  const { server, sam, cleo, reaches } = await start();
  const task = await (await server.as("sam")).send("read", restricted);
  expect(statusData(task).needs).toEqual(["approval:counsel", "scope:docs.confidential"]);
  const [{ id }] = await cleo.approvals();
  const steps = [() => cleo.approve(id), () => sam.answer(task)];
  if (first === "scope") steps.reverse();
  await steps[0]();
  expect(statusData(await sam.get(task.id)).needs).toEqual([
    first === "scope" ? "approval:counsel" : "scope:docs.confidential",
  ]);
  await steps[1]();
  await reaches(task, "COMPLETED");
});

test("requests made side by side are all open at once, and can be decided together", async () => {
  const { server, sam, cleo, reaches } = await start();
  const fay = await server.as("fay", { groups: ["finance"] });
  const task = await sam.send("pay-all", { to: ["ann", "large/bob"] });
  expect(statusData(task).needs).toEqual(["approval:counsel", "approval:finance"]);
  const [forCounsel, forFinance] = [await cleo.approvals(), await fay.approvals()];
  expect([forCounsel.length, forFinance.length]).toEqual([2, 1]);
  await Promise.all([...forCounsel.map(({ id }) => cleo.approve(id)), fay.approve(forFinance[0].id)]);
  await reaches(task, "COMPLETED");
});

test("an approval covers the details and answers that were shown, and no others", async () => {
  const { sam, cleo, approveNext, reaches } = await start();
  const task = await sam.answer(await sam.send("pay", "ann"), "lunch");
  expect(await cleo.approvals()).toMatchObject([
    { input: "ann", answers: { memo: "lunch" }, details: { amount: 100 } },
  ]);
  price = 9000;
  await approveNext();
  await expect.poll(() => cleo.approvals()).toMatchObject([{ details: { amount: 9000 } }]);
  expect(paid).toEqual([]);
  await approveNext();
  await reaches(task, "COMPLETED");
  expect(paid).toEqual(["ann 9000 lunch"]);
});

test("an approval serves one call, and one target", async () => {
  const { sam, cleo, approveNext, reaches } = await start();
  const twice = await sam.send("pay-twice", "zed");
  await approveNext();
  await expect.poll(async () => (await cleo.approvals()).length).toBe(1);
  expect(paid.filter((each) => each.startsWith("zed"))).toEqual(["zed 1"]);
  await approveNext();
  await reaches(twice, "COMPLETED");

  await sam.send("moving");
  level = "elsewhere";
  await approveNext();
  expect(await cleo.approvals()).toMatchObject([{ targets: [{ resource: "docs/elsewhere" }] }]);
});

test("an approval of a skill is asked for once its input is whole", async () => {
  const { sam, cleo, approveNext, reaches } = await start();
  const task = await sam.send("signed-off", {});
  expect([stateOf(task), await cleo.approvals()]).toEqual(["INPUT_REQUIRED", []]);
  await sam.answer(task, { name: "a" });
  expect(await cleo.approvals()).toMatchObject([{ targets: [], input: { name: "a" } }]);
  await approveNext();
  await reaches(task, "COMPLETED");
});

test("an approval that has expired is asked for again", async () => {
  const { server, sam, approveNext } = await start({ approvalSeconds: 600 });
  const task = await (await server.as("sam")).send("read", restricted);
  await approveNext();
  advance(601_000);
  expect(statusData(await sam.answer(task)).needs).toEqual(["approval:counsel"]);
});

test("with the owner's claims too old, an approved task waits for a fresh token", async () => {
  const { sam, approveNext } = await start({ claimsSeconds: 600 });
  const task = await sam.send("read", restricted);
  advance(601_000);
  await approveNext();
  expect(statusData(await sam.get(task.id))).toMatchObject({ needs: [], freshToken: true });
  expect(stateOf(await sam.answer(task))).toBe("COMPLETED");
});

test("a request outlives a restart, and is then judged under the policy of that moment", async () => {
  const { site, server, sam } = await start();
  const tasks = [await sam.send("read", restricted), await sam.send("read", { ...restricted, name: "closed" })];
  await server.close();
  site.writePolicy("data", `${policy.data}p, *, *, user:corp/sam, docs/closed, *, public, deny, -\n`);
  const next = await site.serve(agent);
  const [owner, cleo] = [await next.as("sam", { scope: "docs.confidential" }), await next.as("cleo", counsel)];
  for (const { id } of await cleo.approvals()) await cleo.approve(id);
  await expect
    .poll(() => Promise.all(tasks.map(async ({ id }) => stateOf(await owner.get(id)))))
    .toEqual(["COMPLETED", "REJECTED"]);
});
