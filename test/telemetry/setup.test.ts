/** The `OTEL_*` variables, collectors that fail, and programs that run servers themselves. */
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { connect, stateOf } from "../support/caller.js";
import { projectRoot, warden } from "../support/command.js";
import { newTrace, outlineOf, startCollector } from "../support/otlp.js";
import { sparePort } from "../support/ports.js";
import { createWorld } from "../support/site.js";

const world = await createWorld();
const [collector, slow, dead, unused, restarting] = await Promise.all(Array.from({ length: 5 }, startCollector));
dead.settings.hangsUp = true;
slow.settings.delayMs = 60_000;
const site = () => world.site({ config: { agent: join(projectRoot, "test/agents/traced.js") } });
const sent = (path: string) => collector.bodies.filter((body) => body.path === path);

test("an address is enough: protobuf, flushed by SIGTERM, under the names and headers of the variables", async () => {
  const server = await site().spawn({
    OTEL_EXPORTER_OTLP_ENDPOINT: `${collector.url}/plain`,
    OTEL_EXPORTER_OTLP_HEADERS: "x-key=letmein",
    OTEL_BSP_SCHEDULE_DELAY: "600000",
    OTEL_SERVICE_NAME: "renamed",
    OTEL_RESOURCE_ATTRIBUTES: "deployment.environment.name=staging",
    OTEL_NODE_RESOURCE_DETECTORS: "process",
  });
  const task = await (await server.as("sam")).send("read", { name: "a" });
  expect(sent("/plain/v1/traces")).toEqual([]);
  expect(await server.stop("SIGTERM")).toBe(0);
  const [traces, metrics] = [sent("/plain/v1/traces")[0], sent("/plain/v1/metrics")[0]];
  expect(traces?.headers).toMatchObject({ "content-type": "application/x-protobuf", "x-key": "letmein" });
  for (const word of [task.id, "renamed", "staging", "1.2.3"]) expect(traces?.text).toContain(word);
  expect(traces?.text).not.toMatch(/warden\.yaml|process\.command/);
  expect(metrics?.text).toContain("rpc.server.call.duration");
});

test("spans outlast a collector that is away for a few seconds", async () => {
  restarting.settings.hangsUp = true;
  const server = await site().spawn({ ...restarting.env, OTEL_EXPORTER_OTLP_TIMEOUT: "" });
  const { traceId, headers } = newTrace();
  await (await server.as("sam", { headers })).send("read", { name: "a" });
  await sleep(2500);
  restarting.settings.hangsUp = false;
  await expect.poll(() => restarting.trace(traceId), { timeout: 15_000 }).toHaveLength(5);
});

test("OTLP over gRPC, and Zipkin beside it", async () => {
  const got: string[] = [];
  const receiver = new Server();
  const same = (bytes: Buffer) => bytes;
  for (const service of ["trace.v1.TraceService", "metrics.v1.MetricsService"]) {
    const take = ({ request }, answer) => {
      got.push(request.toString());
      answer(null, Buffer.alloc(0));
    };
    receiver.register(`/opentelemetry.proto.collector.${service}/Export`, take, same, same, "unary");
  }
  const port = await promisify(receiver.bindAsync.bind(receiver))("127.0.0.1:0", ServerCredentials.createInsecure());
  onTestFinished(() => receiver.forceShutdown());
  const server = await site().spawn({
    ...collector.env,
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "grpc",
    OTEL_TRACES_EXPORTER: "otlp, Zipkin",
    OTEL_EXPORTER_ZIPKIN_ENDPOINT: `${collector.url}/zipkin`,
  });
  const { id } = await (await server.as("sam")).send("read", { name: "a" });
  await expect.poll(() => got.join()).toContain(id);
  await expect.poll(() => got.join()).toContain("warden.decisions");
  await expect.poll(() => JSON.stringify(sent("/zipkin"))).toContain(id);
});

test("the sampler and the propagator are the variables', and an unsampled call still has its id in the audit log", async () => {
  const place = site();
  const server = await place.spawn({
    ...collector.env,
    OTEL_TRACES_SAMPLER: "parentbased_always_off",
    OTEL_PROPAGATORS: "b3",
  });
  const { traceId, spanId } = newTrace();
  const unsampled = await (await server.as("sam")).send("read", { name: "a" });
  await (await server.as("sam", { headers: { b3: `${traceId}-${spanId}-1` } })).send("read", { name: "a" });
  await expect.poll(() => collector.trace(traceId)).toHaveLength(5);
  const [record] = await place.audit({ taskId: unsampled.id });
  expect([record.traceId.length, collector.trace(record.traceId)]).toEqual([32, []]);
});

test("OTEL_SDK_DISABLED sends nothing", async () => {
  const server = await site().spawn({ ...unused.env, OTEL_SDK_DISABLED: "true" });
  const sam = await server.as("sam");
  expect(stateOf(await sam.answer(await sam.send("interview"), "yes"))).toBe("COMPLETED");
  expect([await server.stop("SIGTERM"), unused.bodies]).toEqual([0, []]);
});

test.each([
  [{ OTEL_TRACES_EXPORTER: "jaeger" }, 'OTEL_TRACES_EXPORTER: "jaeger" is not one of otlp, zipkin, console'],
  [
    { OTEL_METRICS_EXPORTER: "prometheus", OTEL_EXPORTER_PROMETHEUS_PORT: new URL(unused.url).port },
    "Cannot listen for Prometheus",
  ],
  [{ WARDEN_LOG_LEVEL: "loud" }, "WARDEN_LOG_LEVEL must be one of trace, debug"],
])("%j stops the start", async (env, words) => {
  expect(await warden(["serve", "--config", site().configFile], { env })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(words),
  });
});

