/** `task.usage`, and a chain of agents as one trace. */
import { once } from "node:events";
import { Metadata } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { A2AServiceClient } from "../../src/gen/lf/a2a/v1/a2a.js";
import { sumUsage, usageIn } from "../../src/protocol/usage.js";
import { channelCredentials, collect, message, stateOf, statusData } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { newTrace, outlineOf, startCollector } from "../support/otlp.js";
import { startReceiver } from "../support/receiver.js";
import { agentOf, doc, skill } from "../support/skills.js";

const [world, collector, receiver] = await Promise.all([createChainWorld(), startCollector(), startReceiver()]);
const source = (name: string, skills: string) => `import { defineAgent, defineSkill } from "a2a-warden";
import { z } from "zod";
const skill = (id, rest) => defineSkill({ id, description: id, targets: () => [], ...rest });
export default defineAgent({ name: "${name}", description: "For tests.", version: "1.0.0", skills: [${skills}] });`;
const back = source(
  "Back",
  `skill("pay", { async run(_, task) {
    task.usage({ model: "large", inputTokens: 100, outputTokens: 10 });
    await task.authorize({ resource: "payments/1", action: "pay", classification: "public" });
    task.usage({ model: "large", inputTokens: 100, outputTokens: 10 });
  } }),
  skill("fail", { run(_, task) { task.usage({ model: "large", inputTokens: 50 }); throw new Error("no"); } }),
  skill("two", { async run(_, task) {
    const use = (model, inputTokens) => task.usage({ model, inputTokens });
    await task.step("think", () => [use("large", 4000), use("small", 700), use("large", 4000)].length);
    use("small", 899);
  } }),
  skill("hold", { run: (_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", resolve)) }),
  skill("decline", { run: (text, task) => task.reject(text) }),
  skill("strict", { input: z.strictObject({}), run() {} }),
  skill("chat", { reply(_, { usage }) { usage({ model: "small", inputTokens: 5 }); return "hi"; } })`,
);
const front = source(
  "Front",
  `skill("ask", { async run(skills, task) {
    task.usage({ model: "small", inputTokens: 1, outputTokens: 1 });
    for (const skill of skills.split(" ")) await task.call(skill, { agent: "back", skill, input: "x" }).catch(() => {});
  } }),
  skill("pass", { run: (skill, task) =>
    task.call("on", { agent: "back", skill, input: skill === "strict" ? { canary: 1 } : "a: canary\\ncanary" }) })`,
);
const address = await world.fixedAddress();
const callee = await world.site({ config: address.config, files: { "agent.js": back } }).spawn(collector.env);
const site = world.caller({ back: { url: address.url, audience: "legal" } }, { files: { "agent.js": front } });
const caller = await site.spawn(collector.env);
const patiently = { timeout: 20_000 };

/** What someone gets who sums the spans of a trace. */
function inputTokensByModel(spans) {
  const sums = {};
  for (const { attributes } of spans) {
    const { "gen_ai.request.model": model, "gen_ai.usage.input_tokens": tokens } = attributes;
    if (tokens !== undefined) sums[model] = (sums[model] ?? 0) + tokens;
  }
  return sums;
}

