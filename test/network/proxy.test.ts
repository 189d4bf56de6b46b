/** Outgoing calls through a company's proxy. Names under acme.test resolve only at that proxy. */
import { once } from "node:events";
import { createServer, get as httpsGet } from "node:https";
import { text } from "node:stream/consumers";
import { afterAll, afterEach, expect, onTestFinished, test, vi } from "vitest";
import { Undelivered } from "../../src/client/call-error.js";
import { Connection } from "../../src/client/connection.js";
import { runDoctor } from "../../src/doctor/doctor.js";
import { checkIssuer } from "../../src/doctor/issuers.js";
import type { IssuerSettings } from "../../src/identity/settings.js";
import { tlsFetch } from "../../src/identity/tls-fetch.js";
import { OutboundHttpsAgent } from "../../src/network/https-agent.js";
import { proxyFor } from "../../src/network/proxy.js";
import { bindings, message, stateOf } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { useForwardProxy } from "../support/forward-proxy.js";
import { sparePort } from "../support/ports.js";
import { startReceiver } from "../support/receiver.js";
import { agentOf, skill } from "../support/skills.js";

afterEach(() => void vi.unstubAllEnvs());
const world = await createChainWorld();
const { pki } = world;
// The provider's own connection must not be made through a proxy that lasts for one test.
const token = await world.provider.token();
const receiver = await startReceiver();
const named = await pki.issue({
  commonName: "legal",
  names: [{ type: "dns", value: "legal.acme.test" }],
  uses: ["serverAuth"],
});
const echo = agentOf(skill("echo", (text, task) => task.artifact("text", text)));
const ports = { grpc: await sparePort(), https: await sparePort() };
const at = (host: string) => ({ grpc: `${host}:${ports.grpc}`, https: `${host}:${ports.https}` });
const tls = { cert: named.certFile, key: named.keyFile, clientCa: pki.caFile };
await world.site({ config: { listen: at("127.0.0.1"), publish: at("legal.acme.test"), tls } }).serve(echo);
const legalUrl = `https://legal.acme.test:${ports.https}`;

const page = createServer(named, (_request, response) => response.end("hello"));
await once(page.listen(0, "127.0.0.1"), "listening");
afterAll(() => page.close().closeAllConnections());
const pagePort = (page.address() as any).port;
function get(host: string) {
  const { fetch, close } = tlsFetch({ ca: pki.ca });
  onTestFinished(close);
  return fetch(`https://${host}:${pagePort}`).then(
    (response) => response.text(),
    ({ cause }) => cause.message,
  );
}

test.each([
  ["https://a.test", "", true],
  ["https://a.test", "*", false],
  ["https://a.test", "b.test, A.TEST", false],
  ["https://eu.a.test", "a.test", false],
  ["https://eu.a.test", ".a.test", false],
  ["https://eu.a.test", "b.test *.a.test", false],
  ["https://evila.test", "a.test,", true],
  ["https://a.test", "a.test:443", false],
  ["https://a.test:8443", "a.test:443", true],
  ["https://10.1.2.3", "10.0.0.0/8", false],
  ["https://11.1.2.3", "10.0.0.0/8,1.1.2.3", true],
  ["https://[fd00::1]", "fd00::/8", false],
  ["https://[fd00::1]:8443", "[fd00::1]:8443", false],
  ["https://localhost", "", false],
  ["https://127.0.0.6", "", false],
  ["http://a.test", "", false],
])("%s with NO_PROXY=%j is proxied: %s", (url, exceptions, isProxied) => {
  vi.stubEnv("HTTPS_PROXY", "proxy.acme.test:3128").stubEnv("NO_PROXY", exceptions);
  expect(proxyFor(new URL(url))?.url.href).toBe(isProxied ? "http://proxy.acme.test:3128/" : undefined);
});

