import * as oidc from "openid-client";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { startIssuer } from "../../src/dev/issuer.js";
import { tlsFetch } from "../../src/identity/tls-fetch.js";
import { startGate } from "../support/gate.js";
import { startProvider } from "../support/oidc.js";
import { createPki } from "../support/pki.js";

const pki = await createPki();
const uri = "spiffe://acme.test/agent";
const agent = await pki.newServer(uri);
const sam = { tenant: "acme", groups: ["sales"], scopes: ["read", "write"] };
const dev = await startIssuer({ tls: pki.server, users: { sam, agent: { tenant: "services", groups: [] } } });
const provider = await startProvider(pki, {
  clients: { sam: { ...sam, uri }, agent: { uri, tenant: "services", bound: true }, batch: { secret: "s3cret" } },
});
afterAll(() => Promise.all([dev.close(), provider.close()]));

function client(url: string, id: string, credentials: object = agent, method = oidc.TlsClientAuth()) {
  const { fetch, close } = tlsFetch({ ...credentials, ca: pki.ca });
  onTestFinished(close);
  return oidc.discovery(new URL(url), id, undefined, method, { [oidc.customFetch]: fetch });
}

async function callerAt(url: string, token: string) {
  const gate = await startGate(pki, { issuers: { corp: { url, audience: "legal", ca: pki.caFile } } });
  return gate.connect(agent).grpc(token);
}

describe.each([
  ["the development issuer", dev.url],
  ["oidc-provider", provider.url],
])("%s", (_name, url) => {
  const grant = async (parameters: Record<string, string>, id = "sam", credentials: object = agent) =>
    (await oidc.clientCredentialsGrant(await client(url, id, credentials), parameters)).access_token;
  const exchange = async (subject_token: string, parameters = {}) => {
    const subject_token_type = "urn:ietf:params:oauth:token-type:access_token";
    const type = "urn:ietf:params:oauth:grant-type:token-exchange";
    const form = { subject_token, subject_token_type, audience: "legal", ...parameters };
    return (await oidc.genericGrantRequest(await client(url, "agent"), type, form)).access_token;
  };

  test("gives openid-client a token that passes the gate", async () => {
    expect(await callerAt(url, await grant({ audience: "legal", scope: "read" }))).toEqual({
      tenant: "acme",
      workload: `workload:${uri}`,
      user: "user:corp/sam",
      groups: ["group:corp/sales"],
      proofs: ["scope:read"],
      actors: [],
    });
  });

  test("refuses a scope, a user or a certificate that it does not know", async () => {
    const stranger = await (await createPki("Other CA")).workload(uri);
    const audience = "legal";
    await expect(grant({ audience, scope: "admin" })).rejects.toMatchObject({ error: "invalid_scope" });
    await expect(grant({ audience }, "constructor")).rejects.toMatchObject({ status: 401 });
    await expect(grant({ audience }, "sam", {})).rejects.toMatchObject({ status: 401 });
    await expect(grant({ audience }, "sam", stranger)).rejects.toMatchObject({ status: 401 });
  });

  test("exchanges a token: the user stays, each actor is added, and no scope is gained", async () => {
    const original = await grant({ audience: "sales", scope: "read" });
    expect(await callerAt(url, await exchange(await exchange(original)))).toMatchObject({
      tenant: "acme",
      user: "user:corp/sam",
      proofs: ["scope:read"],
      actors: ["user:corp/agent", "user:corp/agent"],
    });
    await expect(exchange(original, { scope: "write" })).rejects.toMatchObject({ error: "invalid_scope" });
    await expect(exchange(`${original}x`)).rejects.toMatchObject({ error: "invalid_request" });
  });
});

test("the development issuer mints the proofs and lifetime that it is told", async () => {
  const token = await dev.mint("sam", { audience: "legal", scope: "any", acr: "mfa" });
  expect((await callerAt(dev.url, token)).proofs).toEqual(["scope:any", "acr:mfa"]);
  await expect(callerAt(dev.url, await dev.mint("sam", { audience: "legal", seconds: -1 }))).rejects.toThrow(/expired/);
  await expect(dev.mint("nobody", { audience: "legal" })).rejects.toThrow("No such user; there are sam, agent");
});

test("a client with a secret gets a token that passes the gate", async () => {
  const configuration = await client(provider.url, "batch", {}, oidc.ClientSecretPost("s3cret"));
  const { access_token } = await oidc.clientCredentialsGrant(configuration);
  expect((await callerAt(provider.url, access_token)).user).toBe("user:corp/batch");
});
