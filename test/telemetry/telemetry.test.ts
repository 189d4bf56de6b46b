/** What a collector gets from `warden serve`. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { attribute } from "../../src/telemetry/names.js";
import { bindings, collect, message, stateOf, statusData } from "../support/caller.js";
import { projectRoot } from "../support/command.js";
import { newTrace, type Span, startCollector } from "../support/otlp.js";
import { startReceiver, webhooksOf } from "../support/receiver.js";
import { counsel, createWorld } from "../support/site.js";

const world = await createWorld();
const [collector, searched, receiver] = await Promise.all([startCollector(), startCollector(), startReceiver()]);
const agent = join(projectRoot, "test/agents/traced.js");
const site = world.site({ config: { agent, push: { allow: [receiver.origin] } } });
const server = await site.spawn(collector.env);
const named = (spans: Span[], name: string) => spans.find((span) => span.name === name) as Span;
const patiently = { timeout: 20_000 };

/** A caller in a trace of their own. */
async function traced(user = "sam", options = {}, at = server) {
  const trace = newTrace();
  return { ...trace, ...(await at.as(user, { ...options, headers: trace.headers })) };
}

describe.each(bindings)("on %s", (binding) => {
  const rpc = {
    "rpc.system.name": { GRPC: "grpc", JSONRPC: "jsonrpc", "HTTP+JSON": "http_json" }[binding],
    "rpc.method": binding === "GRPC" ? "lf.a2a.v1.A2AService/SendMessage" : "SendMessage",
  };

  test("a plain call is five spans in the caller's trace, and no line in the log", async () => {
    const sam = await traced("sam", { binding });
    const task = await sam.send("read", { name: "a" }, { messageId: `plain-${binding}` });
    const spans = await collector.shaped(
      sam.traceId,
      `
      SendMessage WORKING
        gate data
        gate identity
        gate skill
        invoke_agent Traced COMPLETED`,
    );
    const ids = { "a2a.task.id": task.id, "gen_ai.conversation.id": task.contextId, "gen_ai.agent.name": "Traced" };
    expect(named(spans, "SendMessage")).toMatchObject({ kind: "server", parentSpanId: sam.spanId, service: "Traced" });
    expect(named(spans, "SendMessage").attributes).toEqual({
      ...rpc,
      ...ids,
      "rpc.status_code": "OK",
      "a2a.method.name": "SendMessage",
      "a2a.protocol.version": "1.0",
      "a2a.message.id": `plain-${binding}`,
      "a2a.task.state": "TASK_STATE_COMPLETED",
    });
    expect(named(spans, "gate identity").attributes).toEqual({
      "warden.decision.outcome": "allow",
      "a2a.tenant": "acme",
      "user.id": "user:corp/sam",
      "warden.workload": "workload:spiffe://acme.test/sales",
    });
    const [record] = await site.audit({ taskId: task.id });
    expect(record.traceId).toBe(sam.traceId);
    expect(named(spans, "gate data").attributes).toEqual({
      "warden.decision.outcome": "allow",
      "warden.decision.id": record.id,
      "warden.decision.rules": ["data.csv:1"],
      "warden.policy.hash": record.policyHash,
    });
    expect(named(spans, "invoke_agent Traced").attributes).toMatchObject({ ...ids, "warden.skill.id": "read" });
    expect(JSON.stringify(server.logs)).not.toContain(sam.traceId);
  });

  test("a denial's id leads to its rule, in the trace and the log", async () => {
    const sam = await traced("sam", { binding });
    const { decisionId } = (await sam.send("read", { name: "hr/pay" }).catch((error) => error)).metadata;
    const spans = await collector.shaped(sam.traceId, "SendMessage\n  gate data\n  gate identity\n  gate skill");
    expect(named(spans, "gate data").attributes).toMatchObject({
      "warden.decision.id": decisionId,
      "warden.decision.outcome": "deny",
      "warden.decision.rules": ["data.csv:4"],
    });
    expect(named(spans, "SendMessage")).toMatchObject({
      failed: false,
      attributes: {
        ...rpc,
        "rpc.status_code": binding === "JSONRPC" ? "-32000" : "PERMISSION_DENIED",
        "error.type": "PERMISSION_DENIED",
        "warden.decision.id": decisionId,
      },
    });
    await expect.poll(() => server.logs).toContainEqual(expect.objectContaining({ decisionId, trace_id: sam.traceId }));
  });
});

