/** Faults that other A2A servers are known for, where no single part of this one could hold them alone. */
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { artifactOf, bindings, collect, message, stateOf } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { rawHttp } from "../support/http.js";
import { newStore, storeKinds, usePostgres } from "../support/postgres.js";
import { startReceiver, webhooksOf, wordFor } from "../support/receiver.js";
import { agentOf, latches, readsDoc, skill } from "../support/skills.js";

const postgres = await usePostgres();
const [world, receiver] = await Promise.all([createChainWorld(), startReceiver()]);
const held = latches();
const agent = agentOf(
  skill("read", () => {}, readsDoc),
  skill("deaf", (text) => held.wait(text)),
  skill("echo", (data, task) => task.artifact("echo", [data]), { input: z.unknown() }),
);
const publish = { grpc: "legal.acme.test:443", https: "https://legal.acme.test" };
const server = await world.site({ config: { publish, push: { allow: [receiver.origin] } } }).serve(agent);

describe.each(bindings)("on %s", (binding) => {
  const as = () => server.as(randomUUID(), { binding });

  /** Follows a task by a stream and a webhook. The function that it returns gives the last word of every reader. */
  async function follow(sam, { id }) {
    await webhooksOf(sam).create({ taskId: id, url: `${receiver.origin}/${id}` });
    const stream = sam.subscribe(id);
    await stream.next();
    return async () => {
      const streamed = (await collect<any>(stream)).map(wordFor).at(-1);
      await expect.poll(() => receiver.story(`/${id}`).at(-1)).toMatch(/^(CANCELED|COMPLETED)$/);
      const listed = (await sam.list()).tasks.find((task) => task.id === id);
      return [streamed, receiver.story(`/${id}`).at(-1), stateOf(await sam.get(id)), stateOf(listed)];
    };
  }

  test.each([
    ["AUTH_REQUIRED", { name: "plan", level: "confidential" }],
    ["INPUT_REQUIRED", {}],
  ])("a task in %s can be read, followed and canceled, and then takes no answer", async (state, input) => {
    const sam = await as();
    const task = await sam.send("read", input);
    expect(stateOf(await sam.get(task.id))).toBe(state);
    const lastWords = await follow(sam, task);
    await sam.cancel(task.id);
    expect(await lastWords()).toEqual(Array(4).fill("CANCELED"));
    await expect(sam.answer(task, { name: "plan" })).rejects.toMatchObject({ reason: "UNSUPPORTED_OPERATION" });
  });

  test.each([0, 2, 5])(
    "a skill that ignores a cancel and ends %i ms later has one end for every reader",
    async (ms) => {
      const [sam, key] = [await as(), randomUUID()];
      const task = await sam.start("deaf", key);
      const lastWords = await follow(sam, task);
      setTimeout(() => held.open(key), ms);
      const told = await sam
        .cancel(task.id)
        .then(stateOf, (error) => (error.reason === "TASK_NOT_CANCELABLE" ? "COMPLETED" : error));
      await held.wait(key);
      expect(await lastWords()).toEqual(Array(4).fill(told));
    },
  );
});

test("a state that does not exist is no filter on gRPC", async () => {
  const sam = await server.as("sam");
  const request = { tenant: "", contextId: "", pageToken: "", status: 99 };
  await expect(sam.client.listTasks(request, sam.options)).rejects.toThrow(/status/);
});

test("the card names the published addresses, whatever the request says of its host", async () => {
  const http = rawHttp(server.https, { tls: { ca: world.pki.server.ca } });
  const headers = { ":authority": "localhost:1", "x-forwarded-host": "other.test", forwarded: "host=other.test" };
  const { json } = await http.get("/.well-known/agent-card.json", headers);
  expect(json.supportedInterfaces.map(({ url }) => url)).toEqual([
    publish.grpc,
    `${publish.https}/jsonrpc`,
    publish.https,
  ]);
});

test.each(storeKinds)("unusual JSON comes back from %s as it went in, after a restart", async (kind) => {
  const text = '{"__proto__":{"":[[],{},null]},"toJSON":1,"\\u0000":"\ufeff\\u0000😀\\n","n":[1e+308,5e-324,-0.1]}';
  const site = world.site({ config: { store: await newStore(kind, postgres) } });
  const before = await site.serve(agent);
  const sent = { message: message("echo", [{ data: JSON.parse(text) }]) };
  const { id } = (await rawHttp(before.https, await before.as("sam")).post("/message:send", sent)).json.task;
  await before.close();
  const after = await site.serve(agent);
  const { json: task } = await rawHttp(after.https, await after.as("sam")).get(`/tasks/${id}`);
  expect(JSON.stringify([task.history[0].parts[0].data, artifactOf(task, "echo")])).toBe(`[${text},[${text}]]`);
});

test("each agent of a chain records the user, the workload that called it, and who acted before", async () => {
  const passing = agentOf(
    skill("echo", (text, task) => task.call("down", { agent: "next", skill: "echo", input: { text } }), {
      input: z.unknown(),
    }),
  );
  const [middleAt, lastAt] = [await world.fixedAddress(), await world.fixedAddress()];
  const calling = ({ url }, config = {}) => world.caller({ next: { url, audience: "legal" } }, { config });
  const sites = [calling(middleAt), calling(lastAt, middleAt.config), world.site({ config: lastAt.config })];
  const [first] = await Promise.all(sites.map((site, hop) => site.serve(hop < 2 ? passing : agent)));
  expect(stateOf(await (await first.as("sam")).send("echo", {}))).toBe("COMPLETED");
  const [sales, front] = ["sales", "front"].map((name) => `workload:spiffe://acme.test/${name}`);
  const invoked = await Promise.all(sites.map(async (site) => (await site.audit())[0]));
  expect(invoked.map(({ user, workload, actors = [] }) => [user, workload, actors.length])).toEqual([
    ["user:corp/sam", sales, 0],
    ["user:corp/sam", front, 1],
    ["user:corp/sam", front, 2],
  ]);
});
