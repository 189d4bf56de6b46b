/** What one skill or the process's surroundings do wrong costs no other task anything. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, openSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { connect, stateOf, statusText } from "../support/caller.js";
import { projectRoot, wardenCommand } from "../support/command.js";
import { waitUntilSettled } from "../support/durable.js";
import { sparePort } from "../support/ports.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";
import { range, statusOf, troubledSite } from "../support/troubled.js";

const world = await createWorld();
const endsOf = (caller, tasks) => Promise.all(tasks.map((task) => waitUntilSettled(caller, task).then(stateOf)));

/** A process whose log is not read, at ports that are chosen for it. */
async function unheard(command: (configFile: string) => string[], stderr: number | "ignore", env = {}) {
  const [grpc, https] = [await sparePort(), await sparePort()];
  const site = troubledSite(world, { listen: { grpc: `127.0.0.1:${grpc}`, https: `127.0.0.1:${https}` } });
  const child = spawn(process.execPath, command(site.configFile), {
    cwd: projectRoot,
    env: { ...process.env, ...env },
    stdio: ["ignore", "ignore", stderr],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const addresses = { grpc: `localhost:${grpc}`, https: `https://localhost:${https}` };
  await expect.poll(() => statusOf(world, addresses, "/readyz").catch(String)).toBe(200);
  const [tls, token] = [await world.certificateOf("sales"), await world.provider.token({ user: "sam" })];
  return { site, exited: once(child, "exit"), sam: await connect(addresses, { tls, token, binding: "GRPC" }) };
}

const served = (configFile: string) => [wardenCommand, "serve", "--config", configFile];
const embedded = (configFile: string) => [
  "--input-type=module",
  "--eval",
  `await (await import("a2a-warden")).startServer(${JSON.stringify(configFile)})`,
];

test.each([
  ["warden serve", served],
  ["startServer", embedded],
])("under %s, an exception that nothing catches ends its own task alone", async (_how, command) => {
  const { site, sam } = await unheard(command, "ignore");
  const tasks = await site.bystanders(sam, 20);
  for (const how of ["timer", "emitter", "promise"]) {
    const task = await sam.send("stray", how);
    expect([stateOf(task), statusText(task)]).toEqual(["FAILED", expect.stringContaining("nothing caught")]);
  }
  expect(statusText(await sam.send("stray", "reject"))).toBe("Declined in a callback");
  site.cue("bystander");
  expect(await endsOf(sam, tasks)).toEqual(Array(20).fill("COMPLETED"));
});

test("a program's own exception still ends a program that runs startServer", async () => {
  const { site, exited } = await unheard(embedded, "ignore");
  site.cue("orphan");
  expect(await exited).toEqual([1, null]);
});

test.each([
  ["an exception that is no task's", (site) => site.cue("orphan"), 1],
  ["SIGTERM, though a library listens for it too", (_site, server) => server.child.kill("SIGTERM"), 0],
])("after %s, warden serve lets running steps finish before it exits", async (_cause, strike, code) => {
  const site = troubledSite(world);
  const server = await site.spawn();
  const tasks = await site.bystanders(await server.as("sam"), 5);
  strike(site, server);
  await expect.poll(() => statusOf(world, server, "/readyz")).toBe(503);
  site.cue("bystander");
  expect(await server.exited).toBe(code);
  const next = await site.serve({ ...agentOf(skill("work", () => {})), name: "Troubled" });
  expect(await endsOf(await next.as("sam"), tasks)).toEqual(Array(5).fill("COMPLETED"));
});

test.runIf(existsSync("/dev/full"))("log lines that a full disk does not take are dropped and counted", async () => {
  const port = await sparePort();
  const prometheus = { OTEL_METRICS_EXPORTER: "prometheus", OTEL_EXPORTER_PROMETHEUS_PORT: String(port) };
  const { sam } = await unheard(served, openSync("/dev/full", "w"), prometheus);
  const failed = await Promise.all(range(50).map(() => sam.send("throw")));
  expect(new Set(failed.map(stateOf))).toEqual(new Set(["FAILED"]));
  expect(stateOf(await sam.send("echo"))).toBe("COMPLETED");
  const page = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  expect(Number(/^warden_log_dropped_total\S* (\d+)/m.exec(page)?.[1])).toBeGreaterThanOrEqual(50);
});

test("a second agent is refused the first one's store, unless it is the same one renamed", async () => {
  const agent = agentOf(skill("echo", () => {}));
  const site = world.site({ config: { renamedFrom: "Old" } });
  await (await site.serve({ ...agent, name: "Old" })).close();
  await (await site.serve({ ...agent, name: "New" })).close();
  await expect(site.serve({ ...agent, name: "Other" })).rejects.toThrow('belongs to the agent "New"');
});
