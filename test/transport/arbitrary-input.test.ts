/** Arbitrary input on every binding: a bad request is refused by name, and a good value comes back as it was. */
import { once } from "node:events";
import { connect } from "node:http2";
import { Client, Metadata, status } from "@grpc/grpc-js";
import fc from "fast-check";
import { afterEach, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { A2AServiceService, SendMessageRequest, SendMessageResponse } from "../../src/gen/lf/a2a/v1/a2a.js";
import { ApprovalServiceService } from "../../src/gen/warden/v1/approvals.js";
import { jsonCodec } from "../../src/protocol/proto-json.js";
import { jsonOperations } from "../../src/transport/http/json-operations.js";
import { channelCredentials, explained, message } from "../support/caller.js";
import { expireTimer } from "../support/clock.js";
import { eventsIn, rawHttp, reasonIn } from "../support/http.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const world = await createWorld();
const agent = agentOf(skill("echo", (input, task) => task.artifact("echo", [input]), { input: z.unknown() }));
const limits = { requestSeconds: 700 };
const server = await world.site({ config: { limits, push: { allow: ["http://127.0.0.1:1"] } } }).serve(agent);
const sam = await server.as("sam");
const { id } = await sam.send("echo", {});
const runs = { seed: 11, numRuns: 300 };
afterEach(() => expect(server.logs.filter(({ level }) => level >= 50 || level === "error")).toEqual([]));

function rawGrpc(address = server.grpc, { tls, token }: any = sam) {
  const client = new Client(address, channelCredentials(tls));
  onTestFinished(() => client.close());
  const same = (bytes) => bytes;
  const metadata = Metadata.fromHttp2Headers(token ? { authorization: `Bearer ${token}` } : {});
  return (path: string, bytes: Uint8Array): Promise<any> =>
    client.makeServerStreamRequest(path, same, same, Buffer.from(bytes), metadata).toArray().catch(explained);
}

const word = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("", "__proto__", "toJSON", "\0", "\ud800", id));
const junk = fc.oneof(word, fc.jsonValue({ maxDepth: 2 }), fc.integer());
const valid = () => ({
  message: message("echo", [{ data: { a: 1 }, mediaType: "application/json" }], {
    contextId: "c",
    referenceTaskIds: [id],
  }),
  configuration: { historyLength: 1, acceptedOutputModes: ["*/*"], returnImmediately: false },
  ...{ id, taskId: id, tenant: "acme", url: "http://127.0.0.1:1/", token: "t", authentication: { scheme: "Basic" } },
  ...{ pageSize: 5, pageToken: "", status: 3, contextId: "c", historyLength: 0, statusTimestampAfter: null },
});
const pathsOf = (value, above: string[] = []): string[][] =>
  Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(([key, inner]) => [
    [...above, key],
    ...pathsOf(inner, [...above, key]),
  ]);
/** A request that fits every operation, with one value replaced. */
const damaged = fc.tuple(fc.constantFrom(...pathsOf(valid())), junk).map(([path, value]) => {
  const request = valid();
  path.slice(0, -1).reduce((inner, key) => inner[key], request)[path.at(-1) as string] = value;
  return request;
});

function expectAnswered({ status, json, text }, seen: Set<string>) {
  const answer = json ?? eventsIn(text).at(-1);
  const outcome = answer.error ? reasonIn(answer) : "OK";
  expect([status < 500, outcome]).toEqual([true, expect.not.stringMatching(/INTERNAL|UNAVAILABLE/)]);
  seen.add(outcome);
}

test("JSON-RPC answers arbitrary requests", async () => {
  const http = rawHttp(server.https, sam);
  const method = fc.constantFrom(...jsonOperations.map((each) => each.method));
  const sound = fc.record({ jsonrpc: fc.constant("2.0"), id: fc.nat(), method, params: damaged });
  const unsound = fc.record({ jsonrpc: fc.constant("2.0"), id: junk, method: fc.oneof(method, junk), params: junk });
  const seen = new Set<string>();
  const bodies = fc.oneof(sound, sound, sound, unsound, junk, fc.uint8Array());
  await fc.assert(
    fc.asyncProperty(bodies, async (body) => expectAnswered(await http.post("/jsonrpc", body), seen)),
    runs,
  );
  expect([...seen]).toEqual(expect.arrayContaining(["OK", "INVALID_ARGUMENT", "TASK_NOT_FOUND"]));
});

test("REST answers arbitrary requests", async () => {
  const http = rawHttp(server.https, sam);
  const segment = fc.oneof(fc.constant(id), fc.webSegment(), fc.constantFrom("%", "%00", "%ED%A0%80", ".."));
  const path = fc.tuple(segment, segment).chain(([one, two]) => {
    const hooks = `/tasks/${one}/pushNotificationConfigs`;
    const gets = ["/tasks", `/tasks/${one}`, `/${one}/${two}`, hooks, `${hooks}/${two}`, `/${one}/extendedAgentCard`];
    const posts = ["/message:send", "/message:stream", `/tasks/${one}:cancel`, `/tasks/${one}:subscribe`, hooks];
    return fc.constantFrom(...posts.map((each) => ["POST", each]), ...gets.map((each) => ["GET", each]), [
      "DELETE",
      `${hooks}/${two}`,
    ]);
  });
  const query = fc.dictionary(
    fc.oneof(fc.constantFrom(...Object.keys(valid())), word),
    junk.map((value) => JSON.stringify(value)),
    { maxKeys: 1 },
  );
  const seen = new Set<string>();
  await fc.assert(
    fc.asyncProperty(
      path,
      query,
      fc.oneof(damaged, damaged, junk, fc.uint8Array()),
      async ([method, at], fields, body) => {
        const answer =
          method === "POST" ? http.post(at, body) : http.send(method, `${at}?${new URLSearchParams(fields)}`);
        expectAnswered(await answer, seen);
      },
    ),
    runs,
  );
  expect([...seen]).toEqual(expect.arrayContaining(["OK", "INVALID_ARGUMENT", "TASK_NOT_FOUND", "NOT_FOUND"]));
});

