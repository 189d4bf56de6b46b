/** Callers that send only text, and know nothing of our conventions. */
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineAgent } from "../../src/index.js";
import { verifyCard } from "../../src/protocol/card-signature.js";
import { artifactOf, bindings, collect, message, stateOf, statusData, statusText } from "../support/caller.js";
import { rawHttp } from "../support/http.js";
import { counsel, createWorld } from "../support/site.js";
import { agentOf, doc, readsDoc, skill } from "../support/skills.js";
import { v03Client, v03Message } from "../support/v03.js";

async function* rows() {
  yield* [{ n: 1 }, { n: 2 }];
}
const shows = (input, task) => task.artifact("input", { input });
const order = z.object({ item: z.string().describe("What to buy"), speed: z.enum(["slow", "fast"]).default("slow") });
const agent = {
  ...agentOf(
    skill("echo", shows),
    skill("order", shows, { input: order, inputModes: ["application/json"], outputModes: ["application/json"] }),
    skill("phrase", shows, { input: z.string() }),
    skill("read", shows, readsDoc),
    skill("later", (_text, task) => task.authorize(doc("plan", "confidential"))),
    skill("rows", (_text, task) => task.artifact("rows", rows())),
    skill("signed-off", shows, { input: order }),
    skill("short", (text, task) => task.artifact("said", text), { inputModes: ["text"], outputModes: ["text"] }),
    skill("staff-secret", shows, { hidden: true }),
  ),
  route: ({ messageId }) => (messageId === "routed" ? "phrase" : undefined),
  defaultSkill: "echo",
};
const world = await createWorld();
const site = world.site();
const server = await site.serve(agent);
const sam = await server.as("sam");
const inputOf = (task) => artifactOf(task, "input").input;

test("a message that names no skill goes where `route` says, or else to the default skill", async () => {
  const skillOf = async ({ id }) => (await site.audit({ taskId: id }))[0].skill;
  expect(await skillOf(await sam.send(undefined))).toBe("echo");
  expect(await skillOf(await sam.send(undefined, "hi", { messageId: "routed" }))).toBe("phrase");
  await expect(sam.send("misspelt")).rejects.toMatchObject({ reason: "INVALID_ARGUMENT" });
  expect(() => defineAgent({ ...agent, defaultSkill: "none" })).toThrow("defaultSkill: is not the id of one");
});

describe("the address of a skill", () => {
  const cardPath = "/.well-known/agent-card.json";

  test("has a signed card with that skill alone, and HTTP interfaces under it", async () => {
    const http = rawHttp(server.https, { tls: { ca: world.pki.ca } });
    const keys = (await http.get("/.well-known/jwks.json")).json;
    const { skills, supportedInterfaces } = await verifyCard((await http.get(`/skills/order${cardPath}`)).json, keys);
    expect(skills.map(({ id }) => id)).toEqual(["order"]);
    expect(supportedInterfaces.map(({ url }) => new URL(url).pathname)).toEqual([
      "/skills/order/jsonrpc",
      "/skills/order",
    ]);
  });

  test("implies the skill on every binding, and refuses another", async () => {
    const client = await v03Client(`${server.https}/skills/order/`, sam);
    const task = await client.sendMessage({ message: v03Message('{"item": "pens"}') });
    expect(task.artifacts[0].parts[0].data.input).toEqual({ item: "pens", speed: "slow" });
    expect((await client.getAgentCard()).skills).toHaveLength(1);

    const http = rawHttp(server.https, sam);
    const send = async (skillId) =>
      (await http.post("/skills/order/message:send", { message: message(skillId, { item: "ink" }) })).json;
    expect(inputOf((await send(undefined)).task).item).toBe("ink");
    expect(inputOf((await send("order")).task).item).toBe("ink");
    expect((await send("echo")).error.message).toContain("is not order");
  });

  test("does not exist for a hidden skill, just as for an unknown one", async () => {
    const http = rawHttp(server.https, sam);
    const answers = async (id: string) =>
      [
        await http.get(`/skills/${id}${cardPath}`),
        await http.post(`/skills/${id}/message:send`, { message: message(undefined) }),
      ].map(({ status, text }) => [status, text]);
    expect(await answers("staff-secret")).toEqual(await answers("unknown"));
    expect((await answers("unknown")).map(([status]) => status)).toEqual([404, 404]);
  });

  test("never gives the whole agent's card to a client that dropped the id", async () => {
    expect(await rawHttp(server.https, sam).get(`/skills${cardPath}`)).toMatchObject({
      status: 404,
      text: expect.stringContaining("slash"),
    });
  });
});

