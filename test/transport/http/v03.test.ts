/** A2A 0.3 on the JSON-RPC address, through the official 0.3 client. */
import { describe, expect, test } from "vitest";
import { verifyCard } from "../../../src/protocol/card-signature.js";
import { artifactOf, collect, stateOf } from "../../support/caller.js";
import { eventsIn, rawHttp, reasonIn } from "../../support/http.js";
import { startReceiver } from "../../support/receiver.js";
import { counsel, createWorld } from "../../support/site.js";
import { agentOf, latches, readsDoc, skill } from "../../support/skills.js";
import { v03Client, v03Message } from "../../support/v03.js";

const held = latches();
async function* pieces() {
  yield* ["Once ", "upon"];
}
const agent = {
  ...agentOf(
    skill("echo", (text, task) => task.artifact("echo", text)),
    skill("story", (_text, task) => task.artifact("story", pieces())),
    skill("ask", async (_text, task) => task.artifact("law", await task.ask("law", { prompt: "Which law?" }))),
    skill("wait", async (name, task) => task.artifact("done", await held.wait(name).then(() => name))),
    skill("read", ({ name }, task) => task.artifact("doc", [name]), readsDoc),
    skill("copy", (_text, { files: [file], artifact }) => artifact("copy", file.bytes, file), {
      inputModes: ["image/png"],
    }),
    skill("chat", undefined, { reply: (text, { extensions }) => `${text} ${extensions}` }),
    skill("staff-secret", () => {}, { hidden: true }),
  ),
  defaultSkill: "echo",
  extensions: [{ uri: "urn:test:loud" }],
};
const receiver = await startReceiver();
const world = await createWorld();
const site = world.site({ config: { push: { allow: [receiver.origin] } } });
const server = await site.serve(agent);
const sam = await server.as("sam");
const cleo = await server.as("cleo", counsel);
const open = (who = sam) => v03Client(server.https, who);
const to = (skillId: string, content: unknown = "hi") => ({ message: v03Message(content, { metadata: { skillId } }) });
const outline = (events) => events.map(({ kind, status, final }) => [kind, status?.state, final].join(" ").trim());
const unversioned = { "a2a-version": undefined };

test("a send blocks, passes the same gates, and is audited alike", async () => {
  const client = await open();
  const task = await client.sendMessage({ message: v03Message("hello") });
  expect(task).toMatchObject({
    kind: "task",
    status: { state: "completed" },
    artifacts: [{ name: "echo", parts: [{ kind: "text", text: "hello" }] }],
    history: [{ kind: "message", role: "user", taskId: task.id }],
  });
  expect(await site.audit({ taskId: task.id })).toMatchObject([{ kind: "invoke", outcome: "allow", skill: "echo" }]);
  await expect(client.sendMessage(to("read", { name: "hr/pay" }))).rejects.toThrow("Permission denied");
  await expect((await open(cleo)).getTask({ id: task.id })).rejects.toThrow(/not found/i);
  await expect((await open({ ...sam, token: "forged" })).sendMessage(to("echo"))).rejects.toThrow();
});

test("a reply, a streamed text, a file and data that is no object have their 0.3 forms", async () => {
  const client = await open();
  expect(await client.sendMessage(to("chat"))).toMatchObject({ kind: "message", role: "agent" });
  expect((await client.sendMessage(to("story"))).artifacts[0].parts).toEqual([{ kind: "text", text: "Once upon" }]);
  const file = { kind: "file", file: { bytes: "AAEC", name: "a.png", mimeType: "image/png" } };
  expect((await client.sendMessage(to("copy", [file]))).artifacts[0].parts).toEqual([file]);
  expect((await client.sendMessage(to("read", { name: "a" }))).artifacts[0].parts).toEqual([
    { kind: "data", data: { value: ["a"] }, metadata: { data_part_compat: true } },
  ]);
});

test("a stream marks its last event as final, and a refusal keeps its cause", async () => {
  const client = await open();
  const events = await collect<any>(client.sendMessageStream(to("story")));
  expect([outline(events)[0], outline(events).at(-1)]).toEqual(["task working", "status-update completed true"]);
  expect(events.flatMap(({ artifact }) => artifact?.parts[0].text ?? []).join("")).toBe("Once upon");
  await expect(collect(client.sendMessageStream(to("read", { name: "hr/pay" })))).rejects.toThrow("Permission denied");
});

test("a task that begins in one version goes on in the other", async () => {
  const client = await open();
  const asked = await client.sendMessage(to("ask"));
  expect(asked.status).toMatchObject({ state: "input-required", message: { parts: [{ text: "Which law?" }, {}] } });
  expect(artifactOf(await sam.answer(asked, "Scots"), "law")).toBe("Scots");

  const { id } = await sam.send("ask");
  const done = await client.sendMessage({ message: v03Message("Welsh", { taskId: id }) });
  expect(done.artifacts[0].parts[0].text).toBe("Welsh");
  expect((await client.getTask({ id, historyLength: 1 })).history).toHaveLength(1);
});

test("a task that was not waited for can be subscribed to, or canceled", async () => {
  const client = await open();
  const start = (name: string) => client.sendMessage({ ...to("wait", name), configuration: { blocking: false } });
  const events = client.resubscribeTask({ id: (await start("followed")).id });
  expect((await events.next()).value.status.state).toBe("working");
  held.open("followed");
  expect(outline(await collect(events))).toEqual(["artifact-update", "status-update completed true"]);

  const { id } = await start("canceled");
  expect((await client.cancelTask({ id })).status.state).toBe("canceled");
  expect(stateOf(await sam.get(id))).toBe("CANCELED");
  held.open("canceled");
});

