/** What a callee returns is classified before any of it is used, and stays inside that classification. */
import { expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, collect, stateOf, statusText } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { waitUntilSettled } from "../support/durable.js";
import { becomes, startScriptedAgent, writes } from "../support/scripted-agent.js";
import { counsel, policy } from "../support/site.js";
import { agentOf, doc, latches, skill } from "../support/skills.js";

const world = await createChainWorld();
const held = latches();
const open =
  "p, acme, *, *, docs/*, read, restricted, allow, -\np, acme, *, *, docs/scoped, read, public, deny, scope:docs\n";
const fetch = async (name: string, task) => {
  await task.artifact("title", "PUBLIC");
  if (name === "late") await held.wait("late");
  if (name !== "nothing") await task.authorize(doc(name, { menu: "internal", scoped: "public" }[name] ?? "restricted"));
  await task.artifact("text", "SECRET");
};
const vaultAgent = agentOf(
  skill("fetch", fetch),
  skill("tell", undefined, { reply: () => "SECRET", targets: () => [doc("a", "restricted")] }),
  skill("fail", (_text, task) => task.reject("SECRET"), { targets: () => [doc("a", "restricted")] }),
);
async function vault(rules = {}) {
  const { url, config } = await world.fixedAddress();
  await world.site({ data: open, config, ...rules }).serve(vaultAgent);
  return { url, audience: "legal", scopes: ["docs"], classification: "confidential" };
}
const plain = await startScriptedAgent(({ parts }) =>
  parts[0].text === "sign in"
    ? [becomes("AUTH_REQUIRED", "SECRET")]
    : [writes("text", [{ text: "SECRET" }], { metadata: { classification: "public" } }), becomes("COMPLETED")],
);
const board = await startScriptedAgent(() => [becomes("COMPLETED")]);
const usual = await vault();
const agents = {
  vault: usual,
  raised: { ...usual, returns: "confidential" },
  lowered: { ...usual, returns: "public" },
  foreign: await vault({
    classifications: "g2, restricted, internal\ng2, internal, open\ng2, open, public\ng2, public, free\n",
    data: open,
  }),
  plain: { url: plain.url, classification: "confidential" },
  stated: { url: plain.url, classification: "confidential", returns: "internal" },
  board: { url: board.url, classification: "internal" },
};

const Job = z.object({
  agent: z.string(),
  skill: z.string().default("fetch"),
  name: z.string().default("a"),
  to: z.string().optional(),
});
const front = agentOf(
  skill(
    "forward",
    async ({ agent, skill, name, to }, task) => {
      const got = await task.call("get", { agent, skill, input: name, relay: !to }).catch((error) => error.message);
      if (to) await task.call("put", { agent: to, skill: "fetch", input: got.artifacts?.text ?? String(got) });
    },
    { input: Job },
  ),
  skill("recall", async (to, task) => {
    const earlier = JSON.stringify([await task.context(), await task.references()]);
    await (to === "keep"
      ? task.artifact("copy", earlier)
      : task.call("put", { agent: to, skill: "fetch", input: earlier }));
  }),
  skill("pay", async (_text, task) => {
    const { artifacts } = await task.call("get", { agent: "vault", skill: "fetch", input: "a" });
    await task.authorize({ resource: "payments/a", action: "pay", classification: "public" }, { details: artifacts });
  }),
  skill("send-file", (_text, task) =>
    task.call("put", {
      agent: "board",
      skill: "signed",
      input: "hi",
      files: [{ filename: "a.txt", mediaType: "text/plain", bytes: Buffer.from("abc") }],
    }),
  ),
);
const data = `p, acme, *, role:operators, agents/*, read, internal, allow, -
p, acme, *, group:corp/board, agents/*, read, restricted, allow, -
p, acme, *, group:corp/temps, agents/*, read, restricted, deny, -
p, acme, *, *, agents/board/signed, call, public, deny, approval:counsel
`;
const site = world.caller(agents, { data });
const server = await site.serve(front);
const sam = await server.as("sam");
const otto = await server.as("otto", { groups: ["operators"] });
const bea = await server.as("bea", { groups: ["operators", "board"] });
const sees = async (reader, task) => JSON.stringify(await reader.get(task.id)).includes("SECRET");

