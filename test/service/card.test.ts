import { generateKeyPairSync } from "node:crypto";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateAgentCardSignature, verifyAgentCardSignature } from "@a2a-js/sdk";
import { Client, Metadata } from "@grpc/grpc-js";
import canonicalize from "canonicalize";
import { base64url, createLocalJWKSet, decodeProtectedHeader, flattenedVerify, importJWK } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { A2AServiceService } from "../../src/gen/lf/a2a/v1/a2a.js";
import { defineAgent } from "../../src/index.js";
import { cardCodec, verifyCard } from "../../src/protocol/card-signature.js";
import { conventionsOf, conventionsUri } from "../../src/protocol/conventions.js";
import { channelCredentials } from "../support/caller.js";
import { warden } from "../support/command.js";
import { rawHttp } from "../support/http.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const nested = (levels: number) => (levels === 0 ? z.string() : z.object({ inner: nested(levels - 1) }));
const nothing = () => {};
const agent = defineAgent({
  ...agentOf(
    skill("review", nothing, {
      input: z.object({ contractId: z.string() }),
      artifacts: { at: z.date(), summary: z.string() },
    }),
    skill("empties", nothing, {
      input: z.object({ note: z.string().default(""), any: z.any(), none: z.literal(null) }),
    }),
    skill("deep", nothing, { input: nested(40) }),
    skill("text", nothing, { examples: [""] }),
    skill("staff-payroll", nothing, {
      hidden: true,
      input: z.object({ salary: z.number() }),
      inputModes: ["text/csv"],
    }),
  ),
  extensions: [{ uri: "urn:test:cite", params: {} }],
});
const world = await createWorld();
const site = world.site();
const server = await site.serve(agent);
const sam = await server.as("sam");
const cardPath = "/.well-known/agent-card.json";
const stranger = (at = server) => rawHttp(at.https, { tls: { ca: world.pki.ca } });

async function published(at = server) {
  const http = stranger(at);
  const [card, keys] = await Promise.all([
    http.get(cardPath, { "a2a-version": undefined }),
    http.get("/.well-known/jwks.json"),
  ]);
  return { card: card.json, keys: keys.json, headers: card.headers };
}

const officially = (card, { keys }) =>
  verifyAgentCardSignature((kid) => importJWK(keys.find((key) => key.kid === kid)) as any)(card);

test("the card names gRPC first, and tells a stranger how to get in", async () => {
  const { card } = await published();
  const https = server.https.replace("localhost", "127.0.0.1");
  expect(card.supportedInterfaces.map(({ protocolBinding, url }) => [protocolBinding, url])).toEqual([
    ["GRPC", server.grpc.replace("localhost", "127.0.0.1")],
    ["JSONRPC", `${https}/jsonrpc`],
    ["HTTP+JSON", https],
  ]);
  expect(card.securityRequirements.map(({ schemes }) => Object.keys(schemes))).toEqual([["mtls", "oidc-corp"]]);
  const { openIdConnectUrl } = card.securitySchemes["oidc-corp"].openIdConnectSecurityScheme;
  const discovery = new URL(openIdConnectUrl);
  const issuer = rawHttp(discovery.origin, { tls: { ca: world.pki.ca } }, "HTTP/1.1");
  expect((await issuer.get(discovery.pathname)).json.issuer).toBe(world.provider.url);
  expect(card.capabilities).toMatchObject({ streaming: true, pushNotifications: false, extendedAgentCard: true });
  const pushing = await world.site({ config: { push: { allow: ["http://127.0.0.1:1"] } } }).serve(agent);
  expect((await published(pushing)).card.capabilities.pushNotifications).toBe(true);
});

test("the official SDK verifies it against the served keys, which hold nothing private", async () => {
  const { card, keys } = await published();
  await officially(card, keys);
  expect(await verifyCard(card, keys)).toEqual(cardCodec.fromJson(card));
  expect(Object.keys(keys.keys[0]).sort()).toEqual(["alg", "crv", "kid", "kty", "use", "x", "y"]);
  expect(decodeProtectedHeader(card.signatures[0])).toEqual({
    alg: "ES256",
    typ: "JOSE",
    kid: keys.keys[0].kid,
    jku: `${card.supportedInterfaces[2].url}/.well-known/jwks.json`,
  });
});