test.each([
  ["a bad token", { token: "nonsense" }, (as) => as.send("read"), "identity", "The token is not a signed JWT"],
  ["an unknown skill", {}, (as) => as.send("nope"), "skill", "the skill is unknown"],
  ["a hidden skill", { groups: ["interns"] }, (as) => as.send("staff-only"), "skill", undefined],
  ["an unknown task", {}, (as) => as.get(crypto.randomUUID()), "data", "the caller has no such task"],
])("the refusal of %s has the id of its audit record", async (_name, options, call, gate, cause) => {
  const sam = await traced("sam", options);
  await expect(call(sam)).rejects.toThrow();
  const top = await collector.find((span) => span.traceId === sam.traceId && span.kind === "server");
  const { attributes } = named(collector.trace(sam.traceId), `gate ${gate}`);
  const id = top.attributes["warden.decision.id"];
  expect(attributes).toMatchObject({ "warden.decision.outcome": "deny", "warden.decision.id": id });
  expect(attributes["warden.decision.cause"]).toBe(cause);
  await expect.poll(() => site.audit()).toContainEqual(expect.objectContaining({ id, traceId: sam.traceId }));
});

test("a scope, an approval and a webhook from four traces make one story", async () => {
  const sam = await traced();
  const task = await sam.send("read", { name: "deal", level: "restricted" });
  const [stepped, cleo] = [await traced("sam", { scope: "docs.confidential" }), await traced("cleo", counsel)];
  const [{ id }] = statusData(await stepped.answer(task)).approvals;
  await webhooksOf(await traced("sam", { scope: "docs.confidential" })).create({
    taskId: task.id,
    url: `${receiver.origin}/story`,
  });
  await cleo.approve(id);
  const spans = await collector.shaped(
    sam.traceId,
    `
    SendMessage AUTH_REQUIRED
      approval
      gate data
      gate identity
      gate skill
      resume AUTH_REQUIRED
        gate data
        gate skill
      resume WORKING
        gate data
        gate skill
        invoke_agent Traced COMPLETED
      task
      wait for permission
      wait for permission
      webhook attempt
      webhook attempt
      webhook attempt`,
  );
  const home = { traceId: sam.traceId, spanId: named(spans, "SendMessage").spanId };
  const approve = await collector.find((span) => span.traceId === cleo.traceId && span.name === "Approve");
  expect(approve).toMatchObject({ links: [home], attributes: { "a2a.task.id": task.id } });
  expect(named(spans, "approval")).toMatchObject({
    links: [{ traceId: cleo.traceId, spanId: approve.spanId }],
    attributes: {
      "warden.approval.id": id,
      "warden.approval.role": "counsel",
      "warden.outcome": "approved",
      "user.id": "user:corp/cleo",
      "warden.decision.id": approve.attributes["warden.decision.id"],
    },
  });
  expect(spans.filter(({ name }) => name === "resume")).toMatchObject([
    { links: [{ traceId: stepped.traceId }], attributes: { "warden.resume.cause": "message" } },
    { links: [{ traceId: cleo.traceId }], attributes: { "warden.resume.cause": "approval" } },
  ]);
  const [first, second] = spans.filter(({ name }) => name === "wait for permission") as [Span, Span];
  expect(first.attributes["warden.decision.needs"]).toEqual(["approval:counsel", "scope:docs.confidential"]);
  expect(second.attributes["warden.decision.needs"]).toEqual(["approval:counsel"]);
  expect([first.start, first.end].map(Math.round)).toEqual([
    Date.parse(task.status.timestamp),
    Math.round(second.start),
  ]);
  const whole = named(spans, "task");
  expect(whole.attributes).toMatchObject({ "a2a.task.id": task.id, "a2a.task.state": "TASK_STATE_COMPLETED" });
  expect([whole.start <= first.start, whole.end >= second.end]).toEqual([true, true]);
  expect(receiver.at("/story")[0]?.headers.traceparent).toContain(sam.traceId);
  expect(server.logs.filter(({ taskId }) => taskId === task.id)).toMatchObject(
    ["Task auth required", "Task auth required", "Task working"].map((msg) => ({
      msg,
      trace_id: sam.traceId,
      contextId: task.contextId,
    })),
  );
});

test.each([
  ["rejected", async (task) => (await server.as("cleo", counsel)).reject(statusData(task).approvals[0].id)],
  ["canceled", async (task) => (await server.as("sam")).cancel(task.id)],
])("a task that is %s while it waits says so at home", async (end, act) => {
  const sam = await traced("sam", { scope: "docs.confidential" });
  await act(await sam.send("read", { name: "deal", level: "restricted" }));
  const last = await collector.find((span) => span.traceId === sam.traceId && span.name === `task ${end}`);
  expect(last).toMatchObject({ events: [{ "a2a.task.state": `TASK_STATE_${end.toUpperCase()}` }], links: [{}] });
  expect(named(collector.trace(sam.traceId), "wait for permission")).toBeDefined();
  expect(named(collector.trace(sam.traceId), "approval")?.attributes["warden.outcome"]).toBe(
    end === "rejected" ? end : undefined,
  );
});