/** Runs test/agents/embedding.js, which must end by itself. */
function embedding(mode: string, env: object) {
  const program = [join(projectRoot, "test/agents/embedding.js"), mode, ...[1, 2, 3].map(() => site().configFile)];
  const child = spawn(process.execPath, program, { env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const said = async () => JSON.parse((await lines.next()).value);
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  return {
    said,
    log: () => log,
    exited: once(child, "close"),
    goOn: () => child.stdin.write("\n"),
    /** Calls each of its servers, in a trace of its own. */
    async callEach() {
      const [tls, token] = await Promise.all([world.certificateOf("sales"), world.provider.token({ user: "sam" })]);
      const call = async ({ grpc }) => {
        const { traceId, headers } = newTrace();
        await (await connect({ grpc: `localhost:${grpc}`, https: "" }, { tls, token, binding: "GRPC", headers })).send(
          "nested",
        );
        return traceId;
      };
      return Promise.all<string>((await said()).map(call));
    },
  };
}

test.each([
  ["dead", dead.url],
  ["silent", slow.url],
])(
  "a %s collector is logged, and holds up neither a call nor the end of the program",
  async (_name, url) => {
    const program = embedding("twice", { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_BSP_SCHEDULE_DELAY: "20" });
    await program.callEach();
    await expect.poll(program.log).toContain("Spans cannot be exported");
    program.goOn();
    await program.callEach();
    const asked = performance.now();
    program.goOn();
    expect(await program.exited).toEqual([0, null]);
    // The exporter's own limit would be 10 s. The rest is room for a busy machine.
    expect(performance.now() - asked).toBeLessThan(7000);
  },
  60_000,
);

test("a program's own set-up is used, and left working", async () => {
  const program = embedding("own", { ...unused.env, OTEL_TRACES_EXPORTER: "its_own" });
  await program.callEach();
  program.goOn();
  expect(await program.said()).toEqual(
    expect.arrayContaining(["SendMessage", "invoke_agent Guest", "query", "afterwards", "warden.decisions"]),
  );
  expect([await program.exited, unused.bodies]).toEqual([[0, null], []]);
});

test("two servers in a process, and a third after them, each have their spans and share Prometheus's port", async () => {
  const port = await sparePort();
  const prometheus = { OTEL_METRICS_EXPORTER: "prometheus", OTEL_EXPORTER_PROMETHEUS_PORT: String(port) };
  const program = embedding("twice", { ...collector.env, ...prometheus });
  const scrape = async () =>
    (await fetch(`http://127.0.0.1:${port}/metrics`, { headers: { connection: "close" } })).text();
  const running = (page: string) =>
    Array.from(page.matchAll(/^warden_tasks_running\{.*a2a-warden\/(\w+)/gm), ([, name]) => name).sort();
  const traces = await program.callEach();
  const page = await scrape();
  expect(running(page)).toEqual(["One", "Two"]);
  expect(page).toMatch(/^warden_tasks_total\{warden_skill_id="nested",a2a_task_state="TASK_STATE_COMPLETED".* 1$/m);
  expect(page).toMatch(/^warden_decisions_total\{warden_gate="data",warden_decision_outcome="deny".* 0$/m);
  // Bound to 127.0.0.1, in the kernel's spelling.
  const bound = `0100007F:${port.toString(16).toUpperCase().padStart(4, "0")} 00000000:0000 0A`;
  if (process.platform === "linux") expect(readFileSync("/proc/net/tcp", "utf8")).toContain(bound);

  program.goOn();
  traces.push(...(await program.callEach()));
  expect(running(await scrape())).toEqual(["Three"]);
  program.goOn();
  await program.exited;
  for (const [index, name] of ["One", "Two", "Three"].entries()) {
    const spans = collector.trace(traces[index] as string);
    expect(new Set(spans.map(({ service }) => service))).toEqual(new Set([name]));
    expect(outlineOf(spans)).toMatch(/lookup.*outer\n +step fetch\n +query/s);
  }
}, 60_000);

test("a burst of 4,000 calls' spans is not dropped, and the variable for the queue has the last word", async () => {
  const burst = async (name: string, env: object) => {
    const script = `const { tracer, close } = await (await import("./dist/telemetry/start.js")).startTelemetry({ name: "${name}" });
      for (let index = 0; index < 20_000; index++) tracer.startSpan("burst").end();
      setInterval(() => tracer.startSpan("last").end(), 200).unref();
      process.stdin.on("end", close).resume();`;
    const child = spawn(process.execPath, ["--input-type=module", "-e", script], {
      cwd: projectRoot,
      env: { ...process.env, ...collector.env, ...env },
    });
    await collector.find((span) => span.service === name && span.name === "last");
    child.stdin.end();
    await once(child, "close");
    return collector.spans.filter((span) => span.service === name && span.name === "burst").length;
  };
  expect(await burst("usual", {})).toBe(20_000);
  expect(await burst("small", { OTEL_BSP_MAX_QUEUE_SIZE: "100" })).toBeLessThanOrEqual(200);
}, 60_000);

const promtool = (...words: string[]) => spawnSync("promtool", words, { cwd: projectRoot, encoding: "utf8" });

test.skipIf(promtool("--version").error)("promtool accepts the alert rules, and each fires when it should", () => {
  expect(promtool("check", "rules", "docs/alerts.yaml")).toMatchObject({ status: 0 });
  expect(promtool("test", "rules", "test/alerts.yaml")).toMatchObject({ status: 0 });
  const alerts = (file: string) => readFileSync(join(projectRoot, file), "utf8").match(/\bWarden\w+/g);
  expect(alerts("test/alerts.yaml")).toEqual(alerts("docs/alerts.yaml"));
});
