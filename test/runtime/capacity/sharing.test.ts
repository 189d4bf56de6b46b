/** Callers share a server and a connection, and what one of them does leaves the others their part. */
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { limitsSchema } from "../../../src/core/limits.js";
import { Memory } from "../../../src/runtime/capacity/memory.js";
import { artifactOf, collect, message, stateOf } from "../../support/caller.js";
import { advance, freeze } from "../../support/clock.js";
import { rawHttp } from "../../support/http.js";
import { wordFor } from "../../support/receiver.js";
import { createWorld } from "../../support/site.js";
import { agentOf, latches, skill } from "../../support/skills.js";
import { range } from "../../support/troubled.js";

const held = latches();
const agent = agentOf(
  skill("echo", (text, task) => task.artifact("echo", text)),
  skill("hold", (key) => held.wait(key)),
);
const world = await createWorld();

test("ten users of one tenant cannot take the other tenants' share of the server", async () => {
  const server = await world.site({ config: { limits: { queuedTasks: 100, runningTasks: 10 } } }).serve(agent);
  const fill = async (tenant: string) => {
    let taken = 0;
    for (const n of range(10)) {
      const user = await server.as(`user${n}`, { tenant });
      for (const result of await Promise.allSettled(range(10).map(() => user.start("hold", "share")))) {
        if (result.status === "fulfilled") taken++;
        else expect(result.reason).toMatchObject({ metadata: { limit: "queuedTasks" }, retryMs: 1000 });
      }
    }
    return taken;
  };
  // Each takes nearly three quarters of what it finds.
  expect([await fill("acme"), await fill("globex")]).toEqual([71, 22]);
  expect(stateOf(await (await server.as("ina", { tenant: "initech" })).send("echo"))).toBe("COMPLETED");
  held.open("share");
});

test("canceling 1,200 of 1,300 gRPC streams on one connection leaves the other 100 open", async () => {
  const server = await world.site().serve(agent);
  const sam = await server.as("sam");
  const { id } = await sam.start("hold", "streams");
  const aborts = range(1300).map(() => new AbortController());
  const streams = aborts.map(({ signal }) => sam.subscribe(id, signal));
  await Promise.all(streams.map((stream) => stream.next()));
  for (const abort of aborts.slice(100)) abort.abort();
  await Promise.allSettled(streams.slice(100).map(collect));
  await expect.poll(() => sam.send("echo").then(stateOf, String)).toBe("COMPLETED");
  held.open("streams");
  const rest = await Promise.all(streams.slice(0, 100).map(collect));
  expect(rest.map((events) => events.map(wordFor))).toEqual(Array(100).fill(["COMPLETED"]));
});

test("an idle HTTP/1.1 connection outlasts the five seconds after which Node would close it, and is closed after 75", async () => {
  const server = await world.site().serve(agent);
  const http = rawHttp(server.https, await server.as("sam"), "HTTP/1.1");
  const socketOf = async () => {
    const { out, whole } = http.open("GET", "/healthz");
    const [[socket]] = await Promise.all([once(out.end(), "socket"), whole()]);
    return socket;
  };
  let serverSide: any;
  const noteSocket = ({ socket }: any) => {
    serverSide = socket;
  };
  subscribe("http.server.response.finish", noteSocket);
  onTestFinished(() => void unsubscribe("http.server.response.finish", noteSocket));
  freeze();
  const first = await socketOf();
  // Node closes an idle connection through a time-out on the socket, which does not follow the clock.
  expect(serverSide.timeout ?? 0).toBe(0);
  advance(74_000);
  expect((await socketOf()) === first).toBe(true);
  advance(74_000);
  expect(serverSide.destroyed).toBe(false);
  advance(1000);
  expect(serverSide.destroyed).toBe(true);
});

test("a tenant that fills its share leaves the running tasks of another an equal part", () => {
  const memory = new Memory(limitsSchema.parse({ memoryBytes: 100_000_000 }));
  const [small, large] = ["globex", "acme"].map((tenant) => memory.open({ tenant, owner: tenant }));
  expect([large.grow(76_000_000), large.grow(75_000_000)]).toEqual([false, true]);
  expect([small.grow(38_000_000), small.grow(37_500_000)]).toEqual([false, true]);
});

test("a task that is made again from the same message gets the same idempotency keys, and no other task does", async () => {
  const keyed = agentOf(
    skill("key", (_text, task) => task.step("a", ({ idempotencyKey }) => task.artifact("key", idempotencyKey))),
  );
  const [one, other] = [await world.site().serve(keyed), await world.site().serve(keyed)];
  const keyOf = async (server, user, sent) =>
    artifactOf(await (await server.as(user)).request({ message: sent }), "key");
  const sent = message("key");
  const first = await keyOf(one, "sam", sent);
  expect(await keyOf(other, "sam", sent)).toBe(first);
  expect([await keyOf(one, "pat", sent), await keyOf(one, "sam", message("key"))]).not.toContain(first);
});