test("a chain that waits for an approval is one trace, and its usage is summed once", async () => {
  const { traceId, headers } = newTrace();
  const sam = await caller.as("sam", { headers });
  const parked = await sam.send("ask", "pay");
  expect(parked.metadata.usage).toMatchObject({ inputTokens: 101, outputTokens: 11 });
  await (await callee.as("cleo", { groups: ["counsel"] })).approve(statusData(parked).approvals[0].id);
  const done = (service: string) =>
    collector.find(
      (span) =>
        span.traceId === traceId &&
        span.name === `invoke_agent ${service}` &&
        span.events[0]?.["a2a.task.state"] === "TASK_STATE_COMPLETED",
    );
  const [, below] = [await done("Front"), await done("Back")];
  expect((await (await caller.as("sam")).get(parked.id)).metadata.usage).toEqual({
    inputTokens: 201,
    outputTokens: 21,
    models: [
      { model: "small", inputTokens: 1, outputTokens: 1 },
      { model: "large", inputTokens: 200, outputTokens: 20 },
    ],
  });

  await expect.poll(() => outlineOf(collector.trace(traceId)).match(/^\S/gm), patiently).toHaveLength(1);
  const spans = collector.trace(traceId);
  const calls = spans.filter(({ name }) => name === "invoke_agent back");
  const call = {
    kind: "client",
    attributes: { "warden.callee.task.id": below.attributes["a2a.task.id"], "warden.callee.input_tokens": 100 },
  };
  expect(calls).toMatchObject([call, call]);
  expect(inputTokensByModel(spans)).toEqual({ small: 1, large: 200 });
  expect(spans.find(({ name }) => name === "SendStreamingMessage")).toMatchObject({
    service: "Back",
    parentSpanId: calls[0]?.spanId,
  });
  const atFront = (name: string) => spans.find((span) => span.service === "Front" && span.name === name)?.attributes;
  expect(atFront("wait for permission")).toMatchObject({
    "warden.wait.agents": ["back"],
    "warden.decision.needs": ["approval:counsel"],
  });
  expect(atFront("resume")).toMatchObject({ "warden.resume.cause": "callee" });
});

test("the spans of a chain that used two models sum to its tokens, by model", async () => {
  const { traceId, headers } = newTrace();
  await (await caller.as("sam", { headers })).send("ask", "two");
  for (const name of ["invoke_agent Front", "invoke_agent Back"])
    await collector.find((span) => span.traceId === traceId && span.name === name);
  expect(inputTokensByModel(collector.trace(traceId))).toEqual({ small: 1600, large: 8000 });
});

test("a gRPC call that passes its deadline says so in its span and its metric", async () => {
  const { traceId, headers } = newTrace();
  const sam = await callee.as("sam");
  const task = await sam.start("hold");
  const client = new A2AServiceClient(callee.grpc, channelCredentials(sam.tls));
  onTestFinished(() => client.close());
  const metadata = Metadata.fromHttp2Headers({ ...sam.options.serviceParameters, ...headers, "a2a-version": "1.0" });
  metadata.set("grpc-timeout", "800m");
  const stream = client.subscribeToTask({ id: task.id, tenant: "" }, metadata);
  // A client cancels at its own deadline, a little before the server's. On a slow machine the server's comes first.
  stream.once("data", () => setTimeout(() => stream.cancel(), 650));
  await once(stream, "error");
  const exceeded = { "rpc.status_code": "DEADLINE_EXCEEDED", "error.type": "DEADLINE_EXCEEDED" };
  const span = await collector.find((each) => each.traceId === traceId && each.kind === "server");
  expect(span).toMatchObject({ failed: true, attributes: exceeded });
  // Both servers send this metric, so the latest points may be either's.
  const isCounted = ({ path, text }) => path === "/v1/metrics" && text.includes("DEADLINE_EXCEEDED");
  await expect.poll(() => collector.bodies.some(isCounted), patiently).toBe(true);
});

test("a relayed wait has an audit record, and the cancel that is passed on stays in the trace", async () => {
  const { traceId, headers } = newTrace();
  const parked = await (await caller.as("sam", { headers })).send("ask", "pay");
  expect(await site.audit()).toContainEqual(expect.objectContaining({ id: statusData(parked).decisionId, traceId }));
  await (await caller.as("sam")).cancel(parked.id);
  const passedOn = await collector.find((span) => span.service === "Back" && span.name === "CancelTask");
  expect(passedOn.traceId).toBe(traceId);
});