test.each(["1", "500"])("%s chunks and progress reports make the same spans and events", async (count) => {
  const sam = await traced();
  expect((await collect(sam.stream(message("chatty", count)))).length).toBeGreaterThan(2 * Number(count));
  await collector.shaped(
    sam.traceId,
    "SendStreamingMessage WORKING\n  gate data\n  gate identity\n  gate skill\n  invoke_agent Traced COMPLETED",
  );
});

test("the spans of a skill and its libraries nest", async () => {
  const sam = await traced();
  await sam.send("nested");
  const spans = await collector.shaped(
    sam.traceId,
    `
    SendMessage WORKING
      gate data
        lookup
      gate identity
      gate skill
      invoke_agent Traced COMPLETED
        outer
          step fetch
            query`,
  );
  expect(named(spans, "step fetch").attributes["warden.step.name"]).toBe("fetch:42");
});

test("a replay shows no step again, and counts no usage again", async () => {
  const sam = await traced();
  const task = await sam.answer(await sam.send("interview"), "yes");
  const spans = await collector.shaped(
    sam.traceId,
    `
    SendMessage
      gate identity
      resume WORKING
        gate data
        gate skill
        invoke_agent Traced COMPLETED
          step write
    SendMessage WORKING
      gate data
      gate identity
      gate skill
      invoke_agent Traced INPUT_REQUIRED
        step think
      task
      wait for input`,
  );
  expect(task.metadata.usage).toMatchObject({ inputTokens: 210, outputTokens: 21 });
  const used = (name) =>
    spans.filter((span) => span.name === name).map(({ attributes }) => attributes["gen_ai.usage.input_tokens"]);
  expect([used("invoke_agent Traced"), used("step write")]).toEqual([[10, undefined], [200]]);
  expect(named(spans, "step write").attributes["gen_ai.request.model"]).toBe("large");
  await expect
    .poll(() => collector.metrics.get("warden.tokens")?.map((point) => Object.values(point).join(" ")), patiently)
    .toEqual([
      "interview small input 10",
      "interview small output 1",
      "interview large input 200",
      "interview large output 20",
    ]);
});

test("a failure's id leads from the task to the span, and to the error's words in the log", async () => {
  const sam = await traced();
  const task = await sam.send("throw");
  const { errorId } = statusData(task);
  const run = await collector.find(({ attributes }) => attributes["warden.error.id"] === errorId);
  expect(run).toMatchObject({ name: "invoke_agent Traced", failed: true, traceId: sam.traceId });
  expect(named(collector.trace(sam.traceId), "step request")).toMatchObject({
    failed: true,
    attributes: { "error.type": "TypeError" },
  });
  expect(server.logs.find((line) => line.errorId === errorId)).toMatchObject({
    trace_id: sam.traceId,
    span_id: run.spanId,
    taskId: task.id,
    contextId: task.contextId,
    err: { message: "the skill's own words", code: "E_OWN" },
  });
  expect(JSON.stringify(collector.bodies)).not.toContain("own words");
});

test("a gate that cannot answer ends its span as an error", async () => {
  const sam = await traced();
  const { errorId } = (await sam.send("blind").catch((error) => error)).metadata;
  const spans = await collector.shaped(sam.traceId, "SendMessage\n  gate data\n  gate identity\n  gate skill");
  const failed = { failed: true, attributes: { "warden.error.id": errorId } };
  expect([named(spans, "gate data"), named(spans, "SendMessage")]).toMatchObject([failed, failed]);
});

test("a task that another process recovers stays in its trace", async () => {
  const own = world.site({ config: { agent } });
  const first = await own.spawn(collector.env);
  const sam = await traced("sam", {}, first);
  const task = await sam.start("hold", join(own.path, "go"));
  await expect.poll(async () => (await sam.get(task.id)).status.message, patiently).toBeDefined();
  await collector.find((span) => span.traceId === sam.traceId && span.name === "step before");
  await first.stop("SIGKILL");
  writeFileSync(join(own.path, "go"), "");
  await own.spawn(collector.env);
  const run = await collector.find((span) => span.traceId === sam.traceId && span.name === "invoke_agent Traced");
  const spans = collector.trace(sam.traceId);
  expect(named(spans, "resume")).toMatchObject({
    spanId: run.parentSpanId,
    parentSpanId: named(spans, "SendMessage").spanId,
    attributes: { "warden.resume.cause": "crash", "a2a.task.id": task.id },
  });
  expect(spans.map(({ name }) => name).filter((name) => name.startsWith("step"))).toEqual(["step before", "step held"]);
});