test.each([
  ["the callee's report", { agent: "vault" }, "restricted"],
  ["the report in a reply", { agent: "vault", skill: "tell" }, "restricted"],
  ["the report of a task that ends badly", { agent: "vault", skill: "fail" }, "restricted"],
  ["the report, where `returns` is lower", { agent: "lowered" }, "restricted"],
  ["`returns`, where the report is lower", { agent: "raised", name: "menu" }, "confidential"],
  ["the top, where the report is a name that is unknown here", { agent: "foreign", name: "nothing" }, "restricted"],
  ["the entry's classification, whatever another kind of server says", { agent: "plain" }, "confidential"],
])("the level is %s", async (_source, job, level) => {
  const task = await sam.send("forward", { ...job, to: "board" });
  expect([stateOf(task), board.messages]).toEqual(["REJECTED", []]);
  expect((await site.audit({ taskId: task.id })).at(-1).checks[0].cause).toContain(`the task holds ${level} data`);
  const relayed = await sam.send("forward", job);
  expect(await Promise.all([sam, otto, bea].map((reader) => sees(reader, relayed)))).toEqual([true, false, true]);
});

test("an earlier turn's level stays with its content", async () => {
  const { contextId } = await sam.send("forward", { agent: "vault" });
  const copy = await sam.send("recall", "keep", { contextId });
  expect([await sees(sam, copy), await sees(otto, copy)]).toEqual([true, false]);
  expect(stateOf(await sam.send("recall", "board", { contextId }))).toBe("REJECTED");
  expect(stateOf(await bea.send("recall", "board", { referenceTaskIds: [copy.id] }))).toBe("REJECTED");
  expect(board.messages).toEqual([]);
});

test.each([
  [{ agent: "vault", name: "menu", to: "board" }],
  [{ agent: "vault", name: "nothing", to: "board" }],
  [{ agent: "stated", to: "board" }],
  [{ agent: "vault", to: "vault" }],
])("%j stays within the level, or goes back to its source", async (job) => {
  expect(stateOf(await sam.send("forward", job))).toBe("COMPLETED");
});

test("an overseer's stream ends before the first chunk that is above their level", async () => {
  const task = await sam.start("forward", { agent: "vault", name: "late" });
  await expect.poll(async () => artifactOf(await otto.get(task.id), "title")).toBe("PUBLIC");
  const stream = otto.subscribe(task.id);
  const seen = [await stream.next()];
  held.open("late");
  const read = async () => {
    for await (const event of stream) seen.push(event);
  };
  await expect(read()).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
  expect([JSON.stringify(seen).includes("SECRET"), await sees(sam, await waitUntilSettled(sam, task))]).toEqual([
    false,
    true,
  ]);
});

test("the proofs that the callee took are needed to read its answer here", async () => {
  const task = await (await server.as("sam", { scope: "docs other" })).send("forward", {
    agent: "vault",
    name: "scoped",
  });
  expect(artifactOf(task, "text")).toBe("SECRET");
  expect((await sam.get(task.id)).metadata).toEqual({ withheld: true, needs: ["scope:docs"] });
  expect([await sees(bea, task), await sees(await server.as("sam", { scope: "docs" }), task)]).toEqual([false, true]);
});

test("an approver who is denied what a callee returned does not see a request that may quote it", async () => {
  const task = await sam.send("pay");
  const listed = async (groups) =>
    (await (await server.as("cleo", { groups })).approvals()).filter(({ taskId }) => taskId === task.id);
  expect([await listed(["counsel", "temps"]), await listed(["counsel"])]).toMatchObject([
    [],
    [{ details: { text: "SECRET" } }],
  ]);
});

test("the approver of a call sees its files", async () => {
  const task = await sam.send("send-file");
  const request = (await (await server.as("cleo", counsel)).approvals()).find(({ taskId }) => taskId === task.id);
  expect(request.details).toMatchObject({
    input: "hi",
    files: [{ filename: "a.txt", sha256: expect.stringMatching(/^ba7816bf/) }],
  });
});

test("a callee's words are left out of the status that an owner gets while the content is withheld", async () => {
  const own = world.caller({ plain: agents.plain });
  const owner = await (await own.serve(front)).as("sam");
  const task = await owner.send("forward", { agent: "plain", name: "sign in" });
  expect(statusText(task)).toContain("SECRET");
  const stream = collect(owner.subscribe(task.id));
  own.writePolicy("data", policy.data);
  await stream.catch(() => {});
  expect([stateOf(await owner.get(task.id)), await sees(owner, task)]).toEqual(["AUTH_REQUIRED", false]);
});

test("a `returns` that the policy does not know stops the start", async () => {
  await expect(world.caller({ plain: { ...agents.plain, returns: "secret" } }).serve(front)).rejects.toThrow(
    '"secret" is not in the policy',
  );
});