test("a stream stays open for an approval, and is not marked as final meanwhile", async () => {
  const client = await open(await server.as("sam", { scope: "docs.confidential" }));
  const events = client.sendMessageStream(to("read", { name: "plan", level: "restricted" }));
  const { status } = (await events.next()).value;
  expect(status.state).toBe("auth-required");
  await cleo.approve(status.message.parts[1].data.approvals[0].id);
  expect(outline(await collect(events))).toEqual([
    "status-update working false",
    "artifact-update",
    "status-update completed true",
  ]);
});

describe("webhooks", () => {
  test("a receiver gets tasks as application/json, the last with its artifacts", async () => {
    const authentication = { schemes: ["Bearer"], credentials: "secret" };
    const pushNotificationConfig = { url: `${receiver.origin}/inline`, token: "t", authentication };
    const client = await open();
    const { id } = await client.sendMessage({ ...to("echo"), configuration: { pushNotificationConfig } });
    await expect
      .poll(() => receiver.at("/inline").map(({ body }) => body.status.state))
      .toEqual(["working", "completed"]);
    expect(receiver.at("/inline")[1]).toMatchObject({
      headers: { "content-type": "application/json", authorization: "Bearer secret", "x-a2a-notification-token": "t" },
      body: { kind: "task", id, artifacts: [{ parts: [{ kind: "text", text: "hi" }] }] },
    });
    expect((await client.getTaskPushNotificationConfig({ id })).pushNotificationConfig.url).toMatch(/inline$/);
  });

  test("they are set, read, listed and deleted, and a secret is never read back", async () => {
    const client = await open();
    const { id } = await client.sendMessage(to("ask"));
    const url = `${receiver.origin}/set`;
    const shown = { taskId: id, pushNotificationConfig: { id, url } };
    const name = { id, pushNotificationConfigId: id };
    const set = (config) => client.setTaskPushNotificationConfig({ taskId: id, pushNotificationConfig: config });
    expect(await set({ url, token: "secret" })).toEqual(shown);
    expect(await client.getTaskPushNotificationConfig(name)).toEqual(shown);
    expect(await client.listTaskPushNotificationConfig({ id })).toEqual([shown]);
    await client.deleteTaskPushNotificationConfig(name);
    await expect(client.getTaskPushNotificationConfig({ id })).rejects.toThrow();
    await expect(set({ url: "http://127.0.0.1:1/" })).rejects.toThrow("push.allow");
  });

  test("a receiver is not sent content that its registrant may not read", async () => {
    const stronger = await server.as("sam", { scope: "docs.confidential" });
    const { id } = await stronger.send("read", { name: "plan", level: "confidential" });
    const pushNotificationConfig = { url: `${receiver.origin}/weak` };
    await (await open()).setTaskPushNotificationConfig({ taskId: id, pushNotificationConfig });
    await expect
      .poll(() => receiver.at("/weak"))
      .toMatchObject([{ body: { kind: "task", metadata: { withheld: true } } }]);
    expect(JSON.stringify(receiver.at("/weak"))).not.toContain("plan");
  });
});

test("the extended card has the 0.3 fields, and verifies", async () => {
  const card = await (await open()).getAgentCard();
  expect(card).toMatchObject({ protocolVersion: "0.3.0", url: expect.stringMatching(/jsonrpc$/) });
  const { json: keys } = await rawHttp(server.https, sam).get("/.well-known/jwks.json");
  expect((await verifyCard(card, keys)).skills.map(({ id }) => id)).toContain("staff-secret");
});

test("the header chooses the version, and a page on another site cannot call without one", async () => {
  const http = rawHttp(server.https, sam);
  const send = async (headers) => (await http.rpc("message/send", to("echo"), headers)).json;
  for (const version of [undefined, "0.3", "0.3.0"])
    expect((await send({ "a2a-version": version })).result.status.state).toBe("completed");
  expect((await send({ "a2a-version": "1.0" })).error.code).toBe(-32601);
  expect(reasonIn(await send({ "a2a-version": "0.2" }))).toBe("VERSION_NOT_SUPPORTED");
  expect(reasonIn(await send({ ...unversioned, origin: "https://other.test" }))).toBe("VERSION_NOT_SUPPORTED");
  expect(reasonIn(await send({ ...unversioned, "content-type": "text/plain" }))).toBe("CONTENT_TYPE_NOT_SUPPORTED");
  expect(reasonIn((await http.get("/tasks", { "a2a-version": "0.3" })).json)).toBe("VERSION_NOT_SUPPORTED");
});

test("extensions use the 0.3 header", async () => {
  const asked = { ...unversioned, "x-a2a-extensions": "urn:test:loud" };
  const { headers, text } = await rawHttp(server.https, sam).rpc("message/stream", to("chat"), asked);
  expect([headers["x-a2a-extensions"], eventsIn(text)[0].result.parts[0].text]).toEqual([
    "urn:test:loud",
    "hi urn:test:loud",
  ]);
});

test.each([
  [[], "params: must be an object"],
  [{}, "message: must be an object"],
  [{ message: v03Message("a", { role: "agent" }) }, "message.role: must be user"],
  [{ message: v03Message([{ kind: "video" }]) }, "message.parts[0].kind"],
  [{ message: v03Message([{ kind: "text", text: 7 }]) }, "message.parts[0].text"],
  [{ message: v03Message([{ kind: "file", file: { bytes: "AA==", uri: "https://a.test" } }]) }, "either bytes or uri"],
  [{ message: v03Message("a"), configuration: { blocking: "no" } }, "configuration.blocking"],
])("bad params are refused by name (%#)", async (params, cause) => {
  const { json } = await rawHttp(server.https, sam).rpc("message/send", params, unversioned);
  expect(json.error).toMatchObject({ code: -32602, message: expect.stringContaining(cause) });
});