test("the lower-case variable comes first, and a bad one is named without its password", () => {
  vi.stubEnv("HTTPS_PROXY", "http://upper.test").stubEnv("https_proxy", "http://lower.test");
  expect(proxyFor(new URL("https://a.test"))?.url.host).toBe("lower.test");
  for (const value of ["socks5://me:s3cret@p.test", "http://me:12/s3cret@p.test"]) {
    vi.stubEnv("https_proxy", value);
    expect(() => proxyFor(new URL("https://a.test"))).toThrow(/^HTTPS_PROXY must be an http(?!.*s3cret)/);
  }
});

test("the server's certificate is still checked, and a refusal names the proxy and no password", async () => {
  const { address } = await useForwardProxy({ login: "me:p@ss/word" });
  expect(await get("legal.acme.test")).toBe("hello");
  expect(await get("other.acme.test")).toMatch(/altnames/);
  expect(await get("blocked.acme.test")).toMatch(/^the proxy .* gave no tunnel to blocked.acme.test:\d+: .* 403$/);
  vi.stubEnv("HTTPS_PROXY", `http://me:wrong@${address}`);
  expect(await get("legal.acme.test")).toMatch(/^the proxy 127.0.0.1:\d+ gave no tunnel .* 407$/);
  vi.stubEnv("HTTPS_PROXY", `http://127.0.0.1:${await sparePort()}`);
  expect(await get("legal.acme.test")).toMatch(/^the proxy .*ECONNREFUSED/);
});

test("a library's https agent, such as that for S3, takes the same way", async () => {
  const { seen } = await useForwardProxy();
  const agent = new OutboundHttpsAgent({ ca: pki.ca });
  const fetchFrom = async (host: string) =>
    text((await once(httpsGet({ host, port: pagePort, agent }), "response"))[0]);
  expect(await fetchFrom("legal.acme.test")).toBe("hello");
  await expect(fetchFrom("blocked.acme.test")).rejects.toThrow(/the proxy .* 403/);
  vi.stubEnv("NO_PROXY", "127.0.0.1");
  await expect(fetchFrom("127.0.0.1")).rejects.toThrow(/altnames/);
  expect(seen).toEqual([`legal.acme.test:${pagePort}`]);
});

test("an https proxy must have a certificate that Node trusts", async () => {
  const { seen } = await useForwardProxy({ tls: pki.server });
  expect(await get("legal.acme.test")).toMatch(/^the proxy .*certificate/);
  expect(seen).toEqual([]);
});

test.each(bindings)("a callee is reached on %s with mutual TLS inside the tunnel", async (binding) => {
  const { seen } = await useForwardProxy({ login: "me:secret" });
  const connection = new Connection({ url: legalUrl, binding, tls: await world.certificateOf("sales") });
  onTestFinished(() => connection.close());
  await expect(connection.get({ id: "none" }, { token: { get: async () => token } })).rejects.toMatchObject({
    reason: "TASK_NOT_FOUND",
  });
  expect(seen.at(-1)).toBe(at("legal.acme.test")[binding === "GRPC" ? "grpc" : "https"]);
});

test("a gRPC call that the proxy refuses is known not to have been sent", async () => {
  const { address } = await useForwardProxy({ login: "me:secret" });
  const connection = new Connection({ url: legalUrl, binding: "GRPC", tls: await world.certificateOf("sales") });
  onTestFinished(() => connection.close());
  await connection.routes();
  vi.stubEnv("HTTPS_PROXY", `http://${address}`);
  const error = await connection.get({ id: "none" }, {}).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(Undelivered);
  expect(error.message).toMatch(/the proxy .* 407/);
});

