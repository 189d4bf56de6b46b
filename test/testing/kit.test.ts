/** `a2a-warden/testing`. */
import { afterAll, expect, test } from "vitest";
import { z } from "zod";
import { defineSkill } from "../../src/index.js";
import { testAgent } from "../../src/testing/index.js";
import { folder } from "../support/folder.js";
import { policy } from "../support/site.js";
import { agentOf, doc, latches, readsDoc, skill } from "../support/skills.js";

const policyFolder = (changes = {}) =>
  folder(Object.fromEntries(Object.entries({ ...policy, ...changes }).map(([name, text]) => [`${name}.csv`, text])));
const policies = policyFolder();
const person = (name: string, ...groups: string[]) => ({
  tenant: "acme",
  workload: "workload:spiffe://acme.test/sales",
  user: `user:corp/${name}`,
  groups: groups.map((group) => `group:corp/${group}`),
});
const opened: { close(): Promise<void> }[] = [];
afterAll(() => Promise.all(opened.map((agent) => agent.close())));

async function start(skills, options = {}) {
  const agent = await testAgent(agentOf(...[skills].flat()), { policies, ...options });
  opened.push(agent);
  return {
    agent,
    sam: agent.as(person("sam")),
    cleo: agent.as({ ...person("cleo", "counsel"), proofs: ["scope:docs.confidential"] }),
  };
}
const read = skill("read", ({ name }, task) => task.artifact("text", `Text of ${name}`), readsDoc);
async function* each(...pieces) {
  yield* pieces;
}

test("artifacts come back as plain values, however they were written", async () => {
  const artifacts = {
    one: z.array(z.number()),
    words: z.array(z.string()),
    none: z.array(z.string()),
    whole: z.array(z.number()),
    rows: z.array(z.array(z.number())),
    grid: z.array(z.array(z.number())),
  };
  const contents = {
    one: each(1),
    words: each("a", "b"),
    none: each(),
    whole: [1, 2],
    rows: each([1, 2]),
    grid: [[1], [2]],
    text: each("a", "b"),
    bytes: each(Buffer.from("x"), Buffer.from("y")),
    data: { n: 1 },
  };
  const run = async (_, task) => {
    for (const [name, content] of Object.entries(contents)) await task.artifact(name, content);
  };
  const { sam } = await start(skill("write", run, { artifacts }));
  expect((await sam.send("write")).artifacts).toEqual({
    one: [1],
    words: ["a", "b"],
    none: [],
    whole: [1, 2],
    rows: [[1, 2]],
    grid: [[1], [2]],
    text: "ab",
    bytes: Buffer.from("xy"),
    data: { n: 1 },
  });
});

test("both gates refuse, the skill does not run, and the audit log says why", async () => {
  const ran: string[] = [];
  const { agent, sam } = await start([skill("staff-only", () => ran.push("staff")), read]);
  await expect(agent.as(person("ian", "interns")).send("staff-only")).rejects.toMatchObject({
    reason: "PERMISSION_DENIED",
    cause: { message: expect.stringMatching(/Gate 2.*skills.csv:2 denies/s) },
  });
  await expect(sam.send("read", { name: "hr/pay" })).rejects.toMatchObject({
    reason: "PERMISSION_DENIED",
    cause: { message: expect.stringMatching(/Gate 3.*docs\/hr\/pay.*data.csv:4 denies/s) },
  });
  expect(ran).toEqual([]);
  expect((await agent.audit()).map(({ user, outcome, checks }) => [user, outcome, checks?.at(-1)?.rules])).toEqual([
    ["user:corp/ian", "deny", ["skills.csv:2"]],
    ["user:corp/sam", "deny", ["data.csv:4"]],
  ]);
});

