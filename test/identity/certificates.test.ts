import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { Agent, get } from "node:https";
import { json } from "node:stream/consumers";
import { connect } from "node:tls";
import { metrics } from "@opentelemetry/sdk-node";
import { describe, expect, onTestFinished, test } from "vitest";
import { advance } from "../support/clock.js";
import { startGate } from "../support/gate.js";
import { createPki } from "../support/pki.js";
import { quietTelemetry } from "../support/telemetry.js";

const pki = await createPki();
const other = await createPki("Other CA");
const intermediate = await createPki("Issuing CA", { parent: pki.authority });
const sales = await pki.workload("spiffe://acme.test/sales");
const billing = await pki.workload("spiffe://acme.test/billing");
const identity = { require: "certificate", tenant: "acme" };
const start = (files = {}, tls = {}, telemetry = quietTelemetry()) =>
  startGate(pki, { identity, tls: { ...tls, ...("crl.pem" in files && { crl: "crl.pem" }) } }, { files, telemetry });
const refused = (details: RegExp) => ({ code: 16, details: expect.stringMatching(details) });
const failedHandshake = { code: 14 };
const inSeconds = (seconds: number) => new Date(Date.now() + seconds * 1000);
const served = { tenant: "acme" };

async function handshake(port: number, options = {}) {
  const socket = connect({ host: "localhost", port, ...sales, ALPNProtocols: ["h2"], ...options });
  try {
    await once(socket, "secureConnect");
    return { protocol: socket.getProtocol(), serial: socket.getPeerCertificate().serialNumber };
  } finally {
    socket.destroy();
  }
}

describe("a workload's name", () => {
  const url = (value: string) => ({ type: "url" as const, value });
  const dns = (value: string) => ({ type: "dns" as const, value });
  const answer = async (names) =>
    (await start()).connect(await pki.issue({ commonName: "sales", names, uses: ["clientAuth"] })).https();

  test.each([
    [[dns("sales.acme.test"), url("spiffe://acme.test/sales")], "workload:spiffe://acme.test/sales"],
    [[dns("Sales.Acme.Test"), dns("sales")], "workload:sales.acme.test"],
    [[dns("a, URI:spiffe://acme.test/admin"), url("urn:acme:sales")], "workload:urn:acme:sales"],
  ])("in %j is %s", async (names, workload) => {
    expect(await answer(names)).toMatchObject({ workload });
  });

  test.each([
    [[]],
    [[url("spiffe://acme.test/a"), url("spiffe://acme.test/b")]],
    [[dns("a, URI:spiffe://acme.test/admin")]],
    [[dns("URI:spiffe://acme.test/admin")]],
    [[dns("spiffe://acme.test/admin")]],
    [[url("sales.acme.test")]],
    [[dns("*.acme.test")]],
    [[url("spiffe://acme.test/a,b"), dns("sales.acme.test")]],
    [[url("spiffe://acme.test/a\nb")]],
  ])("in %j is refused", async (names) => {
    expect((await answer(names)).refused).toMatch(/must name its workload/);
  });
});

describe("the handshake", () => {
  test.each([
    ["of another CA", () => other.workload("spiffe://acme.test/sales")],
    ["of a CA with the same name", async () => (await createPki()).workload("spiffe://acme.test/sales")],
    ["that has expired", () => pki.workload("spiffe://acme.test/sales", { notAfter: inSeconds(-5) })],
    ["that is not valid yet", () => pki.workload("spiffe://acme.test/sales", { notBefore: inSeconds(600) })],
    ["that is only for a server", () => pki.newServer()],
  ])("gives no identity to a certificate %s", async (_name, certificate) => {
    const client = (await start()).connect(await certificate());
    await expect(client.grpc()).rejects.toMatchObject(failedHandshake);
    expect((await client.https()).refused).toMatch(/certificate from a trusted CA is required/);
  });

  test("is TLS 1.3 on both ports, after a reload too, unless 1.2 is allowed", async () => {
    const [strict, lenient] = [await start(), await start({}, { minVersion: "TLSv1.2" })];
    await strict.replace({ "ca.pem": pki.ca + other.ca });
    for (const port of ["grpcPort", "httpsPort"]) {
      await expect(handshake(strict[port], { maxVersion: "TLSv1.2" })).rejects.toThrow(/protocol version/);
      expect((await handshake(lenient[port], { maxVersion: "TLSv1.2" })).protocol).toBe("TLSv1.2");
    }
  });

  test("is never resumed, so a returning client is who it was the first time", async () => {
    const { httpsPort } = await start();
    const deep = await intermediate.workload("spiffe://acme.test/deep");
    const stranger = await other.workload("spiffe://acme.test/sales");
    for (const [credentials, workload] of [[deep, "workload:spiffe://acme.test/deep"], [stranger], [{}]] as any) {
      const agent = new Agent({ ...credentials, ca: pki.ca, keepAlive: false });
      for (let round = 0; round < 3; round++) {
        const [response] = await once(get(`https://localhost:${httpsPort}`, { agent }), "response");
        expect(response.socket.isSessionReused()).toBe(false);
        expect(((await json(response)) as any).workload).toBe(workload);
      }
    }
  });

  test("names the workload over HTTP/2", async () => {
    const session = connectHttp2(`https://localhost:${(await start()).httpsPort}`, sales);
    onTestFinished(() => session.destroy());
    expect(await json(session.request())).toMatchObject({ workload: "workload:spiffe://acme.test/sales" });
  });
});