test("a callee's reply and its failure count too, and a stream's last status has the sum", async () => {
  const events = await collect((await caller.as("sam")).stream(message("ask", "chat fail")));
  expect(events.at(-1).statusUpdate.metadata.usage.models).toEqual([
    { model: "small", inputTokens: 6, outputTokens: 1 },
    { model: "large", inputTokens: 50, outputTokens: 0 },
  ]);
});

test.each([
  ["decline", { code: "rejected", message: "The task at back is rejected…" }],
  ["strict", { code: "INVALID_ARGUMENT", message: "back refused the call (INVALID_ARGUMENT)…" }],
])("what the callee's skill %s says of a request stays out of the caller's log", async (id, err) => {
  const { errorId } = statusData(await (await caller.as("sam")).send("pass", id));
  await expect.poll(() => caller.logs.find((line) => line.errorId === errorId)).toMatchObject({ err });
  expect(JSON.stringify(caller.logs)).not.toContain("canary");
});

const local = await world.site({ config: { push: { allow: [receiver.origin] } } }).serve(
  agentOf(
    skill("secret", (_, task) => task.usage({ model: "large", inputTokens: 7 }), {
      targets: () => [doc("plans", "confidential")],
    }),
    skill("many", (_, task) => {
      for (let index = 0; index < 1000; index++) task.usage({ model: `m${index % 100}`, outputTokens: 1 });
    }),
    skill("wrong", (count, task) => task.usage({ model: "large", inputTokens: Number(count) })),
    skill("chat", undefined, { reply: (_, { usage }) => usage({ model: "__proto__", inputTokens: 2 }) ?? "hi" }),
    skill("free", () => {}),
  ),
);

test("usage is withheld with the content", async () => {
  const task = await (await local.as("sam", { scope: "docs.confidential" })).send("secret");
  expect(task.metadata.usage.inputTokens).toBe(7);
  const operator = await local.as("olga", { groups: ["operators"] });
  expect((await operator.get(task.id)).metadata).toEqual({ withheld: true });
  expect((await operator.list({ contextId: task.contextId })).tasks[0].metadata).toEqual({ withheld: true });
});

test.each(["secret", "chat"])("the webhook of the skill %s gets the usage that its caller does", async (id) => {
  const configuration = { taskPushNotificationConfig: { url: `${receiver.origin}/${id}` } };
  const { metadata } = await (await local.as("sam", { scope: "docs.confidential" })).request({
    message: message(id),
    configuration,
  });
  expect(metadata.usage.models).toHaveLength(1);
  const last = () => Object.values<any>(receiver.at(`/${id}`).at(-1)?.body ?? {})[0]?.metadata;
  await expect.poll(last, patiently).toEqual(metadata);
});

test("equal reports in one run all count, and models past the sixteenth share a name", async () => {
  const { usage } = (await (await local.as("sam")).send("many")).metadata;
  expect([usage.outputTokens, usage.models.length]).toEqual([1000, 17]);
  expect(usage.models.at(-1)).toEqual({ model: "_OTHER", inputTokens: 0, outputTokens: 840 });
});

test("a count that is none fails the task, and a task that reports nothing has no metadata", async () => {
  const sam = await local.as("sam");
  for (const count of ["-1", "1.5", "many"]) expect(stateOf(await sam.send("wrong", count))).toBe("FAILED");
  expect(local.logs.find(({ err }) => err).err.message).toContain("whole numbers");
  expect((await sam.send("free")).metadata).toBeUndefined();
});

test("what another agent reports is checked, and its totals are not believed", () => {
  const usage = (models) => usageIn({ usage: { inputTokens: 999, models } });
  expect(usage([{ model: "a b\u001b", inputTokens: 1 }])).toEqual(
    sumUsage([{ model: "_OTHER", inputTokens: 1, outputTokens: 0 }]),
  );
  for (const models of [[{ model: "a", inputTokens: -1 }], "all", Array(101).fill({ model: "a" })])
    expect(usage(models)).toBeUndefined();
});
