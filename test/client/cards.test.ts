import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Undelivered } from "../../src/client/call-error.js";
import { Connection } from "../../src/client/connection.js";
import { inputPart, userMessage } from "../../src/client/messages.js";
import { RemoteTask } from "../../src/client/remote-task.js";
import { cardCodec, signCard } from "../../src/protocol/card-signature.js";
import { collect } from "../support/caller.js";
import { createPki } from "../support/pki.js";

const pki = await createPki();
const tls = await pki.workload("spiffe://acme.test/sales");
afterEach(() => vi.useRealTimers());

/** A server that gives a card, and whatever a test scripts for all other paths. */
let card: any;
let cardHeaders = {};
let script: (request, response) => void;
let requests: any[] = [];
const server = createServer(pki.server, (request, response) => {
  requests.push({ url: request.url, ...request.headers });
  if (request.url !== "/.well-known/agent-card.json" || !card) return script(request, response);
  const same = request.headers["if-none-match"] === `"${card.version}"`;
  response.writeHead(same ? 304 : 200, { etag: `"${card.version}"`, ...cardHeaders }).end(JSON.stringify(card));
});
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = server.address() as any;
const url = `https://localhost:${port}`;
afterAll(() => void server.close().closeAllConnections());

const at = (address: string, protocolBinding = "HTTP+JSON", rest = {}) => ({
  url: address,
  protocolBinding,
  protocolVersion: "1.0",
  ...rest,
});
function open(interfaces = [at(url)], settings = {}) {
  card = { name: "Scripted", version: "1", supportedInterfaces: interfaces, capabilities: { streaming: true } };
  [cardHeaders, requests] = [{}, []];
  const connection = new Connection({ url, tls, ...settings });
  onTestFinished(() => connection.close());
  return connection;
}
const answers = (status: number, body: unknown, headers = {}) => {
  script = (_request, response) =>
    response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
};
const task = { id: "t", status: { state: "TASK_STATE_WORKING" } };

describe("where credentials go", () => {
  test.each([
    [at("https://127.0.0.2"), "no trusted key signed"],
    [at("127.0.0.2:50051", "GRPC"), "no trusted key signed"],
    [at("https://localhost@127.0.0.2"), "is not an address"],
    [at(`http://localhost:${port}`), "is not https"],
    [at("unix:///no/such/socket", "GRPC"), "is not https"],
    [at(url, "HTTP+JSON", { protocolVersion: "0.3" }), "on JSONRPC alone"],
    [at(url, "JSONRPC", { protocolVersion: "2.0" }), "speaks A2A 2.0"],
    [at(url, "CARRIER-PIGEON"), "does not speak"],
  ])("%j is not used", async (only, why) => {
    const error = await open([only])
      .routes()
      .catch((thrown) => thrown);
    expect(error).toBeInstanceOf(Undelivered);
    expect(error.message).toContain(why);
  });

  test("another host is used if the caller lists it, or a trusted key signed the card", async () => {
    const elsewhere = [at("127.0.0.2:1", "GRPC"), at(url)];
    const hostsOf = async (connection) => (await connection.routes()).map((route) => route.url.hostname);
    expect(await hostsOf(open(elsewhere))).toEqual(["localhost"]);
    expect(await hostsOf(open(elsewhere, { hosts: ["127.0.0.2"] }))).toEqual(["127.0.0.2", "localhost"]);

    const [trusted, other] = [1, 2].map(() => generateKeyPairSync("ec", { namedCurve: "P-256" }));
    const signer = { keys: [{ ...trusted.publicKey.export({ format: "jwk" }), kid: "k" }] };
    const signedBy = async ({ privateKey }, edit = {}) => {
      const connection = open(elsewhere, { signer });
      const signed = await signCard(cardCodec.fromJson(card), [{ kid: "k", key: privateKey }], `${url}/keys`);
      card = { ...cardCodec.toJson(signed), ...edit };
      return hostsOf(connection);
    };
    expect(await signedBy(trusted)).toEqual(["127.0.0.2", "localhost"]);
    await expect(signedBy(other)).rejects.toThrow("No signature on the card is valid");
    await expect(signedBy(trusted, { name: "Edited" })).rejects.toThrow("No signature on the card is valid");
    await expect(signedBy(trusted, { signatures: [] })).rejects.toThrow("not signed");
  });

  test("no redirect is followed, and the card is fetched without the token", async () => {
    const connection = open();
    answers(307, "", { location: `${url}/elsewhere` });
    await expect(connection.get({ id: "t" }, { token: "secret" })).rejects.toThrow("HTTP 307");
    expect(requests.map((request) => [request.url, request.authorization])).toEqual([
      ["/.well-known/agent-card.json", undefined],
      ["/tasks/t", "Bearer secret"],
    ]);
  });

  test("plain http is refused, and so is a token that could break a header", async () => {
    expect(() => new Connection({ url: `http://localhost:${port}` })).toThrow("must be an https:// URL");
    const error = await open()
      .get({ id: "t" }, { token: "secret\nx: y" })
      .catch((thrown) => thrown);
    expect([error.reason, error.message.includes("secret")]).toEqual(["UNAUTHENTICATED", false]);
  });

  test("the interface's tenant is in the path", async () => {
    const connection = open([at(`${url}/a2a/`, "HTTP+JSON", { tenant: "acme" })]);
    answers(200, task);
    await connection.get({ id: "t/1", historyLength: 0 });
    expect(requests.at(-1).url).toBe("/a2a/acme/tasks/t%2F1?historyLength=0");
  });
});

