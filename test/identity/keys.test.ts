import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { clock } from "../../src/core/time/clock.js";
import { advance, freeze, timerStarted } from "../support/clock.js";
import { openIdentity } from "../support/gate.js";
import { createPki } from "../support/pki.js";

const pki = await createPki();
const refreshMs = 60_000;
const sweepMs = 250;
const patienceMs = 1500;

// Time stands still in these tests, so no fetch is late unless the test makes it so.
beforeEach(() => {
  freeze();
  // A fetch takes its time limit from `AbortSignal.timeout`, which would not follow the clock.
  const timeout = vi.spyOn(AbortSignal, "timeout").mockImplementation((ms) => {
    const controller = new AbortController();
    clock.setTimer(ms, () => controller.abort(new DOMException("The operation timed out", "TimeoutError")), true);
    return controller.signal;
  });
  return () => timeout.mockRestore();
});

/** Lets the keys be fetched again, and then lets the credentials of open streams be checked. */
async function refreshAndSweep() {
  advance(refreshMs);
  // The next refresh is scheduled when this one has ended.
  await timerStarted(refreshMs);
  advance(sweepMs);
}

async function signingKey(alg = "ES256", name: { kid?: string } = { kid: randomUUID() }) {
  const { publicKey, privateKey } = await generateKeyPair(alg);
  return { privateKey, header: { alg, ...name }, jwk: { ...(await exportJWK(publicKey)), ...name } };
}
const [first, second] = [await signingKey(), await signingKey()];