describe("text for a skill with a schema", () => {
  test.each(['{"item": "pens"}', ' \n{"item": "pens"}\n', '```json\n{"item": "pens"}\n```'])(
    "%j is data",
    async (text) => {
      expect(inputOf(await sam.send("order", text))).toEqual({ item: "pens", speed: "slow" });
    },
  );

  test("is checked like data, by the schema, the policy and the approver", async () => {
    await expect(sam.send("order", '{"item": 7}')).rejects.toMatchObject({ fields: ["item"] });
    await expect(sam.send("read", '{"name": "hr/pay"}')).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
    await sam.send("signed-off", '{"item": "gold"}');
    expect((await (await server.as("cleo", counsel)).approvals())[0].input).toEqual({ item: "gold", speed: "slow" });
  });

  const tooDeep = `${'{"a":'.repeat(40)}1${"}".repeat(40)}`;
  test.each(["some pens", '["pens"]', '{"item": "pens"', '{"item": "a", "n": 1e999}', tooDeep])(
    "other text parks the task with the fields in words (%#)",
    async (text) => {
      const task = await sam.send("order", text);
      expect([stateOf(task), statusData(task).fields]).toEqual(["INPUT_REQUIRED", ["item"]]);
      expect(statusText(task)).toContain("\n- item (string): What to buy\n- speed (one of slow, fast)");
      expect(inputOf(await sam.answer(task, '{"item": "pens", "speed": "fast"}'))).toEqual({
        item: "pens",
        speed: "fast",
      });
    },
  );

  test.each(["echo", "phrase"])("stays text for %s, which takes text", async (id) => {
    expect(inputOf(await sam.send(id, '{"a": 1}'))).toBe('{"a": 1}');
  });
});

describe("a caller who accepts only text", () => {
  const send = (id: string, content: unknown, mode: string) =>
    sam.request({ message: message(id, content), configuration: { acceptedOutputModes: [mode] } });

  test.each(["text/plain", "text"])("written %s, gets data as JSON text", async (mode) => {
    expect(artifactOf(await send("order", { item: "a" }, mode), "input")).toBe('{"input":{"item":"a","speed":"slow"}}');
    expect(artifactOf(await send("rows", "", mode), "rows")).toBe('[{"n":1},{"n":2}]');
    expect(artifactOf(await send("short", [{ text: "a", mediaType: "text" }], mode), "said")).toBe("a");
  });

  test("is not the same as one who accepts only pictures", async () => {
    await expect(send("order", { item: "a" }, "image/png")).rejects.toMatchObject({
      reason: "CONTENT_TYPE_NOT_SUPPORTED",
    });
  });
});

describe.each(bindings)("a stream that meets AUTH_REQUIRED for a scope, on %s", (binding) => {
  const lastState = (events) => stateOf(events.at(-1).task ?? events.at(-1).statusUpdate);

  test.each([
    ["read", { name: "plan", level: "confidential" }],
    ["later", "hi"],
  ])("ends if it is a send's, and stays open if it is a subscription (%s)", async (id, content) => {
    const caller = await server.as("sam", { binding });
    const events = await collect(caller.stream(message(id, content)));
    expect(lastState(events)).toBe("AUTH_REQUIRED");

    const { task } = events[0];
    const subscription = caller.subscribe(task.id);
    await subscription.next();
    await caller.answer(task, "Go on.");
    expect(stateOf((await subscription.next()).value.statusUpdate)).toBe("AUTH_REQUIRED");
    await caller.cancel(task.id);
    expect(lastState(await collect(subscription))).toBe("CANCELED");
  });
});