test("changing or removing any value breaks the signature", async () => {
  const { card: served, keys } = await published();
  const card = cardCodec.toJson(cardCodec.fromJson(served));
  let edits = 0;
  async function editEach(holder) {
    for (const [key, value] of Object.entries(holder)) {
      if (key === "signatures") continue;
      if (typeof value === "object") await editEach(value);
      for (const other of [undefined, typeof value === "boolean" ? !value : `${value}x`]) {
        holder[key] = other;
        await expect(verifyCard(JSON.parse(JSON.stringify(card)), keys), key).rejects.toThrow();
        edits++;
      }
      holder[key] = value;
    }
  }
  await editEach(card);
  expect(edits).toBeGreaterThan(200);
  await verifyCard(card, keys);
});

test("what a signature does not cover is not returned, and an unsigned or foreign card is refused", async () => {
  const { card, keys } = await published();
  const padded = { ...card, securityRequirements: [{}, ...card.securityRequirements] };
  expect(await verifyCard(padded, keys)).toEqual(cardCodec.fromJson(card));
  const moved = await verifyCard({ ...card, url: "https://other.test/jsonrpc" }, keys);
  expect(JSON.stringify(moved)).not.toContain("other.test");
  await expect(verifyCard({ ...card, signatures: [] }, keys)).rejects.toThrow("not signed");
  const none = { protected: Buffer.from('{"alg":"none"}').toString("base64url"), signature: "" };
  await expect(verifyCard({ ...card, signatures: [none] }, keys)).rejects.toThrow("No signature");

  const { privateKey, publicKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const sign = generateAgentCardSignature(privateKey, { alg: "ES256", typ: "JOSE", kid: keys.keys[0].kid });
  const foreign = JSON.parse(JSON.stringify(await sign({ ...card, description: "", signatures: [] })));
  await expect(verifyCard(foreign, keys)).rejects.toThrow("No signature");
  const theirs = { keys: [{ ...publicKey.export({ format: "jwk" }), kid: keys.keys[0].kid }] };
  expect((await verifyCard(foreign, theirs)).name).toBe("Test");
});

test("the card as it is served, with its 0.3 fields, has a signature of its own", async () => {
  const { card, keys } = await published();
  const { signatures, ...content } = card;
  const verify = (json) =>
    flattenedVerify({ ...signatures[0], payload: base64url.encode(canonicalize(json)) }, createLocalJWKSet(keys));
  expect(card).toMatchObject({
    url: card.supportedInterfaces[1].url,
    preferredTransport: "JSONRPC",
    protocolVersion: "0.3.0",
    security: [{ mtls: ["workload"], "oidc-corp": ["openid"] }],
    securitySchemes: { mtls: { type: "mutualTLS" }, "oidc-corp": { type: "openIdConnect" } },
  });
  await verify(content);
  await expect(verify({ ...content, url: "https://other.test" })).rejects.toThrow();
});

test("it verifies as the Python SDK rebuilds it: whole numbers as floats, and only ASCII", async () => {
  const counting = skill("count", nothing, { description: "Zählt 🙂", input: z.object({ n: z.int().min(1) }) });
  const { card, keys } = await published(await world.site().serve(agentOf(counting)));
  const { signatures: _, ...known } = cardCodec.toJson(cardCodec.fromJson(card));
  const asFloats = JSON.stringify(known, (_key, value) => (typeof value === "number" ? `${value}.0` : value));
  const text = canonicalize(JSON.parse(asFloats)).replace("ä", "\\u00e4").replace("🙂", "\\ud83d\\ude42");
  const payload = base64url.encode(text);
  await Promise.any(card.signatures.map((each) => flattenedVerify({ ...each, payload }, createLocalJWKSet(keys))));
  expect(conventionsOf(cardCodec.fromJson(card)).skills.get("count").input.properties.n.minimum).toBe(1);
});

test("it can be cached, and replicas agree on its tag", async () => {
  const { headers } = await published();
  expect(headers["cache-control"]).toBe("public, max-age=300");
  const http = stranger();
  const statusIf = async (conditions) => (await http.get(cardPath, conditions)).status;
  expect(await statusIf({ "if-none-match": `"other", ${headers.etag}` })).toBe(304);
  expect(await statusIf({ "if-modified-since": headers["last-modified"] })).toBe(304);
  expect(await statusIf({ "if-none-match": '"other"', "if-modified-since": headers["last-modified"] })).toBe(200);
  expect(await http.send("HEAD", cardPath)).toMatchObject({ status: 200, text: "", headers: { etag: headers.etag } });

  const shared = world.site({ config: { publish: { grpc: "legal.acme.test:443", https: "legal.acme.test:443" } } });
  const tags: string[] = [];
  for (const version of ["1.0.0", "1.0.0", "1.0.1"]) {
    const replica = await shared.serve({ ...agent, version });
    tags.push((await published(replica)).headers.etag);
    await replica.close();
  }
  expect(tags.map((tag) => tag === tags[0])).toEqual([true, true, false]);
});

test("the conventions carry each listed skill's schemas exactly, and nothing of a hidden skill", async () => {
  const { card } = await published();
  expect(JSON.stringify(card)).not.toMatch(/payroll|salary|csv/);
  const { params } = card.capabilities.extensions.find(({ uri }) => uri === conventionsUri);
  expect(params.skills.review).toMatchObject({ input: { required: ["contractId"] }, artifacts: { at: true } });
  const conventions = conventionsOf(cardCodec.fromJson(card));
  expect(conventions?.onceOnly).toBe(true);
  for (const { id, inputSchema, artifactSchemas } of agent.skills.slice(0, 3))
    expect(conventions?.skills.get(id)).toEqual({ input: inputSchema, artifacts: artifactSchemas });
});

test("the extended card is each caller's own, and verifies after a trip through protobuf", async () => {
  const { keys } = await published();
  const intern = await server.as("ivy", { groups: ["interns"] });
  const cardOf = async (who) => (await rawHttp(server.https, who).get("/extendedAgentCard")).json;
  expect(JSON.stringify(await cardOf(sam))).toContain("salary");
  expect(JSON.stringify(await cardOf(intern))).not.toMatch(/payroll|salary/);
  await officially(await cardOf(intern), keys);
  expect((await verifyCard(await sam.card(), keys)).skills).toHaveLength(5);
});

test("every binding names the active extensions in its response", async () => {
  const headers = { "a2a-extensions": `urn:test:unknown, ${conventionsUri}, urn:test:cite` };
  const active = `urn:test:cite,${conventionsUri}`;
  const http = rawHttp(server.https, sam);
  for (const answer of [await http.get("/tasks", headers), await http.rpc("ListTasks", {}, headers)])
    expect(answer.headers["a2a-extensions"]).toBe(active);
  const client = new Client(server.grpc, channelCredentials(sam.tls));
  onTestFinished(() => client.close());
  const metadata = Metadata.fromHttp2Headers({ ...headers, authorization: `Bearer ${sam.token}` });
  const call = client.makeUnaryRequest(
    A2AServiceService.listTasks.path,
    Buffer.from,
    Buffer.from,
    [],
    metadata,
    nothing,
  );
  expect((await new Promise<Metadata>((resolve) => call.on("metadata", resolve))).get("a2a-extensions")).toEqual([
    active,
  ]);
});

test("an agent cannot declare an extension twice, or the server's own", () => {
  for (const uri of ["urn:test:a", conventionsUri])
    expect(() => defineAgent({ ...agent, extensions: [{ uri: "urn:test:a" }, { uri }] })).toThrow(uri);
});

test("keys rotate under a running server, with both valid in between", async () => {
  const keys = (...args) => warden(["keys", ...args, "--config", site.configFile, "--json"]);
  const served = () => expect.poll(async () => (await published()).keys.keys.map(({ kid }) => ({ kid })));
  const before = await published();
  const [old] = JSON.parse((await keys("list")).stdout);
  expect(await keys("retire", old.kid)).toMatchObject({ code: 2, stderr: expect.stringContaining("only key") });
  const both = JSON.parse((await keys("rotate")).stdout);
  await served().toEqual([old, both[1]]);
  const between = await published();
  expect(between.headers.etag).not.toBe(before.headers.etag);
  await verifyCard(between.card, before.keys);

  await keys("retire", old.kid);
  await served().toEqual([both[1]]);
  const after = await published();
  await verifyCard(between.card, after.keys);
  await verifyCard(await sam.card(), after.keys);
  await expect(verifyCard(after.card, before.keys)).rejects.toThrow("No signature");

  const file = join(site.path, "data/keys/card-keys.json");
  expect(statSync(file).mode & 0o777).toBe(0o600);
  const [key] = JSON.parse(readFileSync(file, "utf8")).keys;
  writeFileSync(file, JSON.stringify({ keys: [{ ...key, ...before.keys.keys[0] }] }));
  await expect.poll(() => server.logs.at(-1).msg).toContain("the earlier ones stay in use");
  writeFileSync(file, `{"keys": []} "${key.d}"`);
  expect(await keys("list")).toMatchObject({ code: 2, stderr: `${file}: is not JSON\n` });
  expect(JSON.stringify(server.logs)).not.toContain(key.d);
  expect((await published()).keys).toEqual(after.keys);
}, 120_000);