test("gRPC answers arbitrary bytes", async () => {
  const call = rawGrpc();
  const methods = Object.values({ ...A2AServiceService, ...ApprovalServiceService });
  const flipped = fc
    .tuple(fc.constantFrom(...jsonOperations.filter(({ name }) => name in A2AServiceService)), fc.nat(), fc.nat(255))
    .map(([{ name, readRequest }, at, byte]) => {
      const { path, requestSerialize } = A2AServiceService[name];
      const bytes = requestSerialize(readRequest(valid()) as any);
      bytes[at % bytes.length] = byte;
      return [path, bytes] as const;
    });
  const random = fc.tuple(fc.constantFrom(...methods.map(({ path }) => path)), fc.uint8Array());
  const seen = new Set<string>();
  await fc.assert(
    fc.asyncProperty(fc.oneof(flipped, random), async ([path, bytes]) => {
      const answer = await call(path, bytes);
      const outcome = answer instanceof Error ? (answer as any).reason : "OK";
      expect(outcome).toEqual(expect.stringMatching(/^(?!INTERNAL|UNAVAILABLE)/));
      seen.add(outcome);
    }),
    runs,
  );
  expect([...seen]).toEqual(expect.arrayContaining(["OK", "INVALID_ARGUMENT", "TASK_NOT_FOUND"]));
});

test("any JSON value that goes in on one binding comes out the same on the others", async () => {
  const [http, grpc] = [rawHttp(server.https, sam), rawGrpc()];
  const [requests, responses] = [
    jsonCodec<any>("lf.a2a.v1.SendMessageRequest"),
    jsonCodec("lf.a2a.v1.SendMessageResponse"),
  ];
  const senders = [
    async (request) => (await http.rpc("SendMessage", request)).json.result,
    async (request) => (await http.post("/message:send", request)).json,
    async (request) => {
      const [bytes] = await grpc(
        A2AServiceService.sendMessage.path,
        SendMessageRequest.encode(requests.fromJson(request)).finish(),
      );
      return responses.toJson(SendMessageResponse.decode(bytes));
    },
  ];
  const texts = fc.json({ stringUnit: "binary", maxDepth: 4 }).map((text) => JSON.stringify(JSON.parse(text)));
  const unusual = [
    "null",
    '{"__proto__":{"":[[],{}]},"toJSON":1}',
    '"\ufeff\\u0000\\n\\ndata: x"',
    `${"[".repeat(29)}${"]".repeat(29)}`,
  ];
  await fc.assert(
    fc.asyncProperty(texts, fc.nat(2), async (text, first) => {
      // Sending a message again gives the first one's task, from the store.
      const request = { message: message("echo", [{ data: JSON.parse(text) }]) };
      for (const turn of [0, 1, 2]) {
        const { task } = await senders[(first + turn) % 3](request);
        expect(JSON.stringify([task.history[0].parts[0].data, task.artifacts[0].parts[0].data])).toBe(
          `[${text},[${text}]]`,
        );
      }
    }),
    { ...runs, numRuns: 50, examples: unusual.map((text, n): [string, number] => [text, n % 3]) },
  );
});

test.each([
  ["a stranger's request before it has come", undefined, [0, 0, 0, 1, 0], false, status.UNAUTHENTICATED],
  ["a request that does not come in time", sam.token, [0, 0, 0, 1, 0], false, status.RESOURCE_EXHAUSTED],
  ["a call with no request", sam.token, [], true, status.INVALID_ARGUMENT],
  ["a call with two requests", sam.token, Array(10).fill(0), true, status.INVALID_ARGUMENT],
])("gRPC refuses %s", async (_name, token, bytes, ends, code) => {
  const session = connect(`https://${server.grpc}`, sam.tls);
  onTestFinished(() => session.destroy());
  const headers = { ":method": "POST", ":path": A2AServiceService.listTasks.path, "content-type": "application/grpc" };
  const stream = session.request({ ...headers, ...(token && { authorization: `Bearer ${token}` }) });
  stream[ends ? "end" : "write"](Buffer.from(bytes));
  const response = once(stream, "response");
  if (code === status.RESOURCE_EXHAUSTED) await expireTimer(700_000);
  expect((await response)[0]["grpc-status"]).toBe(String(code));
});

test("where TLS lets anyone in, gRPC health and reflection ask for a token", async () => {
  const tls = { cert: world.pki.server.certFile, key: world.pki.server.keyFile };
  const open = await world.site({ config: { identity: { require: "token" }, tls } }).serve(agent);
  const [stranger, known] = [undefined, sam.token].map((token) =>
    rawGrpc(open.grpc, { tls: { ca: sam.tls.ca }, token }),
  );
  const listServices = Buffer.from([0x3a, 0]);
  for (const path of [
    "/grpc.health.v1.Health/Check",
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    A2AServiceService.listTasks.path,
  ]) {
    const request = path.includes("reflection") ? listServices : Buffer.alloc(0);
    expect(await stranger(path, request)).toMatchObject({ reason: "UNAUTHENTICATED" });
    expect(await known(path, request)).toEqual([expect.any(Buffer)]);
  }
});
