import { inspect } from "node:util";
import { decodeJwt } from "jose";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { Undelivered } from "../../src/client/call-error.js";
import { Tokens } from "../../src/client/tokens/tokens.js";
import { startProvider } from "../support/oidc.js";
import { createWorld } from "../support/site.js";

const clients = {
  sales: { uri: "spiffe://acme.test/sales", bound: true },
  billing: { secret: "a b+%c", scopes: ["x", "y"] },
};
const { pki, provider, certificateOf } = await createWorld({ clients });
const tls = await certificateOf("sales");
afterEach(() => vi.useRealTimers());

function tokensOf(settings = {}) {
  const tokens = new Tokens({ issuer: provider.url, clientId: "sales", tls, ...settings });
  onTestFinished(() => tokens.close());
  return tokens;
}
const bySecret = { clientId: "billing", clientSecret: "a b+%c", tls: { ca: pki.ca } };
const later = (seconds: number) => vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + seconds * 1000 });

test("a client proves itself by certificate or by secret", async () => {
  expect(decodeJwt(await tokensOf().own({ audience: "hr" }).get())).toMatchObject({ sub: "sales", aud: "hr", cnf: {} });
  const byResource = tokensOf({ ...bySecret, audienceParameter: "resource" });
  const token = await byResource.own({ audience: "https://hr.acme.test", scopes: ["y", "x"] }).get();
  expect(decodeJwt(token)).toMatchObject({ sub: "billing", aud: "https://hr.acme.test", scope: "x y" });
});

test("many calls share one request, until the token is near its end or is refused", async () => {
  const tokens = tokensOf();
  const all = await Promise.all(Array.from({ length: 20 }, () => tokens.own().get()));
  expect(new Set(all).size).toBe(1);
  const source = tokens.own();
  source.forget("an older one");
  later(3500);
  expect(await source.get()).toBe(all[0]);
  later(80);
  const second = await source.get();
  expect(second).not.toBe(all[0]);
  source.forget(second);
  expect(await source.get()).not.toBe(second);
});

test("an exchange keeps the user, and is kept apart by subject, audience and scope", async () => {
  const tokens = tokensOf();
  const [sam, kim] = await Promise.all(["sam", "kim"].map((user) => provider.token({ user, scope: "x y" })));
  const asks = [
    [sam, { audience: "hr", scopes: ["x", "y"] }],
    [kim, { audience: "hr", scopes: ["x", "y"] }],
    [sam, { audience: "tax", scopes: ["x", "y"] }],
    [sam, { audience: "hr", scopes: ["x"] }],
  ] as const;
  const given = await Promise.all(asks.map(([subject, request]) => tokens.exchanged(subject, request).get()));
  expect(given.map(decodeJwt)).toMatchObject([
    { sub: "sam", aud: "hr", scope: "x y", act: { sub: "sales" } },
    { sub: "kim" },
    { aud: "tax" },
    { scope: "x" },
  ]);
  expect(await tokens.exchanged(sam, { audience: "hr", scopes: ["y", "x", "x"] }).get()).toBe(given[0]);
});

test("a refusal says why, and holds no secret", async () => {
  const subject = await provider.token();
  for (const [source, reason, oauthError] of [
    [tokensOf({ ...bySecret, clientSecret: "wrong-secret" }).own(), "UNAUTHENTICATED", "invalid_client"],
    [tokensOf().exchanged(`${subject}x`, {}), "UNAUTHENTICATED", "invalid_request"],
    [tokensOf().exchanged(subject, { scopes: ["z"] }), "PERMISSION_DENIED", "invalid_scope"],
  ] as const) {
    const error = await source.get().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(Undelivered);
    expect(error).toMatchObject({ reason, details: { metadata: { oauthError } } });
    expect(inspect(error, { depth: 9 })).not.toMatch(/wrong-secret|eyJ/);
  }
});

test("while the issuer is down a token serves to its end", async () => {
  const other = await startProvider(pki, { clients });
  const source = tokensOf({ issuer: other.url }).own();
  const token = await source.get();
  await other.close();
  later(3580);
  expect(await source.get()).toBe(token);
  later(30);
  await expect(source.get()).rejects.toMatchObject({ reason: "UNAVAILABLE" });
});
