import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { Metadata } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { limitsSchema } from "../../../src/core/limits.js";
import { A2AServiceClient, SubscribeToTaskRequest } from "../../../src/gen/lf/a2a/v1/a2a.js";
import { Outlet } from "../../../src/service/outlet.js";
import { TaskRecord } from "../../../src/task/record.js";
import { channelCredentials, collect, explained, message, stateOf, statusText } from "../../support/caller.js";
import { advance, fireTimers, freeze } from "../../support/clock.js";
import { waitUntilSettled } from "../../support/durable.js";
import { createWorld } from "../../support/site.js";
import { agentOf, latches, skill } from "../../support/skills.js";

const held = latches();
function* repeated(count: number, piece: (n: number) => unknown) {
  for (let n = 0; n < count; n++) yield piece(n);
}
const streamOf = async function* (pieces: Iterable<unknown>) {
  yield* pieces;
};
const plenty = 1_000_000;

/** Each writes until a limit stops it, in a shape that costs the most beyond its content. */
const floods = {
  "tiny chunks": (task) => task.artifact("a", streamOf(repeated(plenty, () => "é"))),
  "large chunks": (task) => task.artifact("a", streamOf(repeated(plenty, () => Buffer.alloc(50_000)))),
  "numbers in data": (task) => task.artifact("a", streamOf(repeated(plenty, () => Array(500).fill({ "": 0.5 })))),
  async "many artifacts"(task) {
    for (let n = 0; n < plenty; n++) await task.artifact(`artifact ${n}`, "");
  },
};

const agent = agentOf(
  skill("echo", (text, task) => task.artifact("echo", text)),
  skill("hold", (key) => held.wait(key)),
  skill("ask", (_text, task) => task.ask("what", { prompt: "What?" })),
  skill("shout", async (key, task) => {
    await held.wait(key);
    for (let n = 0; n < 80; n++) await task.step(`${n}`, () => task.status("x".repeat(80_000)));
    held.open(`${key} said`);
  }),
  skill("flood", (shape, task) => floods[shape](task)),
  skill("tokens", (_text, task) => task.artifact("a", streamOf(repeated(3000, () => "x")))),
  skill("hoard", async (bytes, task) => {
    for (let n = 0; n < 100; n++) await task.step(`step ${n}`, () => "x".repeat(Number(bytes)));
  }),
);

const world = await createWorld();
const exhausted = (limit: string) => ({
  reason: "RESOURCE_EXHAUSTED",
  metadata: { limit },
  retryMs: expect.any(Number),
});

async function serveWith(limits = {}) {
  const site = world.site({ config: { limits: { drainSeconds: 0.1, ...limits } } });
  const server = await site.serve(agent);
  onTestFinished(() => server.close());
  return { site, server, sam: await server.as("sam"), pat: await server.as("pat") };
}

async function burst(count: number, call: () => Promise<any>) {
  const results = await Promise.allSettled(Array.from({ length: count }, call));
  return {
    taken: results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : [])),
    refused: results.flatMap((result) => (result.status === "rejected" ? [result.reason] : [])),
  };
}

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

/** Counts the objects that have had `method` called on them and are still in memory. A spy would keep them there. */
function tracked({ prototype }: any, method: string) {
  const original = prototype[method];
  const seen: WeakRef<object>[] = [];
  prototype[method] = function (...args) {
    seen.push(new WeakRef(this));
    return original.apply(this, args);
  };
  onTestFinished(() => void Object.assign(prototype, { [method]: original }));
  return () => {
    collectGarbage();
    return new Set(seen.flatMap((each) => each.deref() ?? [])).size;
  };
}

describe("a noisy caller is refused, and others are not", () => {
  test("calls per second", async () => {
    const { site, sam, pat } = await serveWith({ callsPerSecond: 2 });
    freeze();
    const { taken, refused } = await burst(40, () => sam.send("echo"));
    expect(taken).toHaveLength(2);
    expect(refused.at(-1)).toMatchObject(exhausted("callsPerSecond"));
    expect(stateOf(await pat.send("echo"))).toBe("COMPLETED");
    advance(Math.max(...refused.map(({ retryMs }) => retryMs)));
    expect((await sam.list()).totalSize).toBe(taken.length);
    expect(await site.audit({ caller: "corp/sam", outcome: "deny" })).toMatchObject(
      refused.map(() => ({ kind: "limit" })),
    );
  });

  test("running tasks, though a resent message still finds its task", async () => {
    const { sam, pat } = await serveWith({ runningTasks: 3 });
    const sent = { message: message("hold", "running"), configuration: { returnImmediately: true } };
    const first = await sam.request(sent);
    const { taken, refused } = await burst(10, () => sam.start("hold", "running"));
    expect([taken.length, refused[0]]).toMatchObject([2, exhausted("runningTasks")]);
    expect((await sam.request(sent)).id).toBe(first.id);
    expect(stateOf(await pat.send("echo"))).toBe("COMPLETED");
    await sam.cancel(first.id);
    expect(stateOf(await sam.send("echo"))).toBe("COMPLETED");
  });

  test("the server's queue, whose last places are for callers with nothing running", async () => {
    const { server, sam, pat } = await serveWith({ queuedTasks: 10, tenantShare: 1 });
    const { taken, refused } = await burst(20, () => sam.start("hold", "queue"));
    expect([taken.length, refused[0]]).toMatchObject([9, exhausted("queuedTasks")]);
    await pat.start("hold", "queue");
    const lee = await server.as("lee");
    await expect(lee.send("echo")).rejects.toMatchObject(exhausted("queuedTasks"));
    held.open("queue");
    await waitUntilSettled(sam, taken[8]);
    expect(stateOf(await lee.send("echo"))).toBe("COMPLETED");
  });

  test("parked tasks, which can still be answered", async () => {
    const { sam, pat } = await serveWith({ parkedTasks: 2 });
    const [first] = [await sam.send("ask"), await sam.send("ask")];
    await expect(sam.send("ask")).rejects.toMatchObject(exhausted("parkedTasks"));
    expect(stateOf(await pat.send("ask"))).toBe("INPUT_REQUIRED");
    expect(stateOf(await sam.answer(first))).toBe("COMPLETED");
    expect(stateOf(await sam.send("ask"))).toBe("INPUT_REQUIRED");
  });

  test("open streams, even in a burst", async () => {
    const { server, sam } = await serveWith({ openStreams: 3 });
    const { id } = await sam.send("ask");
    const operator = await server.as("olga", { groups: ["operators"] });
    const { taken, refused } = await burst(10, () => operator.subscribe(id).next());
    expect([taken.length, refused[0]]).toMatchObject([3, exhausted("openStreams")]);
    expect((await sam.subscribe(id).next()).value.task.id).toBe(id);
  });
});

