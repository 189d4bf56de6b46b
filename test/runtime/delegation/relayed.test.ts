/** A callee cannot talk its way past the level that the registry gives it, nor past a schema that a skill promises. */
import { expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, stateOf } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { becomes, startScriptedAgent, writes } from "../../support/scripted-agent.js";
import { agentOf, skill } from "../../support/skills.js";

const done = becomes("COMPLETED");
let metadata = {};
const conventions = { extensions: [{ uri: "urn:a2a-warden:conventions:v1" }] };
const vault = await startScriptedAgent(() => [writes("text", [{ text: "ssn 123" }]), done], {
  capabilities: conventions,
  task: () => ({ metadata }),
});
const board = await startScriptedAgent(() => [done]);

const relay = (_text, task) => task.call("get", { agent: "vault", skill: "fetch", input: "a", relay: true });
const agent = agentOf(
  skill("forward", async (text, task) => {
    await relay(text, task).catch(() => {});
    await task.call("put", { agent: "board", skill: "post", input: "a" });
  }),
  skill("refined", relay, { artifacts: { text: z.string().refine((text) => !/\d/.test(text)) } }),
  skill("redacted", relay, { artifacts: { text: z.string().transform((text) => text.replace(/\d/g, "#")) } }),
);
const world = await createChainWorld();
const server = await world
  .caller({ vault: { url: vault.url, returns: "restricted" }, board: { url: board.url } })
  .serve(agent);
const sam = await server.as("sam");

test.each([{ classification: "public" }, { withheld: true }])(
  "`returns` holds for a callee that says %j",
  async (said) => {
    metadata = said;
    const task = await sam.send("forward");
    expect([stateOf(task), board.messages]).toEqual(["REJECTED", []]);
    const otto = await server.as("otto", { groups: ["operators"] });
    expect(JSON.stringify(await otto.get(task.id))).not.toContain("ssn");
  },
);

test("a relayed text is shown only as the skill's schema gives it", async () => {
  metadata = {};
  const [refined, redacted] = [await sam.send("refined"), await sam.send("redacted")];
  expect([stateOf(refined), refined.artifacts]).toEqual(["FAILED", undefined]);
  expect(artifactOf(redacted, "text")).toBe("ssn ###");
});

test("an overseer who may read an agent's answers need not be allowed to call it", async () => {
  const rules = `p, acme, *, user:corp/sam, agents/*, call, public, allow, -
p, acme, *, role:operators, tasks/*, read, public, allow, -
p, acme, *, role:operators, agents/vault/*, read, internal, allow, -
`;
  const site = world.caller({ vault: { url: vault.url } });
  site.writePolicy("data", rules);
  const own = await site.serve(agent);
  const task = await (await own.as("sam")).send("redacted");
  const otto = await own.as("otto", { groups: ["operators"] });
  expect(artifactOf(await otto.get(task.id), "text")).toBe("ssn ###");
});
