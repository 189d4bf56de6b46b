/** `task.call` and `warden doctor` against each vendor's token exchange. */
import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import { join } from "node:path";
import { SubjectAlternativeNameExtension, X509CertificateGenerator } from "@peculiar/x509";
import { expect, test } from "vitest";
import { runDoctor } from "../../../src/doctor/doctor.js";
import { artifactOf } from "../../support/caller.js";
import { createChainWorld } from "../../support/chain.js";
import { warden } from "../../support/command.js";
import { folder } from "../../support/folder.js";
import { agentOf, skill } from "../../support/skills.js";
import { clientSecret as secret, startVendors } from "../../support/vendors.js";

const world = await createChainWorld();
const rsa = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256", modulusLength: 2048, publicExponent: Buffer.from([1, 0, 1]) };
const pair = await webcrypto.subtle.generateKey(rsa, true, ["sign", "verify"]);
const rsaCertificate = await X509CertificateGenerator.create({
  ...world.pki.authority.signer,
  subject: "CN=front",
  publicKey: pair.publicKey,
  notBefore: new Date(Date.now() - 3_600_000),
  extensions: [new SubjectAlternativeNameExtension([{ type: "dns", value: "front" }])],
});
const rsaFolder = folder({
  cert: rsaCertificate.toString("pem"),
  key: KeyObject.from(pair.privateKey).export({ type: "pkcs8", format: "pem" }),
});
const { urls, sign, requests } = await startVendors(world.pki, rsaCertificate.toString("pem"));

const common = { ca: world.pki.caFile, tenant: "acme", omitsEmptyGroups: true };
const vendors = {
  entra: {
    front: { url: urls.entra, audience: "front-app", claims: { user: "oid" } },
    legal: { url: urls.entra, audience: "legal-app", claims: { user: "oid" } },
    client: { id: "front-app", secret, exchange: "on-behalf-of" },
    entry: { audience: "legal-app" },
    claims: { aud: "front-app", sub: "front-sub", oid: "sam", azp: "portal" },
  },
  okta: {
    front: { url: urls.okta, audience: "api://front" },
    legal: { url: urls.oktaLegal, audience: "api://legal" },
    client: { id: "0oa-front", secret },
    entry: { audience: "api://legal", issuer: urls.oktaLegal, baseScopes: ["legal.use"] },
    claims: { aud: "api://front", sub: "sam", cid: "portal", scp: ["openid", "legal.read"] },
  },
  keycloak: {
    front: { url: urls.keycloak, audience: "front" },
    legal: { url: urls.keycloak, audience: "legal" },
    client: { id: "front", secret },
    entry: { audience: "legal" },
    claims: { aud: ["front", "account"], typ: "Bearer", sub: "sam", azp: "portal" },
  },
};
type Vendor = keyof typeof vendors;

const callees = {};
for (const [name, { legal, client }] of Object.entries(vendors)) {
  const { url, config } = await world.fixedAddress();
  const agentClients = name === "keycloak" ? undefined : [client.id];
  const site = world.site({ config: { ...config, issuers: { corp: { ...common, ...legal, agentClients } } } });
  await site.serve(agentOf(skill("who", (_text, task) => task.artifact("caller", { ...task.caller }))));
  callees[name] = { url, site };
}

const front = agentOf(
  skill("ask", async (_text, task) => {
    const call = task.call("down", { agent: "legal", skill: "who", input: "hello" });
    await task.artifact(
      "result",
      await call.then(
        ({ artifacts }) => artifacts.caller,
        ({ message }) => ({ message }),
      ),
    );
  }),
);
const source = `import { defineAgent, defineSkill } from "a2a-warden";
  const skills = [defineSkill({ id: "idle", description: "Does nothing.", targets: () => [], run() {} })];
  export default defineAgent({ name: "Front", description: "For tests.", version: "1.0.0", skills });`;

async function setUp(vendor: Vendor, { client = {}, entry = {}, claims = {}, issuer = {}, certificate }: any = {}) {
  const usual = vendors[vendor];
  const own = await world.certificateOf("front");
  const token = await sign(usual.front.url, { ...usual.claims, ...claims });
  const config = {
    issuers: { corp: { ...common, ...usual.front, ...issuer } },
    calls: {
      certificate: certificate ?? { cert: own.certFile, key: own.keyFile },
      clients: { corp: { ...usual.client, ...client } },
    },
  };
  const agents = { legal: { url: callees[vendor].url, ...usual.entry, ...entry } };
  return { token, site: world.caller(agents, { config, files: { "agent.js": source, "sam.token": `${token}\n` } }) };
}

/** What the callee knows of its caller, or the error that the calling skill got. */
async function call(vendor: Vendor, changes = {}) {
  const { site, token } = await setUp(vendor, changes);
  const server = await site.serve(front);
  return artifactOf(await (await server.as("sam", { token })).send("ask"), "result");
}