/** An issuer whose keys and health a test controls. Like Auth0's, its name ends in a slash. */
async function scriptedIssuer() {
  const server = createServer(pki.server, (request, response) => {
    issuer.requests.push(request.url as string);
    if (issuer.fault?.(request, response)) return;
    const body = request.url?.startsWith("/keys") ? { keys: issuer.keys.map(({ jwk }) => jwk) } : issuer.discovery;
    response.setHeader("content-type", "application/json").end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `https://localhost:${(server.address() as any).port}`;
  const issuer = {
    url,
    keys: [first],
    discovery: { issuer: `${url}/`, jwks_uri: `${url}/keys` },
    requests: [] as string[],
    fault: undefined as ((request, response) => unknown) | undefined,
    fetches: () => issuer.requests.filter((path) => path.includes("well-known")).length,
    token: (key = first, header = {}) =>
      new SignJWT({ iss: `${url}/`, aud: "legal", sub: "sam", tenant: "acme", jti: randomUUID() })
        .setExpirationTime("1h")
        .setProtectedHeader({ ...key.header, ...header })
        .sign(key.privateKey),
    open: (settings = {}) =>
      openIdentity(pki, {
        identity: { require: "token" },
        issuers: { corp: { url, audience: "legal", ca: pki.caFile, refreshSeconds: refreshMs / 1000, ...settings } },
      }),
  };
  return issuer;
}

const down = (_request, response) => response.writeHead(503).end();
const sam = { caller: { user: "user:corp/sam" } };

test.each(["RS256", "PS384", "ES512", "EdDSA"])("%s is accepted", async (alg) => {
  const issuer = await scriptedIssuer();
  const key = await signingKey(alg);
  issuer.keys.push(key);
  expect(await (await issuer.open()).session(await issuer.token(key))).toMatchObject(sam);
});

test.each([
  ["a new id", { kid: "next" }],
  ["the old id", { kid: first.header.kid }],
  ["no id", {}],
])("a new key with %s works at once, for one fetch", async (_name, name) => {
  const issuer = await scriptedIssuer();
  const { session } = await issuer.open();
  const old = await session(await issuer.token());
  const next = await signingKey("ES256", name);
  issuer.keys.push(next);
  const tokens = await Promise.all(Array.from({ length: 30 }, () => issuer.token(next)));
  expect(await Promise.all(tokens.map(session))).toMatchObject(tokens.map(() => sam));
  expect(issuer.fetches()).toBe(2);
  expect(await session(old.bearer()?.token as string)).toBe(old);
});

test("a flood of unknown keys causes three fetches, and the allowance comes back", async () => {
  const issuer = await scriptedIssuer();
  const { session } = await issuer.open();
  for (let index = 0; index < 200; index++) {
    const token = await issuer.token(second, { kid: `unknown-${index}` });
    await expect(session(token)).rejects.toMatchObject({ reason: "UNAUTHENTICATED" });
  }
  expect(issuer.fetches()).toBe(1 + 3);
  issuer.keys.push(second);
  advance(10_000);
  expect(await session(await issuer.token(second))).toMatchObject(sam);
});

test("a removed key ends its cached tokens and their streams, and no others", async () => {
  const issuer = await scriptedIssuer();
  issuer.keys = [first, second];
  const { session } = await issuer.open();
  const [doomed, kept] = [await issuer.token(first), await issuer.token(second)];
  const [lapsed, spared] = [vi.fn(), vi.fn()];
  (await session(doomed)).watch(lapsed);
  (await session(kept)).watch(spared);
  issuer.keys = [second];
  await refreshAndSweep();
  expect(lapsed.mock.calls[0]?.[0].message).toMatch(/withdrawn the key/);
  await expect(session(doomed)).rejects.toMatchObject({ reason: "UNAUTHENTICATED" });
  expect(await session(kept)).toMatchObject(sam);
  expect(spared).not.toHaveBeenCalled();
  issuer.keys = [first, second];
  await refreshAndSweep();
  expect(await session(doomed)).toMatchObject(sam);
});

test.each([
  ["errors", down],
  ["resets", (request) => request.socket.destroy()],
  ["a page in place of keys", (request, response) => request.url === "/keys" && response.end("<html>")],
  ["other JSON in place of keys", (request, response) => request.url === "/keys" && response.end("{}")],
  [
    "an oversized key set",
    (request, response) => request.url === "/keys" && response.end(`{"keys":[]${" ".repeat(2 ** 21)}}`),
  ],
])("an outage with %s fails no token whose key is known", async (_name, fault) => {
  const issuer = await scriptedIssuer();
  const { session, identity, logs } = await issuer.open();
  issuer.fault = fault;
  advance(refreshMs);
  await expect.poll(() => logs.at(-1)?.msg).toMatch(/the known ones stay in use/);
  expect(await session(await issuer.token())).toMatchObject(sam);
  expect(identity.ready).toBe(true);
});

test("calls with a known key neither fetch nor wait for a fetch that hangs, and neither does close", async () => {
  const issuer = await scriptedIssuer();
  const { session, identity, logs } = await issuer.open();
  const hang = vi.fn(() => true);
  issuer.fault = hang;
  advance(refreshMs);
  await expect.poll(() => hang).toHaveBeenCalled();
  for (let index = 0; index < 20; index++) expect(await session(await issuer.token())).toMatchObject(sam);
  await identity.close();
  expect(hang).toHaveBeenCalledOnce();
  expect(logs).toEqual([]);
});

test("a token with a new key is UNAVAILABLE while its issuer hangs, long before the fetch gives up", async () => {
  const issuer = await scriptedIssuer();
  const { session, logs } = await issuer.open();
  issuer.fault = () => true;
  const refused = session(await issuer.token(second)).catch((error) => error);
  await timerStarted(patienceMs);
  advance(patienceMs);
  // If the event loop was blocked meanwhile, the call waits once more.
  advance(patienceMs);
  expect(await refused).toMatchObject({ reason: "UNAVAILABLE" });
  expect(logs).toEqual([]);
});

test("an issuer that is down at the start is UNAVAILABLE, and is picked up with no call", async () => {
  const issuer = await scriptedIssuer();
  issuer.fault = down;
  const { session, identity } = await issuer.open();
  const token = await issuer.token();
  expect(identity.ready).toBe(false);
  await expect(session(token)).rejects.toMatchObject({ reason: "UNAVAILABLE" });
  issuer.fault = undefined;
  // The wait after a second failure.
  advance(2000);
  await expect.poll(() => identity.ready).toBe(true);
  expect(await session(token)).toMatchObject(sam);
});

test("an issuer that never answers does not hold up the start for ever", async () => {
  const issuer = await scriptedIssuer();
  issuer.fault = () => true;
  const opening = issuer.open();
  await expect.poll(issuer.fetches).toBe(1);
  advance(5000);
  const { identity, logs } = await opening;
  expect(identity.ready).toBe(false);
  expect(logs[0].cause).toMatch(/timed out|timeout/);
});

test.each<[string, (issuer) => unknown, RegExp]>([
  ["an untrusted certificate", () => ({ ca: undefined }), /certificate/],
  [
    "another issuer's document",
    (issuer) => void Object.assign(issuer.discovery, { issuer: "https://localhost" }),
    /does not match/,
  ],
  [
    "keys over plain HTTP",
    (issuer) => void Object.assign(issuer.discovery, { jwks_uri: `${issuer.url.replace("https", "http")}/keys` }),
    /no https jwks_uri/,
  ],
  [
    "a redirect to its keys",
    (issuer) => {
      issuer.fault = (request, response) =>
        request.url === "/keys" && response.writeHead(302, { location: "/keys?moved" }).end();
    },
    /status 302/,
  ],
])("an issuer with %s is not trusted, and the log says why", async (_name, arrange, cause) => {
  const issuer = await scriptedIssuer();
  const { session, logs } = await issuer.open(arrange(issuer) as object);
  expect(logs[0].cause).toMatch(cause);
  await expect(session(await issuer.token())).rejects.toMatchObject({ reason: "UNAVAILABLE" });
});

test("the keys' address can be set in place of discovery", async () => {
  const issuer = await scriptedIssuer();
  const { session } = await issuer.open({ url: `${issuer.url}/`, jwksUrl: `${issuer.url}/keys?appid=1` });
  expect(await session(await issuer.token())).toMatchObject(sam);
  expect(issuer.requests).toEqual(["/keys?appid=1"]);
});

test("10,000 streams are each told once, but for those that stopped watching", async () => {
  const issuer = await scriptedIssuer();
  const { session, logs } = await issuer.open();
  const { watch } = await session(await issuer.token());
  watch(() => {
    throw new Error("broken stream");
  });
  const told = new Array(10_000).fill(0);
  const stops = told.map((_count, index) => watch(() => told[index]++));
  for (const stop of stops.slice(5000)) stop();
  issuer.keys = [second];
  await refreshAndSweep();
  expect(told[0]).toBe(1);
  // One that begins after the lapse is told too, which also shows that a second sweep has run.
  const late = vi.fn();
  watch(late);
  advance(sweepMs);
  expect(late).toHaveBeenCalledOnce();
  expect(told).toEqual(told.map((_count, index) => (index < 5000 ? 1 : 0)));
  expect(logs.filter(({ err }) => err?.message === "broken stream")).toHaveLength(1);
});
