/** Old connections are retired, so that a balancer that passes TCP through can move their clients. */
import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { keepaliveMs } from "../../src/transport/grpc/internals.js";
import { artifactOf, collect, connect, message } from "../support/caller.js";
import { advance, freeze } from "../support/clock.js";
import { rawHttp } from "../support/http.js";
import { startProxy } from "../support/proxy.js";
import { createWorld } from "../support/site.js";
import { agentOf, latches, skill } from "../support/skills.js";

const world = await createWorld();
const held = latches();
const replica = (name: string) =>
  world.site({ config: { limits: { connectionSeconds: 60 } } }).serve(
    agentOf(
      skill("where", (_text, task) => task.artifact("replica", name)),
      skill("slow", (key, task) => held.wait(key).then(() => task.artifact("replica", name))),
    ),
  );
const [older, newer] = [await replica("older"), await replica("newer")];
const [tls, token] = [await world.certificateOf("sales"), await world.provider.token()];
const portOf = (address: string) => Number(address.split(":").at(-1));

test("a gRPC channel moves to a new replica with no failed call, and its open stream finishes on the old one", async () => {
  freeze();
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  const balancer = await startProxy(portOf(older.grpc));
  onTestFinished(() => void balancer.close());
  const sam = await connect({ grpc: `localhost:${balancer.port}`, https: "" }, { tls, token, binding: "GRPC" });
  const where = async () => artifactOf(await sam.send("where"), "replica");
  const stream = sam.stream(message("slow", "stream"));
  await stream.next();
  const keepalives = () =>
    timers.mock.calls.filter(([fire, ms]) => ms === keepaliveMs && /sendPing/.test(String(fire)));
  const [[ping]] = keepalives();

  balancer.target = portOf(newer.grpc);
  expect(await where()).toBe("older");
  advance(60_000);
  expect(await Promise.all(Array.from({ length: 30 }, where))).toContain("older");
  await expect.poll(where).toBe("newer");

  // grpc-js pings each minute, and drops a connection whose ping fails.
  // It sets the next timer only when the client has answered.
  timers.mockClear();
  ping();
  await expect.poll(keepalives).toHaveLength(1);
  held.open("stream");
  expect((await collect(stream)).at(-1).statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");
});

test("an old HTTP/1.1 connection closes after its answer, and an old h2 connection gets a GOAWAY", async () => {
  freeze();
  const [h1, h2] = [rawHttp(older.https, { tls, token }, "HTTP/1.1"), rawHttp(older.https, { tls, token })];
  expect((await h1.get("/tasks")).headers.connection).not.toBe("close");
  await h2.get("/tasks");
  const goaway = once(h2.session, "goaway");
  advance(60_000);
  expect(await h1.get("/tasks")).toMatchObject({ status: 200, headers: { connection: "close" } });
  expect((await h1.get("/tasks")).headers.connection).not.toBe("close");
  expect((await h2.get("/tasks")).status).toBe(200);
  expect((await goaway)[0]).toBe(0);
});
