/** A model's loop together with a real callee, and with an operator's retry. */
import { join } from "node:path";
import { generateText, stepCountIs } from "ai";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { agentTool, forTask } from "../../src/ai/index.js";
import { retryTask } from "../../src/operator/retry.js";
import { loadPolicy } from "../../src/policy/load.js";
import { scriptedModel } from "../../src/testing/index.js";
import { artifactOf, stateOf, statusData } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { order, orderTargets } from "../support/models.js";
import { inProcess } from "../support/operator.js";
import { counsel } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const world = await createChainWorld();
const address = await world.fixedAddress();
const done: string[] = [];
const pay = ({ item }, task) => done.push(item) && task.artifact("receipt", `paid for ${item}`);
const input = z.object({ item: z.string() });
const ship = async (_text, task) => {
  done.push(await task.ask("where", { prompt: "Where to?" }));
  await task.artifact("receipt", "shipped");
};
const back = await world
  .site({ config: address.config })
  .serve(
    agentOf(skill("pay", pay, { description: "Pays a bill.", input, targets: orderTargets }), skill("ship", ship)),
  );

const report = ({ results }) => `Done: ${results}`;
const delegating = scriptedModel([{ tool: "pay", input: { item: "gold" } }, report]);
const flaky = scriptedModel([
  order("paper"),
  (request) => (flaky.requests.length === 2 ? Promise.reject(new Error("Overloaded")) : report(request)),
]);
const shipping = scriptedModel([order("gold"), { tool: "ship", input: { message: "Ship it" } }, report]);
const chat = (model) => async (_text, task) => {
  const tools = {
    order: { inputSchema: input, execute: ({ item }) => done.push(item) && "placed", targets: orderTargets },
    pay: await agentTool(task, { agent: "back", skill: "pay" }),
    ship: await agentTool(task, { agent: "back", skill: "ship" }),
  };
  const { text } = await generateText({ ...(await forTask(task, { model, tools })), stopWhen: stepCountIs(5) });
  await task.artifact("answer", text);
};
const site = world.caller({ back: { url: address.url, audience: "legal" } });
const authorized = async (text, task) => {
  await task.authorize(orderTargets({ item: "gold" })[0]);
  await chat(shipping)(text, task);
};
const front = await site.serve(
  agentOf(
    skill("delegating", chat(delegating)),
    skill("flaky", chat(flaky)),
    skill("shipping", chat(shipping)),
    skill("authorized", authorized),
  ),
);
const sam = await front.as("sam");
const answerOf = (id: string) => expect.poll(async () => artifactOf(await sam.get(id), "answer"));

test("an agent's tool is described by its card, and the callee's approval parks the loop", async () => {
  const asked = vi.spyOn(delegating, "doGenerate");
  const waiting = await sam.send("delegating");
  expect(asked.mock.calls[0][0].tools[1]).toMatchObject({
    description: "Pays a bill.",
    inputSchema: { required: ["item"] },
  });
  await (await back.as("cleo", counsel)).approve(statusData(waiting).approvals[0].id);
  await answerOf(waiting.id).toBe("Done: paid for gold");
  expect([done.splice(0), delegating.requests.length]).toEqual([["gold"], 2]);
});

const cleo = await front.as("cleo", counsel);
const approve = async () => cleo.approve((await vi.waitUntil(async () => (await cleo.approvals())[0], 20_000)).id);
const asksWhere = (id: string) => expect.poll(async () => stateOf(await sam.get(id))).toBe("INPUT_REQUIRED");

test("an answer to a callee does not ask again about an order that was approved and placed", async () => {
  const task = await sam.send("shipping");
  await approve();
  await asksWhere(task.id);
  expect(stateOf(await sam.answer(task, "Oslo"))).toBe("COMPLETED");
  expect(done.splice(0)).toEqual(["gold", "Oslo"]);
});

test("an answer still waits for approval if the same target was also approved for the rest of the run", async () => {
  const task = await sam.send("authorized");
  await approve();
  await approve();
  await asksWhere(task.id);
  expect([stateOf(await sam.answer(task, "Oslo")), done.splice(0)]).toEqual(["AUTH_REQUIRED", ["gold"]]);
  await approve();
  await answerOf(task.id).toBe("Done: shipped");
  expect(done.splice(0)).toEqual(["Oslo"]);
});

test("a retry after the model failed asks it again, and repeats no finished call", async () => {
  const failed = await sam.send("flaky");
  expect(stateOf(failed)).toBe("FAILED");
  const policy = await loadPolicy(join(site.path, "policies"));
  const retried = await inProcess(site, (operator) => retryTask(operator, policy, failed.id, []));
  await answerOf(retried.id).toBe("Done: placed");
  expect([retried.again, done.splice(0), flaky.requests.length]).toEqual([["model 2"], ["paper"], 3]);
});