test("missing input and a question are answered", async () => {
  const run = async ({ name }, task) => task.artifact("out", `${name}: ${await task.ask("why", { prompt: "Why?" })}`);
  const { sam } = await start(skill("ask", run, readsDoc));
  const task = await sam.send("ask", {});
  expect(task).toMatchObject({ state: "input-required", fields: ["name"] });
  expect(await sam.answer(task, { name: "a" })).toMatchObject({ state: "input-required", message: "Why?" });
  expect((await sam.answer(task, "because")).artifacts).toEqual({ out: "a: because" });
});

test("a task goes on with a better token and an approval, which the requester cannot give", async () => {
  const { agent, sam, cleo } = await start(read);
  const task = await sam.send("read", { name: "merger", level: "restricted" });
  expect(task).toMatchObject({ state: "auth-required", needs: ["approval:counsel", "scope:docs.confidential"] });
  expect((await sam.stepUp(task, "scope:docs.confidential")).needs).toEqual(["approval:counsel"]);
  await expect(agent.as(person("sam", "counsel")).approve(task)).rejects.toMatchObject({ reason: "NOT_FOUND" });
  expect(await cleo.approvals()).toMatchObject([{ taskId: task.id, input: { name: "merger" } }]);
  expect(await cleo.approve(task)).toMatchObject({ state: "completed", artifacts: { text: "Text of merger" } });
  expect((await agent.audit(task)).filter(({ reason }) => reason === "approved")).toMatchObject([
    { user: "user:corp/cleo" },
  ]);
  await expect(cleo.get(task)).rejects.toMatchObject({ reason: "TASK_NOT_FOUND" });
  expect(await agent.as(person("otto", "operators")).get(task)).toMatchObject({ withheld: true, artifacts: {} });
});

test("an approver can say no", async () => {
  const { sam, cleo } = await start(skill("signed-off", () => {}));
  expect(await cleo.reject(await sam.send("signed-off"), "Too risky")).toMatchObject({
    state: "rejected",
    message: expect.stringContaining("Too risky"),
  });
});

function payment(repeatable: boolean) {
  const log: string[] = [];
  const run = async (_, task) => {
    await task.step("quote", () => log.push("quote"));
    await task.authorize({ resource: "payments/1", action: "pay", classification: "public" });
    await task.step("pay", ({ idempotencyKey }) => log.push(idempotencyKey), { repeatable });
    await task.artifact("receipt", "paid");
  };
  return { log, pay: skill("pay", run) };
}

test("after a crash a repeatable step runs again with its key, and finished steps do not", async () => {
  const { log, pay } = payment(true);
  const { agent, sam, cleo } = await start(pay);
  const task = await sam.send("pay");
  expect((await agent.crashAt("pay", () => cleo.approve(task))).artifacts).toEqual({ receipt: "paid" });
  expect(log).toEqual(["quote", expect.stringMatching(/:pay$/), log[1]]);
});

test("a crash in a step that is not repeatable fails the task, and names the step", async () => {
  const { log, pay } = payment(false);
  const { agent, sam } = await start(pay);
  expect(await agent.crashAt("quote", () => sam.send("pay"))).toMatchObject({
    state: "failed",
    message: expect.stringContaining('"quote" was cut off'),
  });
  expect(log).toEqual(["quote"]);
});

test("a crash that never happens fails the test", async () => {
  const { agent, sam } = await start(payment(true).pay);
  await expect(agent.crashAt("pai", () => sam.send("pay"))).rejects.toThrow('no step "pai" ran. These did: quote');
});

test("what the author's code threw is shown", async () => {
  const boom = new Error("boom");
  const fail = () => {
    throw boom;
  };
  const { sam } = await start([skill("run", fail), skill("targets", () => {}, { targets: fail })]);
  const task = await sam.send("run");
  expect([task.state, task.error]).toEqual(["failed", boom]);
  await expect(sam.send("targets")).rejects.toMatchObject({ reason: "INTERNAL", cause: boom });
});

