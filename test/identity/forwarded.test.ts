/** Identity from a gateway or a sidecar. The headers are those that Envoy, Linkerd and RFC 9440 describe. */
import { hash, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { connect as connectH2 } from "node:http2";
import { connect as connectTcp } from "node:net";
import { text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { Client, credentials } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { runDoctor } from "../../src/doctor/doctor.js";
import { certifiedPeer } from "../../src/identity/peer.js";
import { readConfig } from "../../src/server/config.js";
import { artifactOf, bindings, connect, message } from "../support/caller.js";
import { moveDate } from "../support/clock.js";
import { projectRoot } from "../support/command.js";
import { filesAt } from "../support/files.js";
import { openIdentity } from "../support/gate.js";
import { hasNginx, startNginx } from "../support/nginx.js";
import { createPki } from "../support/pki.js";
import { sparePort } from "../support/ports.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const world = await createWorld();
const { pki, provider } = world;
const [gateway, sales, billing] = await Promise.all(["gateway", "sales", "billing"].map(world.certificateOf));
const id = (name: string) => `spiffe://acme.test/${name}`;
const forwardedBy = [id("gateway")];
const agent = agentOf(skill("who", (_text, task) => task.artifact("caller", { ...task.caller })));
const whoIs = async (caller) => artifactOf(await caller.send("who"), "caller");

const xfcc = "x-forwarded-client-cert";
const der = ({ cert }) => new X509Certificate(cert).raw;
const hashOf = (who) => `Hash=${hash("sha256", der(who))}`;
const certOf = (who, key = "Cert") => `${key}="${encodeURIComponent(who.cert)}"`;
const rfc9440 = (who) => `:${der(who).toString("base64")}:`;
const fromIstio = `By=${id("legal")};${hashOf(sales)};Subject="";URI=${id("sales")}`;

/** Gate 1 alone. It gives the session of a request that the gateway makes with a value of the header. */
async function behindGateway({ header = xfcc, tls = {}, files = {} } = {}) {
  const identity = { require: "certificate", tenant: "acme", forwardedBy, header };
  const gate = await openIdentity(pki, { identity, tls }, { files });
  const peer = certifiedPeer(new X509Certificate(gateway.cert), []);
  const sessionFor = async (value: string) => gate.identity.authenticate(peer, undefined, { header: () => value });
  return { ...gate, sessionFor, nameFor: async (value: string) => (await sessionFor(value)).caller.workload };
}

describe("x-forwarded-client-cert", () => {
  test.each([
    ["Istio's element", fromIstio],
    ["the last element", `URI=${id("admin")},${fromIstio}`],
    ["a second header line", `URI=${id("admin")}, ${fromIstio}`],
    ["a subject that spells other keys", `Subject="CN=a\\",URI=${id("admin")};x\\\\";URI=${id("sales")}`],
    ["keys in any case, and a quoted URI", `by=a:b;BY=c:d;uri="${id("sales")}";DNS=a.test;DNS=b.test`],
    ["the certificate alone", certOf(sales)],
    ["all that Envoy can send", `${fromIstio};${certOf(sales)};${certOf(sales, "Chain")}`],
  ])("names the caller by %s", async (_name, value) => {
    expect(await (await behindGateway()).nameFor(value)).toBe(`workload:${id("sales")}`);
  });

  test("names a caller with no URI by its first DNS name", async () => {
    const { nameFor } = await behindGateway();
    expect(await nameFor("URI=;DNS=Sales.acme.test;DNS=b.test")).toBe("workload:sales.acme.test");
  });

  test.each([
    ["an earlier element that leaves a quote open", `URI=${id("admin")};Subject=",${fromIstio}`, /not a list/],
    ["the same, before an element with no quote", `URI=${id("admin")};Subject=",URI=${id("sales")}`, /not a list/],
    ["an empty last element", `${fromIstio},`, /not a list/],
    ["a last element with no name", `${fromIstio},By=${id("legal")};Subject="CN=sales";URI=`, /must name a workload/],
    ["two URIs", `URI=${id("sales")};uri=${id("admin")}`, /more than one URI/],
    ["a wildcard", "DNS=*.acme.test", /must name a workload/],
    ["a quoted list", `URI="${id("sales")},${id("admin")}"`, /must name a workload/],
    ["the console as a DNS name", "DNS=Console", /Only the console/],
    ["the console as a URI", "URI=console", /must name a workload/],
    ["the proxy itself", `URI=${id("gateway")}`, /names a proxy/],
    ["a URI that is not the certificate's", `URI=${id("admin")};${certOf(sales)}`, /contradicts/],
    ["a DNS name that is not the certificate's", `DNS=admin.test;${certOf(sales)}`, /contradicts/],
    ["another certificate's hash", `${hashOf(billing)};${certOf(sales)}`, /contradicts/],
    ["another certificate's chain", `${certOf(sales)};${certOf(billing, "Chain")}`, /contradicts/],
    ["what nginx sends for no certificate", 'Cert=""', /client certificate is required/],
    ["a damaged certificate", 'Cert="%zz"', /no readable certificate/],
    ["a CA's certificate", certOf({ cert: pki.ca }), /must name a workload/],
  ])("refuses %s", async (_name, value, words) => {
    await expect((await behindGateway()).nameFor(value)).rejects.toMatchObject({
      reason: "UNAUTHENTICATED",
      message: expect.stringMatching(words),
    });
  });
});

test("client-cert is exactly one certificate, and cannot be the console's", async () => {
  const { nameFor } = await behindGateway({ header: "Client-Cert" });
  const console = await pki.issue({
    commonName: "c",
    names: [{ type: "dns", value: "console" }],
    uses: ["clientAuth"],
  });
  expect(await nameFor(rfc9440(sales))).toBe(`workload:${id("sales")}`);
  await expect(nameFor(rfc9440(console))).rejects.toThrow(/Only the console/);
  await expect(nameFor(`${rfc9440(sales)}, ${rfc9440(billing)}`)).rejects.toThrow(/must be one certificate/);
  await expect(nameFor(`:${Buffer.concat([der(sales), der(billing)]).toString("base64")}:`)).rejects.toThrow(
    /more than/,
  );
  await expect(nameFor(":AAAA:")).rejects.toThrow(/no readable certificate/);
});

test("a forwarded certificate keeps to its trust domain", async () => {
  const [partner, stranger] = await Promise.all([createPki("Partner"), createPki("Stranger")]);
  const clientCa = { "acme.test": "ca.pem", "partner.test": "partner.pem" };
  const { nameFor } = await behindGateway({ tls: { clientCa }, files: { "partner.pem": partner.ca } });
  await expect(nameFor(certOf(await partner.workload(id("sales"))))).rejects.toThrow(/may not speak for/);
  await expect(nameFor(certOf(await stranger.workload(id("sales"))))).rejects.toThrow(/leads to none/);
  await expect(nameFor(certOf(await stranger.workload("spiffe://other.test/a")))).rejects.toThrow(/leads to none/);
});

test("a partner's CA cannot issue our names through an intermediate that the proxy leaves out", async () => {
  const partner = await createPki("Partner", { names: [{ type: "url", value: "spiffe://partner.test" }] });
  const hidden = await createPki("Hidden", { parent: partner.authority });
  const files = { "both.pem": pki.ca + partner.ca };
  const { nameFor } = await behindGateway({ header: "client-cert", tls: { clientCa: "both.pem" }, files });
  expect(await nameFor(rfc9440(sales))).toBe(`workload:${id("sales")}`);
  await expect(nameFor(rfc9440(await hidden.workload(id("sales"))))).rejects.toThrow(/leads to none/);
});

test("with one trust domain, the proxy's word counts for names outside it", async () => {
  const stranger = await createPki("Stranger");
  const { nameFor } = await behindGateway({ tls: { clientCa: { "acme.test": "ca.pem" } } });
  await expect(nameFor(certOf(await stranger.workload(id("sales"))))).rejects.toThrow(/leads to none/);
  expect(await nameFor(certOf(await stranger.workload("spiffe://other.test/a")))).toBe(
    "workload:spiffe://other.test/a",
  );
});

test.each([
  ["a URI", { type: "url", value: id("edge") }, id("edge")],
  ["another DNS name", { type: "dns", value: "edge.acme.test" }, "edge.acme.test"],
] as const)("a proxy that is listed by a name that comes after %s never runs as itself", async (_name, first, name) => {
  const identity = { require: "certificate", tenant: "acme", forwardedBy: ["gateway.acme.test"] };
  const gate = await openIdentity(pki, { identity });
  const names = [first, { type: "dns", value: "Gateway.acme.test" } as const];
  const { cert } = await pki.issue({ commonName: "gateway", names, uses: ["clientAuth"] });
  const peer = certifiedPeer(new X509Certificate(cert), []);
  expect(() => gate.identity.authenticate(peer, undefined, { header: () => fromIstio })).toThrow(
    `identity.forwardedBy must list this proxy as ${name}`,
  );
});

test("revocation and expiry reach a forwarded caller and its proxy, and end their streams", async () => {
  const gate = await behindGateway({ tls: { crl: "crl.pem" }, files: { "crl.pem": await pki.crl() } });
  const [withCertificate, byName] = [await gate.sessionFor(certOf(sales)), await gate.sessionFor(fromIstio)];
  const [first, second] = [withCertificate, byName].map(({ watch }) => new Promise<Error>(watch));
  await gate.replace({ "crl.pem": await pki.crl([sales]) });
  expect((await first).message).toBe("The client certificate is revoked");
  await gate.replace({ "crl.pem": await pki.crl([gateway]) });
  expect((await second).message).toBe("The proxy is refused. The client certificate is revoked");

  const { nameFor } = await behindGateway();
  const brief = await (await createPki("Other")).workload(id("a"), { notAfter: new Date(Date.now() + 600_000) });
  await nameFor(certOf(brief));
  moveDate(600_000);
  await expect(nameFor(certOf(brief))).rejects.toThrow("The client certificate has expired");
});

const site = world.site({ config: { identity: { forwardedBy } } });
const server = await site.serve(agent);

test.each(bindings)(
  "on %s only a listed proxy's header counts, and its request never runs as the proxy",
  async (binding) => {
    const as = (workload: string, headers = {}, rest = {}) => server.as("sam", { workload, binding, headers, ...rest });
    const both = { workload: `workload:${id("sales")}`, forwardedBy: `workload:${id("gateway")}` };
    expect(await whoIs(await as("gateway", { [xfcc]: fromIstio }))).toMatchObject(both);
    expect((await site.audit()).at(-1)).toMatchObject({ kind: "invoke", ...both });

    const direct = await whoIs(await as("billing", { [xfcc]: fromIstio }));
    expect([direct.workload, direct.forwardedBy]).toEqual([`workload:${id("billing")}`, undefined]);
    for (const headers of [{}, { "client-cert": rfc9440(sales), "l5d-client-id": "sales.acme.test" }])
      await expect(whoIs(await as("gateway", headers))).rejects.toThrow(/must name its caller in the x-forwarded/);

    const bound = (value: string, boundTo) => as("gateway", { [xfcc]: value }, { boundTo }).then(whoIs);
    for (const value of [certOf(sales), fromIstio]) expect(await bound(value, sales)).toMatchObject(both);
    await expect(bound(`URI=${id("sales")}`, sales)).rejects.toThrow(/bound to a client certificate/);
    await expect(bound(certOf(sales), gateway)).rejects.toThrow(/bound to a client certificate/);
    await expect
      .poll(async () => (await site.audit()).at(-1))
      .toMatchObject({ kind: "identity", outcome: "deny", ...both });
  },
);

/** An HTTP/1.1 request in which a caller's forged header comes first, and the proxy's own after very many others. */
async function sendPadded(socket, header: string, forged: string) {
  const lines = [
    "GET /tasks HTTP/1.1",
    "host: localhost",
    "connection: close",
    "a2a-version: 1.0",
    `authorization: Bearer ${await provider.token()}`,
    `${header}: ${forged}`,
    ...Array(2100).fill("a:"),
    `${header}: unreadable`,
  ];
  socket.write(`${lines.join("\r\n")}\r\n\r\n`);
  return text(socket);
}

test("a flood of headers does not hide the one that the proxy appends", async () => {
  const socket = connectTls({ ...gateway, host: "localhost", port: Number(new URL(server.https).port) });
  expect(await sendPadded(socket, xfcc, `URI=${id("admin")}`)).toMatch(/^HTTP\/1.1 401 .*is not a list/s);
});

describe("through a real nginx", () => {
  const manual = readFileSync(`${projectRoot}docs/proxies.md`, "utf8").split("```nginx")[1].split("```")[0];
  const { certFile, keyFile, caFile, ca } = pki.server;
  const listening = (port: number) =>
    `listen 127.0.0.1:${port} ssl http2; ssl_certificate ${certFile}; ssl_certificate_key ${keyFile};`;
  const through = async (port: number, tls, binding, options = {}) => {
    const forged = { [xfcc]: `URI=${id("admin")}`, "l5d-client-id": "admin.test", "client-cert": rfc9440(billing) };
    const addresses = { grpc: `localhost:${port}`, https: `https://localhost:${port}` };
    return connect(addresses, { tls, binding, token: await provider.token(options), headers: forged });
  };

  test("set up as the manual shows, each caller keeps its own name, tasks and bound token", async ({ skip }) => {
    skip(!hasNginx, "nginx is not installed, so no real gateway was tested");
    const port = await sparePort();
    const block = manual
      .replaceAll("legal.internal:8443", new URL(server.https).host.replace("localhost", "127.0.0.1"))
      .replaceAll("legal.internal:50051", server.grpc.replace("localhost", "127.0.0.1"))
      .replaceAll("legal.internal", "localhost")
      .replaceAll("ca.pem", caFile)
      .replaceAll("gateway.pem", gateway.certFile)
      .replaceAll("gateway.key", gateway.keyFile);
    await startNginx(`server { ${listening(port)} ${block} }`, port);
    const files = filesAt(
      { https: `https://localhost:${port}` },
      { tls: sales, token: await provider.token() },
      "HTTP/1.1",
    );
    expect((await files.upload(Buffer.alloc(2_000_000))).status).toBe(200);

    for (const binding of bindings) {
      const task = await (await through(port, sales, binding, { boundTo: sales })).send("who");
      const both = { workload: `workload:${id("sales")}`, forwardedBy: `workload:${id("gateway")}` };
      expect(await site.audit({ taskId: task.id })).toMatchObject([both]);
      await expect((await through(port, billing, binding)).get(task.id)).rejects.toMatchObject({
        reason: "TASK_NOT_FOUND",
      });
      await expect(whoIs(await through(port, billing, binding, { boundTo: sales }))).rejects.toThrow(/bound to/);
      await expect(whoIs(await through(port, { ca }, binding))).rejects.toMatchObject({ reason: "UNAUTHENTICATED" });
    }
  });

  const linkerdId = "sales.acme.serviceaccount.identity.linkerd.cluster.local";
  test.for([
    [xfcc, 'Cert="$ssl_client_escaped_cert"', id("sales")],
    ["client-cert", rfc9440(sales), id("sales")],
    ["l5d-client-id", linkerdId, linkerdId],
  ])("as a sidecar that sends %s without TLS", async ([header, value, name], { skip }) => {
    skip(!hasNginx, "nginx is not installed, so no real sidecar was tested");
    const meshed = world.site({ config: { tls: undefined, identity: { forwardedBy: "sidecar", header } } });
    const { https, grpc } = await meshed.serve(agent);
    const [port, inner] = [await sparePort(), (address: string) => address.replace(/.*localhost/, "127.0.0.1")];
    // Istio's sidecar connects from 127.0.0.6.
    await startNginx(
      `server { ${listening(port)} ssl_verify_client on; ssl_client_certificate ${caFile};
        location / { proxy_pass http://${inner(https)}; proxy_bind 127.0.0.6; proxy_set_header ${header} '${value}'; }
        location /lf. { grpc_pass ${inner(grpc)}; grpc_bind 127.0.0.6; grpc_set_header ${header} '${value}'; }
      }`,
      port,
    );
    const both = { workload: `workload:${name}`, forwardedBy: "sidecar" };
    for (const binding of bindings) expect(await whoIs(await through(port, sales, binding))).toMatchObject(both);
    expect(await meshed.audit()).toMatchObject([both, both, both]);
  });
});

describe("behind a sidecar", async () => {
  const identity = { forwardedBy: "sidecar", header: "l5d-client-id", sidecarAddresses: ["127.0.0.6"] };
  const meshed = await world.site({ config: { tls: undefined, identity } }).serve(agent);
  const port = Number(new URL(meshed.https).port);
  const token = await provider.token();
  const usual = { "a2a-version": "1.0", "content-type": "application/json", authorization: `Bearer ${token}` };
  const body = () => JSON.stringify({ message: message("who") });

  async function send(localAddress: string, headers = {}, path = "/message:send") {
    const method = path.includes(":") ? "POST" : "GET";
    const sent = request({ host: "127.0.0.1", port, localAddress, path, method, headers: { ...usual, ...headers } });
    const [response] = await once(sent.end(method === "POST" ? body() : undefined), "response");
    return `${response.statusCode} ${await text(response)}`;
  }

  test("calls come only from its address and with its header, while the probes and the card are public", async () => {
    const named = { "l5d-client-id": "sales.test" };
    expect(await send("127.0.0.6", named)).toMatch(/^200 .*workload:sales.test/);
    expect(await send("127.0.0.1", named)).toMatch(/^401 .*did not come from the sidecar/);
    expect(await send("127.0.0.6")).toMatch(/^401 .*must name its caller/);
    expect(await send("127.0.0.6", { "l5d-client-id": "console" })).toMatch(/^401 .*Only the console/);
    for (const twice of [["a.test", "b.test"], [id("a"), id("b")], `${id("a")},${id("b")}`])
      expect(await send("127.0.0.6", { "l5d-client-id": twice })).toMatch(/^401 .*must name a workload/);
    expect(await send("127.0.0.1", {}, "/readyz")).toBe("200 ok");
    expect(await send("127.0.0.1", {}, "/.well-known/agent-card.json")).toContain(`"http://127.0.0.1:${port}/jsonrpc"`);
  });

  test("a flood of headers does not hide the one that the sidecar appends", async () => {
    const socket = connectTcp({ host: "127.0.0.1", port, localAddress: "127.0.0.6" });
    expect(await sendPadded(socket, "l5d-client-id", "admin.test")).toMatch(/^HTTP\/1.1 401 .*must name a workload/s);
  });

  test("h2 shares the port, and each request on one connection names its own caller", async () => {
    const createConnection = () => connectTcp({ host: "127.0.0.1", port, localAddress: "127.0.0.6" });
    const session = connectH2(`http://127.0.0.1:${port}`, { createConnection });
    onTestFinished(() => session.destroy());
    for (const name of ["a.test", id("b")]) {
      const headers = { ":method": "POST", ":path": "/message:send", ...usual, "l5d-client-id": name };
      expect(await text(session.request(headers).end(body()))).toContain(`"workload:${name}"`);
    }
  });

  test("a gRPC header that is not ASCII is dropped without being printed", async () => {
    const printed = vi.spyOn(console, "error").mockImplementation(() => {});
    const session = connectH2(`http://${meshed.grpc}`);
    onTestFinished(() => {
      printed.mockRestore();
      session.destroy();
    });
    const call = { ":method": "POST", ":path": "/lf.a2a.v1.A2AService/ListTasks", "content-type": "application/grpc" };
    const sent = session.request({ ...call, authorization: `Bearer ${token}\u00a0` });
    const [answer] = await once(sent.end(Buffer.alloc(5)).resume(), "response");
    expect(answer["grpc-status"]).toBe("16");
    expect(printed.mock.calls).toEqual([]);
  });

  test("a connection that ends before it has shown its protocol is dropped", async () => {
    await once(connectTcp(port, "127.0.0.1").end("PR").resume(), "close");
    expect(await send("127.0.0.1", {}, "/healthz")).toBe("200 ok");
  });

  test.each(["/grpc.health.v1.Health/Check", "/lf.a2a.v1.A2AService/ListTasks"])(
    "%s refuses other addresses",
    async (path) => {
      const client = new Client(meshed.grpc, credentials.createInsecure());
      onTestFinished(() => client.close());
      const same = (bytes: Buffer) => bytes;
      const error = await new Promise((done) => client.makeUnaryRequest(path, same, same, Buffer.alloc(0), done));
      expect(error).toMatchObject({ details: expect.stringMatching(/did not come from the sidecar/) });
    },
  );
});

test.each([
  [{ identity: { header: xfcc } }, /identity.header: needs identity.forwardedBy/],
  [{ identity: { forwardedBy, header: "l5d-client-id" } }, /only with forwardedBy: sidecar/],
  [{ identity: { forwardedBy, sidecarAddresses: ["10.0.0.1"] } }, /needs forwardedBy: sidecar/],
  [{ identity: { forwardedBy: ["sidecar"] } }, /takes sidecar alone/],
  [{ identity: { forwardedBy: ["spiffe://acme.test/*"] } }, /with no wildcard/],
  [{ identity: { forwardedBy: null } }, /must be sidecar, or a list/],
  [{ identity: { forwardedBy: [] } }, /must not be empty/],
  [{ identity: { forwardedBy: "sidecar", sidecarAddresses: ["localhost"] } }, /must be an IP address/],
  [{ identity: { forwardedBy, require: "token" }, tls: { cert: "a", key: "b" } }, /forwardedBy: needs tls.clientCa/],
  [{ identity: { forwardedBy }, tls: undefined }, /tls: is required/],
  [{ publish: { https: "http://legal.test" } }, /publish.https: must be host:port or an https/],
])("the configuration %j is refused", (config, words) => {
  expect(() => readConfig(world.site({ config }).configFile)).toThrow(words);
});

test.each([
  [{ identity: { forwardedBy: "sidecar" }, tls: undefined }, "ok", /without TLS from loopback/],
  [{ identity: { forwardedBy: "sidecar", header: "l5d-client-id" } }, "note", /Linkerd calls from the pod's address/],
  [{ identity: { forwardedBy: "sidecar", sidecarAddresses: ["10.0.0.0/8"] } }, "note", /can name any workload/],
  [
    {
      identity: { forwardedBy },
      tls: { cert: pki.server.certFile, key: pki.server.keyFile, clientCa: { "b.test": pki.caFile } },
    },
    "finding",
    /No client CA may speak for spiffe:\/\/acme.test\/gateway/,
  ],
])("doctor judges %j", async (config, status, words) => {
  const results = await runDoctor(world.site({ config }).configFile);
  expect(results.filter(({ check }) => check.startsWith("identity."))).toMatchObject([
    { status, message: expect.stringMatching(words) },
  ]);
  // The site has no agent file.
  expect(results.filter((each) => each.status === "finding" && !/^(identity|agent)/.test(each.check))).toEqual([]);
});