test("no content, token or key is in a span, a metric or the log, even at its most talkative", async () => {
  const place = world.site({ config: { agent, push: { allow: [receiver.origin] } } });
  const loud = await place.spawn({ ...searched.env, WARDEN_LOG_LEVEL: "trace" });
  const canary = "canary in the mine";
  const secrets = ["canary", readFileSync(world.pki.server.keyFile, "utf8").split("\n")[1]];
  const cleo = await loud.as("cleo", counsel);
  for (const binding of bindings) {
    const sam = await loud.as("sam", { binding, scope: "docs.confidential", headers: { baggage: "note=canary" } });
    secrets.push(...sam.token.split(".").slice(1));
    const refused = [
      sam.send("read", { name: "hr/canary" }),
      sam.send("read", { name: { canary }, canary }),
      sam.send("read", { name: "canary", level: "canary" }),
      sam.send(canary),
      sam.send("blind", canary),
      sam.get(canary),
      (await loud.as("sam", { binding, token: "canary.canary.canary" })).send("read"),
    ].map((call) => expect(call).rejects.toThrow());
    await Promise.all(refused);
    for (const skill of ["throw", "forget", "decline", "answer"])
      await sam.send(skill, canary, { metadata: { skillId: skill, canary } });
    await sam.answer(await sam.send("interview", canary), canary);
    const task = await sam.send("read", { name: "canary", level: "restricted" });
    receiver.answers.set("/canary?canary", () => 500);
    const authentication = { scheme: "Bearer", credentials: "canary" };
    await webhooksOf(sam).create({
      taskId: task.id,
      url: `${receiver.origin}/canary?canary`,
      token: "canary",
      authentication,
    });
    await cleo.reject(statusData(task).approvals[0].id, canary);
    expect(stateOf(await sam.get(task.id))).toBe("REJECTED");
  }
  await searched.find((span) => span.name === "webhook attempt" && span.failed);
  expect(await loud.stop("SIGTERM")).toBe(0);

  const signals = {
    traces: JSON.stringify(searched.bodies.filter(({ path }) => path === "/v1/traces")),
    metrics: JSON.stringify(searched.bodies.filter(({ path }) => path === "/v1/metrics")),
    log: JSON.stringify(loud.logs),
  };
  expect(signals.traces).toContain("warden.approval.id");
  expect(signals.metrics).toContain("warden.tokens");
  expect(signals.log).toMatch(/the socket closed.*nobody waits/);
  const leaks = Object.entries(signals).flatMap(([signal, text]) =>
    secrets
      .filter((secret) => text.includes(secret))
      .map((secret) => `${signal}: ${text.split(secret)[0]?.slice(-200)}`),
  );
  expect(leaks).toEqual([]);
});

test("a caller cannot put its own text in place of a task id", async () => {
  const { traceId, headers } = newTrace();
  const sam = await server.as("sam", { headers });
  await expect(sam.answer({ id: "x".repeat(900_000) })).rejects.toThrow();
  const call = await collector.find((span) => span.traceId === traceId && span.kind === "server");
  expect(call.attributes["a2a.task.id"]?.length).toBeUndefined();
});

test("a caller cannot make the labels grow", async () => {
  const sam = await server.as("sam");
  await Promise.all(Array.from({ length: 70 }, (_, index) => sam.send("answer", `model-${index}`)));
  await Promise.allSettled(Array.from({ length: 10 }, (_, index) => sam.send(`skill-${index}`)));
  const inputs = () =>
    (collector.metrics.get("warden.tokens") ?? []).filter(
      (point) => point["warden.skill.id"] === "answer" && point["gen_ai.token.type"] === "input",
    );
  await expect.poll(() => inputs().reduce((sum, { value }) => sum + value, 0), patiently).toBe(210);
  expect(inputs().length).toBeLessThanOrEqual(51);
  const labels = [...collector.metrics.values()].flat().flatMap(({ value: _, ...point }) => Object.values(point));
  expect(labels.filter((label) => /skill-\d|corp\/|acme|\w{8}-\w{4}/.test(String(label)))).toEqual([]);
});

test("the manual lists every attribute and metric, and each that was sent is defined", () => {
  const manual = readFileSync(join(projectRoot, "docs/observability.md"), "utf8");
  const sent = new Set(collector.spans.flatMap(({ attributes }) => Object.keys(attributes)));
  expect(Object.values(attribute)).toEqual(expect.arrayContaining([...sent]));
  expect([...collector.metrics.keys()]).toEqual(
    expect.arrayContaining([
      "rpc.server.call.duration",
      "warden.tasks",
      "warden.decisions",
      "warden.task.wait.duration",
      "warden.streams.open",
      "warden.store.queue.depth",
      "warden.store.commit.duration",
      "warden.outbox.lag",
      "warden.certificate.expiry",
    ]),
  );
  const names = [...Object.values(attribute), ...collector.metrics.keys()];
  expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});