test("a reply is the same value whether or not it had to wait", async () => {
  const { sam } = await start(
    defineSkill({ id: "peek", description: "Peeks.", ...readsDoc, reply: ({ name }) => ({ name }) }),
  );
  expect(await sam.send("peek", { name: "a" })).toMatchObject({ id: "", state: "completed", reply: { name: "a" } });
  const task = await sam.send("peek", { name: "b", level: "confidential" });
  expect((await sam.stepUp(task, "scope:docs.confidential")).reply).toEqual({ name: "b" });
});

test("a running task can be canceled, or waited for", async () => {
  const { wait, open } = latches();
  const run = async (text, task) => {
    await wait(text);
    await task.artifact("out", text);
  };
  const { sam } = await start(skill("slow", run));
  const [first, second] = [await sam.send("slow", "a", { wait: false }), await sam.send("slow", "b", { wait: false })];
  expect([first.state, (await sam.cancel(first)).state]).toEqual(["working", "canceled"]);
  const waited = sam.get(second);
  open("b");
  expect((await waited).artifacts).toEqual({ out: "b" });
});

test("files, references and a repeated message id reach the skill as they would on the wire", async () => {
  let runs = 0;
  const run = async (_, task) => {
    runs++;
    await task.artifact("seen", [task.files[0].bytes.toString(), ...(await task.references()).map(({ id }) => id)]);
  };
  const { sam } = await start([read, skill("file", run, { inputModes: ["text/csv"], targets: () => [doc("a")] })]);
  const earlier = await sam.send("read", { name: "a" });
  const files = [{ filename: "a.csv", mediaType: "text/csv", bytes: Buffer.from("1,2") }];
  const send = () => sam.send("file", undefined, { files, references: [earlier], messageId: "once" });
  const task = await send();
  expect([task.artifacts.seen, (await send()).id, runs]).toEqual([["1,2", earlier.id], task.id, 1]);
});

test("a misspelt caller, limit or folder is an error, not a denial", async () => {
  const { agent } = await start(read);
  expect(() => agent.as({ tenant: "acme", user: "sam" })).toThrow('"sam" must be user:<issuer>/<name>');
  expect(() => agent.as({ ...person("sam"), proofs: ["approval:counsel"] })).toThrow("must be scope:");
  await expect(start(read, { limits: { stepByte: 1 } })).rejects.toThrow("stepByte");
  await expect(start(read, { policies: "nowhere" })).rejects.toThrow("nowhere: there is no such policy folder");
});

test("limits apply", async () => {
  const run = (_, task) => task.step("big", () => "x".repeat(100));
  const { sam } = await start(skill("big", run), { limits: { stepBytes: 50 } });
  expect((await sam.send("big")).message).toContain("limits.stepBytes");
});

test("a stand-in plays another agent, behind the real checks of task.call", async () => {
  const asked: unknown[] = [];
  const count = (input) => {
    asked.push(input);
    if (input.name === "broken") throw new Error("out of ink");
    return { words: input.name === "odd" ? "many" : [3] };
  };
  const run = async ({ name }, task) => {
    const request = { agent: "counter", skill: name === "secret" ? "shred" : "count", input: { name } };
    const { artifacts } = await task.call("count", { ...request, artifacts: { words: z.array(z.number()) } });
    await task.artifact("words", artifacts.words);
  };
  const { agent, sam } = await start(skill("delegate", run, readsDoc), {
    policies: policyFolder({ data: `${policy.data}p, acme, *, *, agents/counter/count, call, public, allow, -\n` }),
    agents: { counter: { classification: "public", skills: { count } } },
  });
  const send = (name: string, level?: string) => sam.send("delegate", { name, level });
  expect((await agent.crashAt("count", () => send("a"))).artifacts).toEqual({ words: [3] });
  expect([(await send("secret")).state, (await send("b", "internal")).state]).toEqual(["rejected", "rejected"]);
  expect(asked).toEqual([{ name: "a" }]);
  expect(String((await send("odd")).error)).toContain("breaks its schema");
  expect(String((await send("broken")).error)).toContain("out of ink");
});
