import { inspect } from "node:util";
import { afterAll, describe, expect, test, vi } from "vitest";
import { advance } from "../support/clock.js";
import { startGate } from "../support/gate.js";
import { startProvider } from "../support/oidc.js";
import { createPki } from "../support/pki.js";

const pki = await createPki();
const provider = await startProvider(pki);
afterAll(() => provider.close());
const sales = await pki.workload("spiffe://acme.test/sales");
const billing = await pki.workload("spiffe://acme.test/billing");
const corp = { url: provider.url, audience: "legal", ca: pki.caFile };
const refused = (details: RegExp) => ({ code: 16, details: expect.stringMatching(details) });

describe("certificate and token", () => {
  test("make one caller, over gRPC and HTTPS", async () => {
    const client = (await startGate(pki, { issuers: { corp } })).connect(sales);
    const token = await provider.token({ groups: ["sales"], scope: "read write", acr: "mfa" });
    const caller = {
      tenant: "acme",
      workload: "workload:spiffe://acme.test/sales",
      user: "user:corp/sam",
      groups: ["group:corp/sales"],
      proofs: ["scope:read", "scope:write", "acr:mfa"],
      actors: [],
    };
    expect(await client.grpc(token)).toEqual(caller);
    expect(await client.https(token)).toEqual(caller);
  });

  test("are both required", async () => {
    const gate = await startGate(pki, { issuers: { corp } });
    const token = await provider.token();
    await expect(gate.connect(sales).grpc()).rejects.toMatchObject(refused(/bearer token is required/));
    await expect(gate.connect().grpc(token)).rejects.toMatchObject({ code: 14 });
    expect((await gate.connect().https(token)).refused).toMatch(/client certificate .* is required/);
  });

  test("a cached token takes the workload of the connection that brings it", async () => {
    const gate = await startGate(pki, { issuers: { corp } });
    const token = await provider.token();
    expect((await gate.connect(sales).grpc(token)).workload).toBe("workload:spiffe://acme.test/sales");
    expect((await gate.connect(billing).grpc(token)).workload).toBe("workload:spiffe://acme.test/billing");
  });

  test("seen before, give the same frozen caller with no promise, on any connection", async () => {
    const gate = await startGate(pki, { issuers: { corp } });
    const token = await provider.token();
    const authenticate = vi.spyOn(gate.identity, "authenticate");
    await gate.connect(sales).grpc(token);
    await gate.connect(sales).https(token);
    const [first, second] = authenticate.mock.results.map(({ value }) => value);
    expect(second).not.toBeInstanceOf(Promise);
    expect(second.caller).toBe((await first).caller);
    expect([second.caller, second.caller.groups, second.caller.proofs].every(Object.isFrozen)).toBe(true);
    expect(second.bearer()).toEqual({ issuer: "corp", token, expiresAt: expect.any(Number) });
    expect(JSON.stringify([second, gate.logs]) + inspect(second, { depth: 9 })).not.toContain(token.slice(-20));
  });

  test("a stream ends when its token expires, and the cached token is refused", async () => {
    const client = (await startGate(pki, { issuers: { corp } })).connect(sales);
    const token = await provider.token({ seconds: 600 });
    const { ended } = await client.follow(token);
    advance(601_000);
    expect(await ended).toMatchObject(refused(/token has expired/));
    await expect(client.grpc(token)).rejects.toMatchObject(refused(/token has expired/));
  });
});

describe("a token bound to a certificate", () => {
  test("works with that certificate alone, cached or not", async () => {
    const gate = await startGate(pki, { issuers: { corp } });
    const token = await provider.token({ boundTo: sales });
    const renewed = await pki.workload("spiffe://acme.test/sales");
    await expect(gate.connect(billing).grpc(token)).rejects.toMatchObject(refused(/bound to a client certificate/));
    expect((await gate.connect(sales).grpc(token)).user).toBe("user:corp/sam");
    expect((await gate.connect(renewed).https(token)).refused).toMatch(/bound to a client certificate/);
  });

  test("can be required", async () => {
    const client = (await startGate(pki, { issuers: { corp: { ...corp, requireBoundTokens: true } } })).connect(sales);
    await expect(client.grpc(await provider.token())).rejects.toMatchObject(refused(/must be bound/));
    expect((await client.grpc(await provider.token({ boundTo: sales }))).user).toBe("user:corp/sam");
  });

  test("is enforced where only tokens are required", async () => {
    const gate = await startGate(pki, { issuers: { corp }, identity: { require: "token" } });
    const token = await provider.token({ boundTo: sales });
    await expect(gate.connect().grpc(token)).rejects.toMatchObject(refused(/bound to a client certificate/));
    expect(await gate.connect(sales).grpc(token)).not.toHaveProperty("workload");
  });
});

describe("one credential alone", () => {
  test("certificate only: the tenant is configured and a token counts for nothing", async () => {
    const gate = await startGate(pki, { identity: { require: "certificate", tenant: "acme" } });
    const caller = {
      tenant: "acme",
      workload: "workload:spiffe://acme.test/sales",
      groups: [],
      proofs: [],
      actors: [],
    };
    expect(gate.identity.ready).toBe(true);
    expect(await gate.connect(sales).grpc()).toEqual(caller);
    expect(await gate.connect(sales).https(await provider.token({ scope: "all" }))).toEqual(caller);
    await expect(gate.connect().grpc()).rejects.toMatchObject({ code: 14 });
    expect((await gate.connect().https()).refused).toMatch(/certificate .* is required/);
  });

  test("token only: no client CA is needed and a certificate counts for nothing", async () => {
    const identity = { require: "token", tenant: "acme" };
    const gate = await startGate(pki, { tls: { clientCa: undefined }, issuers: { corp }, identity });
    const token = await provider.token({ tenant: null });
    const caller = { tenant: "acme", user: "user:corp/sam", groups: [], proofs: [], actors: [] };
    expect(await gate.connect().grpc(token)).toEqual(caller);
    expect(await gate.connect(sales).https(token)).toEqual(caller);
    await expect(gate.connect(sales).grpc()).rejects.toMatchObject(refused(/bearer token is required/));
  });
});