describe("the card", () => {
  const later = (seconds: number) => vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + seconds * 1000 });

  test("is kept for its max-age, asked for again by its ETag, and outlasts an outage", async () => {
    const connection = open();
    cardHeaders = { "cache-control": "public, max-age=60" };
    const [first] = await Promise.all([connection.describe(), connection.describe()]);
    later(50);
    await connection.describe();
    expect(requests).toHaveLength(1);
    later(20);
    expect(await connection.describe()).toBe(first);
    expect(requests[1]["if-none-match"]).toBe('"1"');
    card.version = "2";
    later(70);
    expect((await connection.describe()).card.version).toBe("2");
    card = undefined;
    answers(503, "down");
    later(70);
    expect((await connection.describe()).card.version).toBe("2");
    answers(404, "gone");
    later(70);
    await expect(connection.describe()).rejects.toThrow("answered HTTP 404, not a card");
  });

  test.each([
    ["<html>", "is not JSON"],
    ["[]", "card: must be an object"],
    ['{"name": "Nowhere"}', "has no A2A 1.0 or 0.3 interface"],
    [" ".repeat(5_000_000), "larger than"],
  ])("is refused with its cause (%#)", async (body, cause) => {
    const connection = open();
    card = undefined;
    answers(200, body);
    await expect(connection.routes()).rejects.toMatchObject({
      reason: "INVALID_AGENT_RESPONSE",
      message: expect.stringContaining(cause),
    });
  });
});

describe("odd answers", () => {
  const send = (connection) => collect(new RemoteTask(connection).send(userMessage([inputPart("hi")])));
  const streams = (...events) =>
    answers(200, events.map((event) => `: beat\r\ndata: ${JSON.stringify(event)}\r\n\r\n`).join(""), {
      "content-type": "text/event-stream",
    });

  test.each([
    [502, "<h1>Bad gateway</h1>", {}, { reason: "UNAVAILABLE" }],
    [429, "", { "retry-after": "7" }, { reason: "RESOURCE_EXHAUSTED", details: { retryAfterMs: 7000 } }],
    [401, { error: "invalid_token" }, {}, { reason: "UNAUTHENTICATED" }],
    [200, { error: { code: -32001, message: "No", data: "text" } }, {}, { reason: "TASK_NOT_FOUND", message: "No" }],
    [200, { id: 5 }, {}, { reason: "INVALID_AGENT_RESPONSE" }],
  ])("HTTP %i %j", async (status, body, headers, expected) => {
    const connection = open();
    answers(status, body, headers);
    await expect(connection.get({ id: "t" })).rejects.toMatchObject(expected);
  });

  test("a gateway's error may hide a delivery, so the message is not sent again", async () => {
    const connection = open([at(url), at(url, "JSONRPC")]);
    answers(504, "");
    await expect(send(connection)).rejects.toMatchObject({ name: "WardenError", reason: "UNAVAILABLE" });
    expect(requests).toHaveLength(2);
  });

  test("an agent that runs a message once is tried the set number of times", async () => {
    const connection = open(undefined, { onceOnly: true, tries: 2 });
    streams();
    await expect(send(connection)).rejects.toThrow("closed the stream without an answer");
    expect(requests).toHaveLength(3);
  });

  test("an event of another task is refused", async () => {
    const connection = open();
    streams({ task }, { statusUpdate: { taskId: "other", status: { state: "TASK_STATE_COMPLETED" } } });
    await expect(send(connection)).rejects.toMatchObject({ reason: "INVALID_AGENT_RESPONSE" });
  });
});
