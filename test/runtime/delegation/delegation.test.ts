import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { afterAll, expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, collect, stateOf, statusData, statusText } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { sparePort } from "../../support/ports.js";
import { startSdkAgent } from "../../support/sdk-agent.js";
import { counsel } from "../../support/site.js";
import { agentOf, doc, latches, readsDoc, skill } from "../../support/skills.js";

const held = latches();
const ran: string[] = [];
const world = await createChainWorld();
const address = await world.fixedAddress();
const legalSite = world.site({ config: address.config });
const legal = await legalSite.serve(
  agentOf(
    skill("read", ({ name }, task) => ran.push(name) && task.artifact("text", `secret of ${name}`), readsDoc),
    skill("book", (input, task) => task.artifact("text", `${input.name} ${input.nights}`), {
      input: z.object({ name: z.string(), nights: z.number() }),
    }),
    skill("wait", async (key, task) => {
      ran.push(key);
      await held.wait(key);
      await task.artifact("text", key);
    }),
    skill("number", (_text, task) => task.artifact("text", 7)),
    skill("chat", undefined, { reply: (text) => `${text}!` }),
  ),
);
const plain = await startSdkAgent();
afterAll(() => plain.close());

const front = agentOf(
  skill(
    "ask",
    async ({ agent, skill, input, after }, task) => {
      const artifacts = skill === "chat" ? {} : { text: z.string() };
      const result = await task
        .call("down", { agent, skill, input, artifacts })
        .catch(({ name, code, reason }) => ({ error: [name, code ?? reason] }));
      if (after) await task.ask("after", { prompt: "And then?" });
      await task.artifact("result", result);
    },
    {
      input: z.object({
        agent: z.string().default("legal"),
        skill: z.string(),
        input: z.any(),
        holds: z.string().optional(),
        after: z.boolean().optional(),
      }),
      targets: ({ holds }) => (holds ? [doc("held", holds)] : []),
    },
  ),
);
const entries = {
  legal: { url: address.url, audience: "legal", scopes: ["docs.confidential"] },
  plain: { url: plain.url },
  silent: {
    url: `https://localhost:${await sparePort()}`,
    serviceLevel: { tries: 2 },
    team: "Night shift",
    contact: "night@acme.test",
  },
};
const site = world.caller(entries);
const server = await site.serve(front);
const sam = await server.as("sam");
const stepped = { scope: "docs.confidential" };
const reading = (level = "public") => ({ skill: "read", input: { name: randomUUID(), level } });
/** The same user, as the callee sees them. */
const below = await legal.as("sam", { workload: "front" });
const calleeTask = async ({ contextId }) => (await below.list({ contextId })).tasks[0];

test("the user, the context and the artifacts carry over, by an exchanged token", async () => {
  const asked = reading();
  const task = await sam.send("ask", asked);
  const { taskId, artifacts } = artifactOf(task, "result");
  expect(artifacts).toEqual({ text: `secret of ${asked.input.name}` });
  expect(await legalSite.audit({ taskId })).toMatchObject([
    {
      user: "user:corp/sam",
      workload: "workload:spiffe://acme.test/front",
      actors: [expect.stringContaining("front")],
      contextId: task.contextId,
    },
  ]);
  expect((await site.audit({ taskId: task.id }))[1].checks).toMatchObject([
    { target: { resource: "agents/legal/read", action: "call" }, outcome: "allow" },
  ]);
  expect(artifactOf(await sam.send("ask", { skill: "chat", input: "hi" }), "result")).toMatchObject({ reply: "hi!" });
});

test("a finished call replays", async () => {
  const asked = reading();
  const done = await sam.answer(await sam.send("ask", { ...asked, after: true }));
  expect([artifactOf(done, "result").artifacts.text, ran.filter((name) => name === asked.input.name).length]).toEqual([
    `secret of ${asked.input.name}`,
    1,
  ]);
});

test("the callee's refusal, and artifacts that break their schema, are errors that the skill can catch", async () => {
  expect(artifactOf(await sam.send("ask", { skill: "read", input: { name: "hr/pay" } }), "result").error).toEqual([
    "CallError",
    "PERMISSION_DENIED",
  ]);
  expect(artifactOf(await sam.send("ask", { skill: "number", input: "x" }), "result").error[1]).toBe(
    "INVALID_AGENT_RESPONSE",
  );
});

test.each([
  ["the data gate denies", { groups: ["interns"] }, {}, undefined],
  ["the agent is not listed", {}, { agent: "stranger" }, "not in the registry"],
  [
    "the task holds data above the agent's classification",
    stepped,
    { holds: "confidential" },
    "may be sent internal at most",
  ],
])("nothing is sent when %s", async (_name, claims, change, cause) => {
  const asked = reading();
  const task = await (await server.as("sam", claims)).send("ask", { ...asked, ...change });
  expect([stateOf(task), await calleeTask(task)]).toEqual(["REJECTED", undefined]);
  const [{ checks }] = await site.audit({ id: statusData(task).decisionId });
  expect(checks[0].cause).toEqual(cause && expect.stringContaining(cause));
});

test("the callee's question travels up, and an answer cannot change what was sent", async () => {
  const task = await sam.send("ask", { skill: "book", input: { name: "Oslo" } });
  expect([stateOf(task), statusData(task).fields]).toEqual(["INPUT_REQUIRED", ["nights"]]);
  await expect(sam.answer(task, { name: "Rome", nights: 2 })).rejects.toMatchObject({ fields: ["name"] });
  await expect(sam.answer(task, { Name: "Rome", nights: 2 })).rejects.toMatchObject({ fields: ["Name"] });
  await expect(sam.answer(task, { nights: "two" })).rejects.toMatchObject({ fields: ["nights"] });
  expect(artifactOf(await sam.answer(task, { nights: 2 }), "result").artifacts.text).toBe("Oslo 2");
});