test.each<Vendor>(["entra", "okta"])(
  "a call with %s carries the user, and the callee audits the actor",
  async (vendor) => {
    const expected = { user: "user:corp/sam", actors: [`user:corp/${vendors[vendor].client.id}`] };
    expect(await call(vendor)).toMatchObject(expected);
    expect((await callees[vendor].site.audit()).at(-1)).toMatchObject({ kind: "invoke", ...expected });
  },
);

test("a callee that lists no agentClients still audits the client that exchanged the token", async () => {
  expect(await call("keycloak")).toMatchObject({ user: "user:corp/sam" });
  expect((await callees.keycloak.site.audit()).at(-1)).toMatchObject({ actors: [], client: "front" });
});

test("the mTLS alias is used only by a client that has no secret", async () => {
  await call("keycloak");
  expect(requests.at(-1).endpoint).toBe(`${urls.keycloak}/token`);
  expect(await call("keycloak", { client: { secret: undefined } })).toMatchObject({ client: "front" });
  expect(requests.at(-1).endpoint).toBe(`${urls.keycloak}/token/mtls`);
});

test("Entra ID takes a signature by the calling certificate in place of a secret", async () => {
  const certificate = { cert: join(rsaFolder, "cert"), key: join(rsaFolder, "key") };
  expect(await call("entra", { client: { secret: undefined }, certificate })).toMatchObject({ user: "user:corp/sam" });
  expect((await call("entra", { client: { secret: undefined } })).message).toMatch(/secret, or .* an RSA key/);
});

test("where Okta wants a scope, those that the entry lists and the user holds are asked for, and no other", async () => {
  const entry = { baseScopes: undefined, scopes: ["legal.use", "legal.read"] };
  expect(await call("okta", { entry })).toMatchObject({ proofs: ["scope:legal.read"] });
  expect((await call("okta", { entry, claims: { scp: ["openid"] } })).message).toMatch(/invalid_scope/);
});

test("a registry cannot have users' tokens sent to another host", async () => {
  const { site } = await setUp("okta", { entry: { issuer: world.provider.url } });
  await expect(site.serve(front)).rejects.toThrow(/legal: its issuer must be on the host of one of the issuers/);
});

const reported = (results, wanted: string) =>
  results.filter(({ status }) => status === wanted).map(({ check, message, fix }) => `${check}: ${message} → ${fix}`);

test.each<[Vendor, object, RegExp]>([
  ["entra", { client: { exchange: "rfc8693" } }, /^exchange.legal: .*unsupported_grant_type.*→ .*on-behalf-of/],
  ["entra", { client: { secret: "old" } }, /^exchange.legal: .*AADSTS7000215.*→ Check calls.clients.corp.id/],
  ["entra", { entry: { audience: "hr-app" } }, /AADSTS65001.*→ .*consent/],
  ["entra", { issuer: { omitsEmptyGroups: false } }, /^token: It has no groups claim.*omitsEmptyGroups/],
  ["entra", { claims: { aud: "graph" } }, /^token: The token's audience must be front-app/],
  ["okta", { entry: { baseScopes: undefined } }, /invalid_scope.*→ .*baseScopes/],
  ["okta", { entry: { issuer: undefined } }, /invalid_target.*→ .*its own `issuer`/],
  ["keycloak", { claims: { cnf: { "x5t#S256": "abc" } } }, /→ Keycloak exchanges a certificate-bound token only/],
])("doctor tries an exchange at %s with %j", async (vendor, changes, finding) => {
  const { site, token } = await setUp(vendor, changes);
  expect(reported(await runDoctor(site.configFile, { token }), "finding")).toEqual([expect.stringMatching(finding)]);
});

test.each<[Vendor, object, RegExp]>([
  ["entra", { client: { exchange: undefined } }, /is Entra ID.*exchange: on-behalf-of/],
  ["okta", { client: { secret: undefined } }, /Set calls.clients.corp.secret/],
  ["okta", { entry: { issuer: `${urls.okta}-typo` } }, /`issuer` in the registry/],
])("with no token, doctor judges %s with %j by its discovery document", async (vendor, changes, finding) => {
  const { site } = await setUp(vendor, changes);
  expect(reported(await runDoctor(site.configFile), "finding")).toEqual([expect.stringMatching(finding)]);
});

test("the command exchanges the token in a file, and prints no token or secret", async () => {
  const { site } = await setUp("okta");
  const { code, stdout } = await warden(["doctor", "--token-file", "sam.token"], { cwd: site.path });
  expect(stdout).toMatch(/ok +exchange.legal +The issuer gave a token for api:\/\/legal[\s\S]*list 0oa-front in/);
  expect([code, /eyJ/.test(stdout), stdout.includes(secret)]).toEqual([0, false, false]);
});
