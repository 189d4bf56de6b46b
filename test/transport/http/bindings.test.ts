/** JSON-RPC and REST on the wire. */
import { describe, expect, test } from "vitest";
import { message } from "../../support/caller.js";
import { expireTimer } from "../../support/clock.js";
import { eventsIn, protocols, rawHttp, reasonIn } from "../../support/http.js";
import { createWorld } from "../../support/site.js";
import { agentOf, skill } from "../../support/skills.js";

const world = await createWorld();
const config = { limits: { messageBytes: 100_000, requestSeconds: 700 }, push: { allow: ["http://127.0.0.1:1"] } };
const server = await world.site({ config }).serve(
  agentOf(
    skill("echo", (text, task) => task.artifact("echo", text)),
    skill("ask", (_text, task) => task.ask("more", { prompt: "More?" })),
  ),
);
const sam = await server.as("sam");
const echo = (content?) => ({ message: message("echo", content) });

describe.each(protocols)("over %s", (protocol) => {
  const client = (who: object = sam) => rawHttp(server.https, who, protocol);

  test("the answer is application/json unless the other type is asked for, and no cache may keep it", async () => {
    const http = client();
    const plain = await http.post("/message:send", echo(), { "content-type": "application/a2a+json; charset=utf-8" });
    expect(plain).toMatchObject({ status: 200, headers: { "content-type": "application/json" } });
    const asked = await http.get("/extendedAgentCard", { accept: "application/a2a+json" });
    expect(asked.headers).toMatchObject({
      "content-type": "application/a2a+json",
      "cache-control": "private, no-store",
    });
  });

  test("JSON-RPC takes a trailing slash, snake_case, unknown fields and a byte order mark", async () => {
    const params = {
      message: { message_id: protocol, role: 1, parts: [{ text: "é" }], metadata: { skillId: "echo" }, x: 1 },
    };
    const body = `\ufeff${JSON.stringify({ jsonrpc: "2.0", id: "a", method: "SendMessage", params })}`;
    const { json } = await client().post("/jsonrpc/", body);
    expect(json).toMatchObject({
      jsonrpc: "2.0",
      id: "a",
      result: { task: { artifacts: [{ parts: [{ text: "é" }] }] } },
    });
  });

  const call = { jsonrpc: "2.0", id: 3, method: "GetTask", params: { id: "none" } };
  test.each([
    ["no body", undefined, -32700, null],
    ["broken JSON", '{"token": s3cret}', -32700, null],
    ["bytes that are not UTF-8", Buffer.from([0x22, 0xff, 0x22]), -32700, null],
    ["a batch", [call], -32600, null],
    ["a notification", { ...call, id: undefined }, -32600, null],
    ["an id that would change", { ...call, id: 2 ** 60 }, -32600, null],
    ["another version of JSON-RPC", { ...call, jsonrpc: "1.0" }, -32600, 3],
    ["an unknown method", { ...call, method: "constructor" }, -32601, 3],
    ["a method that only gRPC has", { ...call, method: "Approve" }, -32601, 3],
    ["params by position", { ...call, params: ["none"] }, -32602, 3],
    ["an unknown task", call, -32001, 3],
    ["an unknown task to stream", { ...call, method: "SubscribeToTask" }, -32001, 3],
  ])("JSON-RPC refuses %s, in a 200", async (_name, body, code, id) => {
    const answer = await client().post("/jsonrpc", body);
    expect(answer).toMatchObject({ status: 200, json: { jsonrpc: "2.0", id, error: { code } } });
    expect(answer.text).not.toContain("s3cret");
  });

  test("a 1.0 call with no version is told about it, by the header's name", async () => {
    const http = client();
    const old = { "a2a-version": undefined };
    const answers = [await http.rpc("SendMessage", {}, old), await http.post("/v1/message:send", {}, old)];
    expect(answers.map(({ json }) => json.error.code)).toEqual([-32009, 400]);
    for (const { json } of answers) expect(json.error.message).toMatch(/0\.3.*send A2A-Version: 1\.0/);
    expect((await http.get("/tasks?A2A-Version=1.0", old)).status).toBe(200);
    const fromPage = await http.get("/tasks?A2A-Version=1.0", { ...old, origin: "https://other.test" });
    expect(reasonIn(fromPage.json)).toBe("VERSION_NOT_SUPPORTED");
  });

  test("without credentials only the public pages answer", async () => {
    const stranger = client({ tls: { ca: sam.tls.ca } });
    for (const path of ["/.well-known/agent-card.json", "/.well-known/jwks.json", "/healthz", "/readyz"])
      expect((await stranger.get(path)).status).toBe(200);
    for (const path of ["/", "/tasks", "/extendedAgentCard", "/jsonrpc", "/message:send", "/.well-known/"])
      expect(await stranger.get(path)).toMatchObject({
        status: 401,
        headers: { "www-authenticate": 'Bearer realm="a2a"' },
      });
    expect((await client({ tls: { ca: sam.tls.ca }, token: sam.token }).get("/tasks")).status).toBe(401);
    const refused = await client({ ...sam, token: "nonsense" }).rpc("GetTask", { id: "a" });
    expect(refused).toMatchObject({ status: 401, json: { id: 7, error: { code: -32000 } } });
    expect(refused.headers["www-authenticate"]).toContain('error="invalid_token"');
  });

  test.each(["/jsonrpc", "/message:send"])("%s refuses a stranger before the body has come", async (path) => {
    const { out, whole } = client({ tls: sam.tls }).open("POST", path, { "content-length": 90_000 });
    out.write("{");
    expect((await whole()).status).toBe(401);
  });

  test.each(["/jsonrpc", "/message:send"])(
    "%s refuses a body that is too large, slow, or of another type",
    async (path) => {
      const http = client();
      const declared = await http.post(path, echo("x".repeat(100_000)));
      expect(declared).toMatchObject({ status: 413, text: expect.stringContaining("limits.messageBytes") });
      const endless = http.open("POST", path);
      endless.out.write("x".repeat(100_001));
      expect((await endless.whole()).status).toBe(413);
      const slow = http.open("POST", path);
      slow.out.write("{");
      await expireTimer(700_000);
      expect(await slow.whole()).toMatchObject({ status: 408, text: expect.stringContaining("limits.requestSeconds") });
      for (const headers of [
        { "content-type": "text/plain" },
        { "content-type": undefined },
        { "content-encoding": "gzip" },
      ])
        expect(reasonIn((await http.post(path, echo(), headers)).json)).toBe("CONTENT_TYPE_NOT_SUPPORTED");
      expect((await http.get("/tasks")).status).toBe(200);
    },
  );

  test("a REST error is a google.rpc.Status with the field named", async () => {
    const deep = JSON.stringify(echo({ deep: 0 })).replace('"deep":0', `"deep":${"[".repeat(400)}${"]".repeat(400)}`);
    const description = "is nested more than 30 levels deep";
    expect((await client().post("/message:send", deep)).json.error).toEqual({
      code: 400,
      status: "INVALID_ARGUMENT",
      message: `message.parts[0].data: ${description}`,
      details: [
        {
          "@type": "type.googleapis.com/google.rpc.ErrorInfo",
          reason: "INVALID_ARGUMENT",
          domain: "a2a-protocol.org",
          metadata: {},
        },
        {
          "@type": "type.googleapis.com/google.rpc.BadRequest",
          fieldViolations: [{ field: "message.parts[0].data", description }],
        },
      ],
    });
  });

  test("absurd nesting and too many parts are refused before they are decoded, but brackets in text are text", async () => {
    const send = async (body) => (await client().post("/message:send", body)).json;
    expect((await send("[".repeat(90_000))).error.message).toBe(
      "request: holds a value nested more than 30 levels deep",
    );
    expect((await send(echo(Array(1001).fill(null)))).error.message).toBe("message.parts: has more than 1000 items");
    const text = `\\"${"[{".repeat(2000)}\\`;
    expect((await send(echo([{ text: "\\" }, { text }]))).task.history[0].parts[1]).toEqual({ text });
  });

  test("REST tells an unknown path from a wrong method, and takes the caller's tenant alone", async () => {
    const http = client();
    expect((await http.get("/nothing")).status).toBe(404);
    expect(await http.get("/message:send")).toMatchObject({ status: 405, headers: { allow: "POST" } });
    expect(await http.get("/jsonrpc")).toMatchObject({ status: 405, headers: { allow: "POST" } });
    const { task } = (await http.post("/acme/message:send", echo())).json;
    expect((await http.get(`/acme/tasks/${task.id}?historyLength=0`)).json).toEqual({ ...task, history: undefined });
    for (const path of ["/other/tasks", "/tasks/tasks", "/tasks?tenant=other"])
      expect((await http.get(path)).status).toBe(403);
    expect((await http.post("/acme/message:send", { ...echo(), tenant: "other" })).status).toBe(400);
  });

  test("a query filters the list, and a bad one is an error", async () => {
    const http = client(await server.as(`lister-${protocol.length}`));
    expect((await http.get("/tasks")).json).toEqual({ tasks: [], nextPageToken: "", pageSize: 50, totalSize: 0 });
    await http.post("/message:send", echo());
    const found = async (query) => (await http.get(`/tasks?${query}`)).json.tasks.map((task) => "artifacts" in task);
    expect(await found("status=TASK_STATE_COMPLETED&includeArtifacts=true&pageToken=")).toEqual([true]);
    expect(await found("status=3&include_artifacts=false&statusTimestampAfter=2001-01-01T00:00:00Z")).toEqual([false]);
    expect(await found("lastUpdatedAfter=2999-01-01T00:00:00Z")).toEqual([]);
    for (const query of [
      "status=done",
      "pageSize=many",
      "pageSize=1&pageSize=2",
      "includeArtifacts=1",
      "lastUpdatedAfter=x",
    ])
      expect((await http.get(`/tasks?${query}`)).status, query).toBe(400);
    expect((await http.get("/tasks/%ff")).json.error.message).toBe("id: is not percent-encoded UTF-8");
  });

  test("webhooks are reached by path, in pages, and a delete answers {}", async () => {
    const http = client();
    const path = `/tasks/${(await sam.send("echo")).id}/pushNotificationConfigs`;
    const url = "http://127.0.0.1:1/";
    for (const id of ["a/b:c", "z"]) expect((await http.post(path, { id, url })).status).toBe(200);
    expect((await http.post(path, { url, taskId: "another" })).json.error.message).toContain("taskId: differs");
    const first = (await http.get(`${path}?pageSize=1`)).json;
    const second = (await http.get(`${path}?pageToken=${first.nextPageToken}`)).json;
    expect([first, second].map(({ configs }) => configs.map(({ id }) => id))).toEqual([["a/b:c"], ["z"]]);
    expect(await http.send("DELETE", `${path}/a%2Fb:c`)).toMatchObject({ status: 200, text: "{}" });
    expect((await http.get(`${path}/a%2Fb:c`)).status).toBe(404);
  });

  test("subscribing takes GET, and POST with or without a body", async () => {
    const http = client();
    const { id } = await sam.send("ask");
    const streams = [["GET"], ["POST"], ["POST", JSON.stringify({ id })]].map(([method, body]) => {
      const opened = http.open(method, `/tasks/${id}:subscribe`);
      opened.out.end(body);
      return opened;
    });
    await Promise.all(streams.map(({ response }) => response));
    await http.post(`/tasks/${id}:cancel`);
    for (const { whole } of streams) {
      const { headers, text } = await whole();
      expect(headers["content-type"]).toBe("text/event-stream");
      const states = eventsIn(text).map((event) => (event.task ?? event.statusUpdate).status.state);
      expect(states).toEqual(["TASK_STATE_INPUT_REQUIRED", "TASK_STATE_CANCELED"]);
    }
  });
});