test("a scope and an approval travel up, and the chain goes on by itself", async () => {
  const task = await sam.send("ask", reading("restricted"));
  expect(statusData(task)).toMatchObject({
    needs: ["approval:counsel", "scope:docs.confidential"],
    approvals: [{ agent: "legal", role: "counsel" }],
  });
  const stronger = await server.as("sam", stepped);
  expect(statusData(await stronger.answer(task)).needs).toEqual(["approval:counsel"]);
  const stream = stronger.subscribe(task.id);
  await stream.next();
  await (await legal.as("cleo", counsel)).approve(statusData(task).approvals[0].id);
  expect(stateOf((await collect(stream)).at(-1).statusUpdate)).toBe("COMPLETED");
});

test("cancel travels down, from a running task and from a parked one", async () => {
  for (const asked of [
    { skill: "wait", input: randomUUID() },
    { skill: "book", input: {} },
  ]) {
    const task = await sam.start("ask", asked);
    await expect.poll(() => calleeTask(task)).toBeDefined();
    await sam.cancel(task.id);
    await expect.poll(async () => stateOf(await calleeTask(task))).toBe("CANCELED");
  }
});

test("after a restart the task asks for the token, and takes up the same task of the callee", async () => {
  const own = world.caller(entries, { config: { limits: { drainSeconds: 0.05 } } });
  const first = await own.serve(front);
  const [key, owner] = [randomUUID(), await first.as("sam")];
  const [task, doomed] = [
    await owner.start("ask", { skill: "wait", input: key }),
    await owner.send("ask", { skill: "book", input: {} }),
  ];
  const watching = await (await first.as("sam", stepped)).send("ask", reading("restricted"));
  await expect.poll(() => ran).toContain(key);
  await first.close();

  const second = await own.serve(front);
  const again = await second.as("sam");
  for (const { id } of [task, watching])
    await expect.poll(async () => (await again.get(id)).status.message?.parts[1].data.freshToken).toBe(true);
  held.open(key);
  expect(artifactOf(await again.answer(task), "result").artifacts.text).toBe(key);
  expect(ran.filter((each) => each === key)).toHaveLength(1);

  await (await second.as("otto", { groups: ["operators"] })).cancel(doomed.id);
  await expect
    .poll(() => own.audit({ taskId: doomed.id, outcome: "deny" }))
    .toMatchObject([{ kind: "call", reason: expect.stringContaining("did not reach legal") }]);
});

test("a silent agent is handed off to its team, and an operator can list that", async () => {
  const task = await (await server.as("sam")).send("ask", {
    agent: "silent",
    skill: "any",
    input: "x",
    holds: "internal",
  });
  expect([stateOf(task), statusData(task).handOff]).toEqual([
    "FAILED",
    { agent: "silent", team: "Night shift", contact: "night@acme.test" },
  ]);
  const { tasks } = await (await server.as("ivy", { groups: ["operators", "interns"] })).list({
    contextId: task.contextId,
  });
  expect([tasks[0].metadata, statusData(tasks[0]).handOff.team]).toEqual([{ withheld: true }, "Night shift"]);
});

test("a sidecar gets no token", async () => {
  await sam.send("ask", { agent: "plain", skill: "echo", input: "x" });
  expect(plain.messages).toHaveLength(1);
  expect(plain.calls.map(({ headers }) => headers.authorization).filter(Boolean)).toEqual([]);
});

test("a loop stops at the depth limit", async () => {
  const { url, config } = await world.fixedAddress();
  let depth = 0;
  const loop = skill(
    "loop",
    (text, task) => ++depth && task.call("again", { agent: "self", skill: "loop", input: text }),
  );
  const looping = await world
    .caller({ self: { url, audience: "legal" } }, { config: { ...config, limits: { callDepth: 3 } } })
    .serve(agentOf(loop));
  const task = await (await looping.as("sam")).send("loop");
  expect([stateOf(task), depth]).toEqual(["FAILED", 4]);
  expect(looping.logs.map(({ msg }) => msg).join()).toContain("limits.callDepth");
});

test.each([
  ["is not sent again to an agent that may run it twice", false, "FAILED", 1],
  ["is sent again, under the same id, to one that runs it once", true, "COMPLETED", 2],
])("a message whose fate is unknown %s", async (_name, onceOnly, state, sends) => {
  const ids: string[] = [];
  const callee = createServer(async (request, response) => {
    const reply = (body: object) => response.setHeader("content-type", "application/json").end(JSON.stringify(body));
    if (request.method === "GET")
      return reply({
        ...plain.card,
        capabilities: {},
        supportedInterfaces: [{ url, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" }],
      });
    ids.push(JSON.parse(Buffer.concat(await request.toArray()).toString()).message.messageId);
    if (ids.length > 1) reply({ message: { messageId: "r", role: "ROLE_AGENT", parts: [{ text: "done" }] } });
  });
  const port = await sparePort();
  const url = `http://127.0.0.1:${port}`;
  callee.listen(port, "127.0.0.1");
  const own = world.caller({ legal: { url, onceOnly } }, { config: { limits: { drainSeconds: 0.05 } } });
  const first = await own.serve(front);
  const task = await (await first.as("sam")).start("ask", { skill: "chat", input: "pay" });
  await expect.poll(() => ids).toHaveLength(1);
  await first.close();

  const again = await (await own.serve(front)).as("sam");
  await expect.poll(async () => stateOf(await again.get(task.id))).toBe(state);
  expect(ids).toEqual(Array(sends).fill(ids[0]));
  if (!onceOnly) expect(statusText(await again.get(task.id))).toContain('"down" was cut off');
  callee.close().closeAllConnections();
});