describe("streams", () => {
  test.each([
    ["stallSeconds", { streamBufferBytes: 100_000_000 }],
    ["streamBufferBytes", { streamBufferBytes: 1_000_000 }],
  ])("a reader that stops is cut off by %s, and the task goes on", async (limit, limits) => {
    const { server, sam } = await serveWith({ stallSeconds: 700, ...limits });
    const task = await sam.start("shout", limit);
    const client = new A2AServiceClient(server.grpc, channelCredentials(sam.tls));
    onTestFinished(() => client.close());
    const request = SubscribeToTaskRequest.create({ id: task.id });
    const stalled = client.subscribeToTask(request, Metadata.fromHttp2Headers(sam.options.serviceParameters));
    const events = stalled[Symbol.asyncIterator]();
    await events.next();
    const cut = vi.spyOn(Outlet.prototype, "cut");
    onTestFinished(() => cut.mockRestore());
    held.open(limit);
    const isCut = () => {
      // After the cut, the reason waits behind the events already sent for another stallSeconds. That timer must not fire.
      if (limit === "stallSeconds" && cut.mock.calls.length === 0) fireTimers(700_000);
      return cut.mock.calls.length > 0;
    };
    await expect.poll(isCut).toBe(true);
    await expect(collect(events as any).catch(explained)).resolves.toMatchObject(exhausted(limit));
    await held.wait(`${limit} said`);
    expect(stateOf(await waitUntilSettled(sam, task))).toBe("COMPLETED");
  });

  test("a skill that writes faster than its reader reads does not get it cut off", async () => {
    const { sam } = await serveWith({ taskBytes: 75_000, streamBufferBytes: 150_000 });
    const events = await collect(sam.stream(message("tokens")));
    expect([events.length, stateOf(events.at(-1).statusUpdate)]).toEqual([3003, "COMPLETED"]);
  });

  test("closed ones leave nothing behind, and nor do parked tasks", async () => {
    const { sam } = await serveWith({ openStreams: 40 });
    const [outlets, records] = [tracked(Outlet, "push"), tracked(TaskRecord, "apply")];
    const { taken: tasks } = await burst(40, () => sam.send("ask"));
    const hangUps = tasks.map(() => new AbortController());
    await Promise.all(tasks.map(({ id }, n) => sam.subscribe(id, hangUps[n].signal).next()));
    expect(outlets()).toBe(40);
    for (const hangUp of hangUps) hangUp.abort();
    await expect.poll(outlets, { interval: 200 }).toBeLessThanOrEqual(1);
    expect(records()).toBe(0);
    await Promise.all(tasks.map(({ id }) => sam.subscribe(id).next()));
  });
});

describe("sizes", () => {
  test.each(Object.keys(floods))(
    "a task filled with %s is read back by a client with default settings",
    async (shape) => {
      const { sam } = await serveWith();
      const task = await sam.send("flood", shape);
      expect(statusText(task)).toContain("past limits.taskBytes");
      expect((await sam.list({ includeArtifacts: true })).tasks[0].artifacts).toHaveLength(task.artifacts.length);
    },
  );

  test("a page of large tasks is cut to fit, and its token leads on", async () => {
    const { sam } = await serveWith();
    await burst(3, () => sam.send("echo", "x".repeat(900_000)));
    const page = await sam.list({ includeArtifacts: true });
    const rest = await sam.list({ includeArtifacts: true, pageToken: page.nextPageToken });
    expect([page.tasks.length, rest.tasks.length, rest.nextPageToken]).toEqual([2, 1, ""]);
  });

  test("step results have limits, one by one and together", async () => {
    const { sam } = await serveWith({ stepBytes: 10_000, recordBytes: 100_000 });
    expect(statusText(await sam.send("hoard", "20000"))).toContain('"step 0" is past limits.stepBytes');
    expect(statusText(await sam.send("hoard", "9000"))).toContain("past limits.recordBytes");
  });

  test("a time limit that would overflow its timer is refused", () => {
    expect(limitsSchema.safeParse({ runSeconds: 30 * 86_400 }).error?.message).toContain("at most 2000000");
  });
});

test("the manual lists every limit with its default", () => {
  const manual = readFileSync(new URL("../../../docs/operations.md", import.meta.url), "utf8");
  const listed = [...manual.matchAll(/^\| `(\w+)` +\| ([\d.]+)/gm)].map(([, name, value]) => [name, Number(value)]);
  expect(Object.fromEntries(listed)).toEqual(limitsSchema.parse({}));
  for (const name of Object.keys(limitsSchema.shape)) expect(manual).toContain(`| \`${name}\``);
});
