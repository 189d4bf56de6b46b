/** A CA speaks for the workloads of its own trust domain, and a CA's own certificate is no workload's. */
import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { afterAll, describe, expect, test } from "vitest";
import { stateOf } from "../support/caller.js";
import { createChainWorld } from "../support/chain.js";
import { readIdentitySettings, startGate } from "../support/gate.js";
import { createPki } from "../support/pki.js";
import { startSdkAgent } from "../support/sdk-agent.js";
import { agentOf, skill } from "../support/skills.js";

const uri = (value: string) => [{ type: "url" as const, value }];
const dns = (value: string) => [{ type: "dns" as const, value }];
const acme = await createPki("Acme");
const partner = await createPki("Partner");
const namedAcme = await createPki("Acme", { names: uri("spiffe://acme.test") });
const namedPartner = await createPki("Partner", { names: uri("spiffe://partner.test") });
const identity = { require: "certificate", tenant: "acme" };
const byDomain = { "acme.test": "acme.pem", "Partner.test": "partner.pem" };
const open = (clientCa, own, other) =>
  startGate(
    acme,
    { identity, tls: { clientCa } },
    { files: { "acme.pem": own.ca, "partner.pem": other.ca, "both.pem": own.ca + other.ca } },
  );
const foreign = /may not speak for the trust domain/;

describe.each([
  ["listed by domain", byDomain, acme, partner],
  ["that names its domain", "both.pem", acme, namedPartner],
  ["beside a root that names ours", "both.pem", namedAcme, partner],
])("a partner's root %s", (_how, clientCa, own, other) => {
  const caller = async (pki, names) =>
    (await open(clientCa, own, other)).connect(await pki.issue({ commonName: "a", names, uses: ["clientAuth"] }));

  test.each([
    [uri("spiffe://acme.test/sales")],
    [uri("SPIFFE://ACME.test/sales")],
    [dns("sales.acme.test")],
    [uri("https://sales.acme.test/")],
  ])("cannot issue %j", async (names) => {
    const client = await caller(other, names);
    expect((await client.https()).refused).toMatch(foreign);
    await expect(client.grpc()).rejects.toMatchObject({ code: 16 });
  });

  test("cannot do so through an intermediate that claims our domain", async () => {
    const intermediate = await createPki("Sub", { parent: other.authority, names: uri("spiffe://acme.test") });
    expect((await (await caller(intermediate, uri("spiffe://acme.test/sales"))).https()).refused).toMatch(foreign);
  });

  test("issues its own names, and our root ours but not the partner's", async () => {
    const workloadOf = async (pki, name) => (await (await caller(pki, uri(name))).https()).workload;
    expect(await workloadOf(other, "spiffe://partner.test/a")).toBe("workload:spiffe://partner.test/a");
    expect(await workloadOf(own, "spiffe://acme.test/a")).toBe("workload:spiffe://acme.test/a");
    expect(await workloadOf(own, "spiffe://partner.test/a")).toBeUndefined();
  });
});

test("a domain's file is followed, and its roots can be rotated", async () => {
  const gate = await open(byDomain, acme, partner);
  const next = await createPki("Partner 2");
  await gate.replace({ "partner.pem": partner.ca + next.ca });
  for (const pki of [partner, next])
    expect(await gate.connect(await pki.workload("spiffe://partner.test/a")).https()).toMatchObject({ tenant: "acme" });
});

test.each([[{}], [{ "spiffe://acme.test": "a.pem" }], [{ "*.acme.test": "a.pem" }], [["a.pem"]]])(
  "clientCa: %j is refused",
  (clientCa) => {
    expect(() => readIdentitySettings({ identity, tls: { cert: "c", key: "k", clientCa } })).toThrow(
      /tls\.clientCa: .*trust domain/,
    );
  },
);

test.each([
  ["may sign others", x509.KeyUsageFlags.digitalSignature | x509.KeyUsageFlags.keyCertSign],
  ["may not sign others", x509.KeyUsageFlags.digitalSignature],
])("a client certificate with CA:TRUE that %s is refused", async (_kind, usage) => {
  const keys = await webcrypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-256" }, true, ["sign"]);
  const certificate = await x509.X509CertificateGenerator.create({
    ...acme.authority.signer,
    subject: "CN=sales",
    publicKey: keys.publicKey,
    notBefore: new Date(Date.now() - 60_000),
    extensions: [
      new x509.BasicConstraintsExtension(true),
      new x509.KeyUsagesExtension(usage),
      new x509.SubjectAlternativeNameExtension(uri("spiffe://acme.test/sales")),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  const client = (await open("acme.pem", acme, partner)).connect({ cert: certificate.toString("pem"), key });
  expect((await client.https()).refused).toMatch(/CA:TRUE/);
  await expect(client.grpc()).rejects.toMatchObject({ code: 16 });
});

const world = await createChainWorld();
const legal = "spiffe://acme.test/legal";
const callees = {
  real: await startSdkAgent({ tls: await world.pki.newServer(legal) }),
  impostor: await startSdkAgent({ tls: await partner.newServer(legal) }),
};
afterAll(() => Promise.all(Object.values(callees).map((each) => each.close())));
const relay = agentOf(skill("relay", (agent, task) => task.call("down", { agent, skill: "echo", input: "secret" })));
const { certFile: cert, keyFile: key } = world.pki.server;
const config = { tls: { cert, key, clientCa: { "acme.test": world.pki.caFile, "partner.test": partner.caFile } } };

test("a partner's CA cannot vouch for one of our agents when we call it", async () => {
  const entries = Object.entries(callees).map(([name, { url }]) => [
    name,
    { url, workload: legal, serviceLevel: { tries: 1 } },
  ]);
  const sam = await (await world.caller(Object.fromEntries(entries), { config }).serve(relay)).as("sam");
  expect([stateOf(await sam.send("relay", "real")), stateOf(await sam.send("relay", "impostor"))]).toEqual([
    "COMPLETED",
    "FAILED",
  ]);
  expect(callees.impostor.cardFetches).toEqual([]);
});

test("an agent that no CA may vouch for stops the start", async () => {
  await expect(world.caller({ real: { url: callees.real.url } }, { config }).serve(relay)).rejects.toThrow(
    "real: is in no trust domain",
  );
});

describe("two issuing CAs under one root", async () => {
  const root = await createPki("Group");
  const under = (name: string) => createPki(name, { parent: root.authority, names: uri(`spiffe://${name}`) });
  const [ours, theirs] = [await under("acme.test"), await under("partner.test")];
  const chainOf = ({ authority }) => ({ ca: authority.cert + root.ca });

  test("cannot be listed by domain, since the root would vouch for both", async () => {
    await expect(open(byDomain, chainOf(ours), chainOf(theirs))).rejects.toThrow("shares its root");
  });

  test("speak each for the domain that it names", async () => {
    const gate = await open("both.pem", chainOf(ours), chainOf(theirs));
    const asSales = async (pki) => gate.connect(await pki.workload("spiffe://acme.test/sales")).https();
    expect((await asSales(theirs)).refused).toMatch(foreign);
    expect((await asSales(ours)).workload).toBe("workload:spiffe://acme.test/sales");
  });
});