test("a server fetches keys, exchanges a token and calls another agent through an https proxy", async () => {
  const { seen } = await useForwardProxy({ tls: pki.server });
  const source = `import { defineAgent, defineSkill } from "a2a-warden";
    const run = (input, task) => task.call("down", { agent: "legal", skill: "echo", input }).then(() => {});
    const skills = [defineSkill({ id: "ask", description: "Asks.", targets: () => [], run })];
    export default defineAgent({ name: "Front", description: "Asks.", version: "1.0.0", skills });`;
  const site = world.caller(
    { legal: { url: legalUrl, audience: "legal" } },
    { config: { agent: "./agent.mjs" }, files: { "agent.mjs": source } },
  );
  // Node reads further CAs only when it starts.
  const front = await site.spawn({ NODE_EXTRA_CA_CERTS: pki.caFile });
  vi.unstubAllEnvs();
  expect(stateOf(await (await front.as("sam", { token })).send("ask"))).toBe("COMPLETED");
  expect(new Set(seen)).toEqual(new Set([new URL(world.provider.url).host, ...Object.values(at("legal.acme.test"))]));
});

test("webhooks go through the proxy, but only to allowed origins, and no redirect is followed", async () => {
  const origin = receiver.origin.replace("127.0.0.1", "hooks.acme.test");
  const config = { push: { allow: [origin, receiver.origin] }, limits: { webhookAttempts: 1 } };
  const site = world.site({ config });
  const sam = await (await site.serve(echo)).as("sam", { token });
  const { seen } = await useForwardProxy({ login: "me:secret" });
  const send = (url: string) =>
    sam.request({ message: message("echo"), configuration: { taskPushNotificationConfig: { url } } });

  receiver.answers.set("/moved", () => 307);
  await expect(send(`${origin.replace("hooks", "internal")}/x`)).rejects.toMatchObject({ reason: "INVALID_ARGUMENT" });
  for (const url of [`${origin}/far`, `${origin}/moved`, `${receiver.origin}/near`]) await send(url);
  for (const path of ["/far", "/near"]) await expect.poll(() => receiver.story(path)).toContain("COMPLETED");
  await expect.poll(async () => (await site.audit()).filter(({ kind }) => kind === "webhook")).toHaveLength(1);
  expect(new Set(seen)).toEqual(new Set([`${origin}/far`, `${origin}/moved`]));
  expect(receiver.at("/far")[0].headers.host).toBe(new URL(origin).host);
});

test("doctor tells a proxy's refusal from a fault of the issuer, the callee or the receiver", async () => {
  const { address } = await useForwardProxy({ login: "me:secret" });
  const config = { push: { allow: ["https://blocked.acme.test", "https://*.acme.test"] } };
  const { configFile } = world.caller({ legal: { url: legalUrl } }, { config });
  const outgoing = async () =>
    (await runDoctor(configFile))
      .filter(({ check, status }) => /^(issuers|registry|push)\./.test(check) && status !== "note")
      .map(({ check, message, fix }) => `${check}: ${fix ?? message}`);
  expect(await outgoing()).toEqual([
    expect.stringMatching(`^issuers.corp: .* answers through the proxy ${address}`),
    "push.allow: Have the proxy allow this host and port, or list the host in NO_PROXY.",
    expect.stringMatching(/^registry.legal: .* has a card/),
  ]);
  vi.stubEnv("HTTPS_PROXY", `http://${address}`);
  const fix = "Put the proxy's user name and password in HTTPS_PROXY.";
  expect(await outgoing()).toEqual(["issuers.corp", "push.allow", "registry.legal"].map((check) => `${check}: ${fix}`));
  vi.stubEnv("HTTPS_PROXY", `https://${address}`);
  expect(await outgoing()).toContainEqual(expect.stringMatching(/^issuers.corp: .*begin HTTPS_PROXY with http:/));
});

test("doctor says why an issuer that cannot be reached was not tried through the proxy", async () => {
  const { address } = await useForwardProxy();
  const settings = { url: `https://127.0.0.1:${await sparePort()}` } as IssuerSettings;
  vi.stubEnv("NO_PROXY", "127.0.0.0/8");
  expect((await checkIssuer("corp", settings))[0].fix).toContain("take 127.0.0.1 out of NO_PROXY");
  vi.stubEnv("HTTPS_PROXY", "");
  vi.stubEnv("HTTP_PROXY", `http://${address}`);
  expect((await checkIssuer("corp", settings))[0].fix).toContain("HTTP_PROXY is only for http://");
});