describe("under a running server", () => {
  test("a new certificate, CA and list apply on both ports, and an open stream goes on", async () => {
    const gate = await start({ "crl.pem": await pki.crl() });
    const stream = await gate.connect(sales).follow();
    const renewed = await pki.newServer();
    await gate.replace({ "server.pem": renewed.cert, "server.key": renewed.key });
    await gate.replace({ "ca.pem": pki.ca + other.ca, "crl.pem": (await pki.crl([billing])) + (await other.crl()) });

    const { serialNumber } = new X509Certificate(renewed.cert);
    for (const port of [gate.grpcPort, gate.httpsPort]) expect((await handshake(port)).serial).toBe(serialNumber);
    const newcomer = gate.connect(await other.workload("spiffe://other.test/sales"));
    expect([await newcomer.grpc(), await newcomer.https()]).toMatchObject([served, served]);
    gate.broadcast("later");
    await expect.poll(() => stream.received).toEqual(["open", "later"]);
  });

  test("a revoked certificate loses its stream, its connections and new ones; others keep theirs", async () => {
    const gate = await start({ "crl.pem": await pki.crl() });
    const [client, bystander] = [gate.connect(sales), gate.connect(billing)];
    const { ended } = await client.follow();
    expect([await client.https(), await bystander.grpc()]).toMatchObject([served, served]);
    await gate.replace({ "crl.pem": await pki.crl([sales]) });

    expect(await ended).toMatchObject(refused(/certificate is revoked/));
    await expect(client.grpc()).rejects.toMatchObject(refused(/certificate is revoked/));
    expect((await client.https()).refused).toMatch(/certificate is revoked/);
    await expect(gate.connect(sales).grpc()).rejects.toMatchObject(failedHandshake);
    expect(await bystander.grpc()).toMatchObject(served);
  });

  test("a revoked intermediate CA takes its clients with it", async () => {
    const own = await intermediate.crl();
    const gate = await start({ "crl.pem": (await pki.crl()) + own });
    const client = gate.connect(await intermediate.workload("spiffe://acme.test/deep"));
    expect(await client.grpc()).toMatchObject(served);
    await gate.replace({ "crl.pem": (await pki.crl([intermediate.authority])) + own });
    await expect(client.grpc()).rejects.toMatchObject(refused(/CA is revoked/));
  });

  test("a CA that is replaced, even by one of the same name, takes its clients with it", async () => {
    const gate = await start();
    const client = gate.connect(sales);
    const { ended } = await client.follow();
    await gate.replace({ "ca.pem": (await createPki()).ca });
    expect(await ended).toMatchObject(refused(/no longer trusted/));
    await expect(client.grpc()).rejects.toMatchObject(refused(/no longer trusted/));
  });

  test("an expiring certificate and an expiring list both stop open connections; a new list mends it", async () => {
    const gate = await start({ "crl.pem": await pki.crl([], inSeconds(1200)) });
    const brief = gate.connect(await pki.workload("spiffe://acme.test/brief", { notAfter: inSeconds(600) }));
    const lasting = gate.connect(sales);
    const streams = [await brief.follow(), await lasting.follow()];
    advance(601_000);
    expect(await streams[0].ended).toMatchObject(refused(/certificate has expired/));
    expect(await lasting.grpc()).toMatchObject(served);
    advance(601_000);
    expect(await streams[1].ended).toMatchObject(refused(/no current revocation list/));
    await gate.replace({ "crl.pem": await pki.crl() });
    await expect(brief.grpc()).rejects.toMatchObject(refused(/certificate has expired/));
    expect(await lasting.grpc()).toMatchObject(served);
  });

  test("a broken certificate is reported, changes nothing, and does not hold up a revocation", async () => {
    const gate = await start({ "crl.pem": await pki.crl() });
    const renewed = await pki.newServer();
    expect((await gate.replace({ "server.pem": renewed.cert })).cause).toMatch(/server\.key: is not the key/);
    await gate.replace({ "crl.pem": await pki.crl([billing]) });
    expect((await gate.replace({ "crl.pem": "" })).cause).toMatch(/crl\.pem: holds no/);
    expect(await gate.connect(sales).grpc()).toMatchObject(served);
    await expect(gate.connect(billing).grpc()).rejects.toMatchObject(failedHandshake);
    expect((await gate.replace({ "server.key": renewed.key })).msg).toBe("TLS files reloaded");
  });

  test("metrics give the days that are left, and count reloads", async () => {
    const exporter = new metrics.InMemoryMetricExporter(metrics.AggregationTemporality.CUMULATIVE);
    const reader = new metrics.PeriodicExportingMetricReader({ exporter });
    const provider = new metrics.MeterProvider({ readers: [reader] });
    onTestFinished(() => provider.shutdown());
    const gate = await start(
      { "crl.pem": await pki.crl() },
      {},
      { ...quietTelemetry(), meter: provider.getMeter("t") },
    );
    const renewed = await pki.newServer(undefined, { notAfter: inSeconds(7 * 86_400) });
    await gate.replace({ "server.pem": renewed.cert, "server.key": renewed.key });

    const points = (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics.flatMap(
      ({ descriptor, dataPoints }) =>
        dataPoints.map(
          ({ attributes, value }) => `${descriptor.name} ${Object.values(attributes)} ${Math.round(value)}`,
        ),
    );
    expect(points.sort()).toEqual([
      "warden.certificate.expiry client_ca 30",
      "warden.certificate.expiry crl 1",
      "warden.certificate.expiry server 7",
      "warden.certificate.reloads applied 1",
    ]);
  });
});
