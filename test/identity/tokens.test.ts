import { readFileSync } from "node:fs";
import fc from "fast-check";
import { decodeJwt, decodeProtectedHeader, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { afterAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { projectRoot } from "../support/command.js";
import { openIdentity } from "../support/gate.js";
import { startProvider, type TokenOptions } from "../support/oidc.js";
import { createPki } from "../support/pki.js";

const pki = await createPki();
const provider = await startProvider(pki);
const partner = await startProvider(pki);
afterAll(() => Promise.all([provider.close(), partner.close()]));
const corp = { url: provider.url, audience: "legal", ca: pki.caFile };
const open = (issuers: object = { corp }) => openIdentity(pki, { issuers, identity: { require: "token" } });
const refused = (message: RegExp) => ({ reason: "UNAUTHENTICATED", message: expect.stringMatching(message) });

async function callerFor(options: TokenOptions, settings = {}) {
  const { session } = await open({ corp: { ...corp, ...settings } });
  return (await session(await provider.token(options))).caller;
}

describe("a token from a trusted issuer", () => {
  const untyped = { typ: "JWT" };
  const actors = (depth: number) => (depth === 0 ? undefined : { sub: "agent", act: actors(depth - 1) });

  test.each<[string, TokenOptions, RegExp]>([
    ["expired", { seconds: -2 }, /has expired/],
    ["with no expiry", { claims: { exp: undefined } }, /no expiry/],
    ["with an expiry in text", { claims: { exp: "9999999999" } }, /no expiry/],
    ["from the future", { claims: { nbf: Date.now() / 1000 + 600 } }, /not valid yet/],
    ["for another audience", { audience: "legal-archive" }, /audience must be legal/],
    ["for other audiences", { audience: ["a", "b"] }, /audience must be legal/],
    ["naming another issuer", { claims: { iss: "https://other.test" } }, /issuer is not trusted/],
    ["naming nearly its issuer", { claims: { iss: `${provider.url}/` } }, /issuer must be exactly/],
    ["with no user", { claims: { sub: undefined } }, /no "sub" claim/],
    ["with an empty user", { user: "" }, /"sub" claim must hold text/],
    ["with a line break in the user", { user: "sam\nadmin" }, /"sub" claim must hold text/],
    ["with a direction mark in the user", { user: "sam\u202e" }, /"sub" claim must hold text/],
    ["with half a character in the user", { user: "sam\ud800" }, /"sub" claim must hold text/],
    ["with a user number that JSON rounds", { claims: { sub: 2 ** 60 } }, /"sub" claim must hold text/],
    ["with no tenant", { tenant: null }, /no "tenant" claim/],
    ["with a list of tenants", { claims: { tenant: ["acme"] } }, /"tenant" claim must hold text/],
    ["with * for a tenant", { tenant: "*" }, /"tenant" claim holds a \*/],
    ["with a comma in the tenant", { tenant: "acme,globex" }, /"tenant" claim holds/],
    ["with space around the tenant", { tenant: "acme " }, /"tenant" claim holds/],
    ["with a group that is no name", { claims: { groups: ["a", { id: 1 }] } }, /"groups" claim must hold text/],
    ["with false for groups", { claims: { groups: false } }, /"groups" claim must hold text/],
    ["with an escape in a scope", { scope: "read\u001b[2J" }, /"scope" claim must hold text/],
    ["with too many groups", { groups: null, claims: { _claim_names: { groups: "src1" } } }, /points to its groups/],
    ["with groups kept elsewhere", { groups: null, claims: { hasgroups: true } }, /points to its groups/],
    ["with a nameless actor", { claims: { act: {} } }, /no "act.sub" claim/],
    ["with too many actors", { claims: { act: actors(17) } }, /more than 16 actors/],
    ["bound by DPoP", { claims: { cnf: { jkt: "abc" } } }, /something other than a certificate/],
    ["that is an ID token by its nonce", { header: untyped, claims: { nonce: "n" } }, /ID token/],
    ["that is an ID token by its hash", { header: untyped, claims: { at_hash: "h" } }, /ID token/],
    ["that is Cognito's ID token", { header: untyped, claims: { token_use: "id" } }, /ID token/],
    ["that is Keycloak's ID token", { header: untyped, claims: { typ: "ID" } }, /ID token/],
    ["that is a logout token", { header: { typ: "logout+jwt" } }, /another kind/],
    ["that is too long", { claims: { padding: "x".repeat(13_000) } }, /longer than 16000/],
  ])("%s is refused", async (_name, options, message) => {
    await expect(callerFor(options)).rejects.toMatchObject(refused(message));
  });

  test.each<[string, TokenOptions, object]>([
    ["no groups claim", { groups: null }, { groups: [], groupsUnknownAt: "corp" }],
    ["one group as a bare value", { claims: { groups: "Sales EMEA" } }, { groups: ["group:corp/Sales EMEA"] }],
    ["a directory name for a group", { groups: ["CN=HR,DC=acme"] }, { groups: ["group:corp/CN=HR,DC=acme"] }],
    ["a user called like a role", { user: "role:admin" }, { user: "user:corp/role:admin" }],
    ["a number for a user", { claims: { sub: 42 } }, { user: "user:corp/42" }],
    ["a scope called like an approval", { scope: "approval:counsel" }, { proofs: ["scope:approval:counsel"] }],
    ["an issuer's clock ahead", { claims: { nbf: Date.now() / 1000 + 30 } }, { user: "user:corp/sam" }],
    [
      "a chain of actors",
      { claims: { act: { sub: "legal", act: { sub: "sam", iss: "https://other.test" } } } },
      { actors: ["user:corp/legal", "user:corp/https://other.test#sam"] },
    ],
  ])("with %s is understood", async (_name, options, caller) => {
    expect(await callerFor(options)).toMatchObject(caller);
  });

  test("with an empty list of groups is known to have none", async () => {
    expect(await callerFor({ groups: [] })).not.toHaveProperty("groupsUnknownAt");
  });

  test("can be required to say that it is an access token", async () => {
    const settings = { requireTypedTokens: true };
    await expect(callerFor({ header: untyped }, settings)).rejects.toMatchObject(refused(/must be at\+jwt/));
    expect((await callerFor({}, settings)).user).toBe("user:corp/sam");
  });

  test("takes a fixed tenant, unless it names another", async () => {
    expect((await callerFor({ tenant: null }, { tenant: "globex" })).tenant).toBe("globex");
    await expect(callerFor({ tenant: "acme" }, { tenant: "globex" })).rejects.toMatchObject(refused(/may not speak/));
  });

  test("is verified once for all who bring it at the same time", async () => {
    const { session } = await open();
    const token = await provider.token();
    expect(new Set(await Promise.all(Array.from({ length: 50 }, () => session(token)))).size).toBe(1);
  });
});

describe("a token that the issuer did not sign", () => {
  test("is refused, whatever it says of its algorithm and key", async () => {
    const { session } = await open();
    const real = await provider.token();
    const [claims, { kid }] = [decodeJwt(real), decodeProtectedHeader(real)];
    const signed = (alg: string, key) => new SignJWT(claims).setProtectedHeader({ alg, kid }).sign(key);
    await session(real);
    await expect(session(new UnsecuredJWT(claims).encode())).rejects.toMatchObject(refused(/asymmetric/));
    await expect(session(await signed("HS256", new Uint8Array(32)))).rejects.toMatchObject(refused(/asymmetric/));
    const ownKey = await signed("ES256", (await generateKeyPair("ES256")).privateKey);
    await expect(session(ownKey)).rejects.toMatchObject(refused(/not signed by a known key/));
    const edited = Buffer.from(JSON.stringify({ ...claims, sub: "admin" })).toString("base64url");
    await expect(session(real.replace(/\..*\./, `.${edited}.`))).rejects.toMatchObject(refused(/not signed/));
  });

  test("is always UNAUTHENTICATED, whatever its header and claims hold", async () => {
    const { session } = await open();
    const part = (value: unknown) => Buffer.from(JSON.stringify(value)).toString("base64url");
    const or = (value: string) => fc.oneof(fc.constant(value), fc.jsonValue());
    const header = fc.oneof(fc.jsonValue(), fc.record({ alg: or("ES256"), kid: fc.jsonValue(), typ: or("JWT") }));
    const claims = fc.oneof(fc.jsonValue(), fc.record({ iss: or(provider.url), aud: or("legal") }));
    const property = fc.asyncProperty(header, claims, fc.string(), async (one, two, signature) => {
      await expect(session(`${part(one)}.${part(two)}.${signature}`)).rejects.toMatchObject(refused(/./));
    });
    await fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

test("the scheme is Bearer in any case, and a refusal does not repeat what was sent", async () => {
  const { identity } = await open();
  const token = await provider.token();
  expect((await identity.authenticate(undefined, `bearer  ${token}`)).bearer()?.token).toBe(token);
  for (const sent of [token, `Basic ${token}`, `Bearer ${token} more`, `Bearer ${token}x`, "Bearer opaque-secret"]) {
    const error = await Promise.resolve(identity.authenticate(undefined, sent)).catch((thrown) => thrown);
    expect(error.reason).toBe("UNAUTHENTICATED");
    expect(JSON.stringify([error.message, error.details])).not.toMatch(/eyJ|secret/);
  }
});

test("each of several issuers speaks for its own tenants and users, with its own keys", async () => {
  const { session } = await open({
    corp: { ...corp, tenants: ["acme", "initech"] },
    partner: { ...corp, url: partner.url, tenants: "globex" },
  });
  expect((await session(await provider.token({ tenant: "initech" }))).caller.user).toBe("user:corp/sam");
  expect((await session(await partner.token({ tenant: "globex" }))).caller.user).toBe("user:partner/sam");
  await expect(session(await partner.token())).rejects.toMatchObject(refused(/partner may not speak/));
  const posing = await partner.token({ claims: { iss: provider.url } });
  await expect(session(posing)).rejects.toMatchObject(refused(/known key of the issuer corp/));
});

describe("the documented settings take the tokens of", () => {
  const manual = readFileSync(`${projectRoot}docs/identity.md`, "utf8");
  const entra = { aud: "66666666-7777-8888-9999-000000000000", tid: "1111", sub: "pairwise", oid: "0a1b" };

  test.each<[string, object, object]>([
    [
      "Entra ID",
      { ...entra, scp: "read write", acrs: ["c1"], groups: ["9f8e"] },
      { user: "user:corp/0a1b", groups: ["group:corp/9f8e"], proofs: ["scope:read", "scope:write", "acr:c1"] },
    ],
    ["Entra ID", { ...entra, roles: ["Contracts.Read"] }, { proofs: ["scope:Contracts.Read"], groups: [] }],
    [
      "Okta",
      { aud: "api://legal", sub: "sam@acme.test", scp: ["read", "write"], groups: ["Everyone"] },
      { user: "user:corp/sam@acme.test", groups: ["group:corp/Everyone"], proofs: ["scope:read", "scope:write"] },
    ],
    [
      "Auth0",
      {
        aud: ["https://legal.acme.test", "https://acme.eu.auth0.com/userinfo"],
        sub: "auth0|5f7c8e",
        "https://acme.test/tenant": "acme",
        "https://acme.test/groups": ["sales"],
      },
      { user: "user:corp/auth0|5f7c8e", groups: ["group:corp/sales"] },
    ],
    [
      "Keycloak",
      { aud: ["legal", "account"], typ: "Bearer", nonce: "n", acr: "1", realm_access: { roles: ["sales"] } },
      { groups: ["group:corp/sales"], proofs: ["acr:1"] },
    ],
    [
      "Cognito",
      { client_id: "billing-app-client-id", token_use: "access", scope: "legal/read", "cognito:groups": ["sales"] },
      { groups: ["group:corp/sales"], proofs: ["scope:legal/read"] },
    ],
    [
      "Kubernetes",
      { aud: ["legal"], sub: "system:serviceaccount:acme:sales", "kubernetes.io": { namespace: "acme" } },
      { user: "user:corp/system:serviceaccount:acme:sales", groups: [] },
    ],
  ])("%s", async (name, claims, caller) => {
    const documented = parse(manual.split(`### ${name}\n\n\`\`\`yaml`)[1].split("```")[0]).issuers.corp;
    const header = { typ: ["Okta", "Cognito", "Kubernetes"].includes(name) ? undefined : "JWT" };
    const options = { tenant: null, groups: null, header, claims: { ...claims } };
    const found = await callerFor(options, { ...documented, url: corp.url, ca: corp.ca });
    expect(found).toMatchObject({ tenant: "acme", ...caller });
  });
});
