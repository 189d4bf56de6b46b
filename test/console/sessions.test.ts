/** Sign-in, sessions and the defences of every page, against oidc-provider. */

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { readConfig } from "../../src/server/config.js";
import { connect, stateOf } from "../support/caller.js";
import { expireTimer, moveDate } from "../support/clock.js";
import { createConsoleWorld } from "../support/console.js";
import { sparePort } from "../support/ports.js";
import { hasPostgres, usePostgres } from "../support/postgres.js";
import { policy } from "../support/site.js";
import { agent, people, rules } from "./fixture.js";

const postgres = await usePostgres();
const world = await createConsoleWorld(people, 2);
const [url] = world.urls;
const requestSeconds = 777;
const site = world.site({
  ...rules,
  config: { limits: { requestSeconds }, console: { ...world.settings(), sessionHours: 0.5 } },
});
const server = await site.serve(agent);
const isSignedOut = async (visitor) => (await visitor.open("/approvals", { follow: false })).status === 303;

describe("signing in", () => {
  test("uses the code flow with PKCE, and returns to the page that was asked for", async () => {
    const sam = world.visitor();
    const begun = await sam.open("/sign-in", { follow: false });
    expect(Object.fromEntries(new URL(begun.headers.get("location")).searchParams)).toMatchObject({
      response_type: "code",
      code_challenge_method: "S256",
      redirect_uri: `${url}/callback`,
      scope: "openid profile email",
    });
    expect(begun.headers.get("set-cookie")).toMatch(/^__Host-.*; HttpOnly; Secure; SameSite=Lax/);
    const page = await sam.signIn("sam", "/tasks?state=failed");
    expect(page).toMatchObject({ status: 200, url: `${url}/tasks?state=failed` });
    expect(page.text).toContain("Sam Seller");
  });

  test("never returns to another site", async () => {
    const sam = world.visitor();
    for (const next of ["//localhost:1", "/\\localhost:1", "https://localhost:1", "/\t/localhost:1"])
      expect((await sam.signIn("sam", `/sign-in?${new URLSearchParams({ next })}`)).url).toBe(`${url}/approvals`);
  });

  test("works in several tabs at once, however many earlier sign-ins were left unfinished", async () => {
    const sam = world.visitor();
    for (let n = 0; n < 30; n++) await sam.open(`/sign-in?next=/${"a".repeat(2000)}`, { follow: false });
    const tabs: string[] = [];
    for (const next of ["/tasks", "/approvals"])
      tabs.push((await sam.open(`/sign-in?next=${next}`, { follow: false })).headers.get("location"));
    expect([...sam.cookies].join().length).toBeLessThan(8000);
    expect((await sam.signIn("sam", tabs[0])).url).toBe(`${url}/tasks`);
    expect((await sam.signIn("sam", tabs[1])).url).toBe(`${url}/approvals`);
  });

  test("ends only in the browser that began it", async () => {
    const [sam, other] = [world.visitor(), world.visitor()];
    let page = await sam.signIn("sam", "/", { follow: false });
    while (!page.headers.get("location").includes("/callback"))
      page = await sam.open(new URL(page.headers.get("location"), page.url).href, { follow: false });
    const callback = page.headers.get("location");
    expect((await other.open(callback)).status).toBe(400);
    expect(await isSignedOut(other)).toBe(true);
    expect((await sam.open(callback)).status).toBe(200);
  });

  test.each([
    ["nobody", 403, "It was canceled"],
    ["stranger", 401, "audience must be legal"],
  ])("says why %s cannot, and begins no session", async (user, status, words) => {
    const visitor = world.visitor();
    expect(await visitor.signIn(user)).toMatchObject({ status, text: expect.stringContaining(words) });
    expect(await isSignedOut(visitor)).toBe(true);
  });

  test("takes a token with 200 groups, and keeps it out of the store and the log", async () => {
    const many = world.visitor();
    expect((await many.signIn("many")).status).toBe(200);
    const pieces = [...many.cookies].filter(([name]) => name.includes("-session."));
    expect(pieces.length).toBeGreaterThan(2);
    expect(pieces.every((pair) => pair.join("=").length < 4096)).toBe(true);
    const stored = ["", "-wal"].map((end) => readFileSync(join(site.path, `data/warden.db${end}`), "latin1"));
    expect(stored.join() + JSON.stringify(server.logs)).not.toMatch(/eyJ[\w-]{20,}\./);
  });
});

describe("a session", () => {
  test("ends at sign-out, for every copy of its cookie", async () => {
    const [sam, copy] = [world.visitor(), world.visitor()];
    const { hidden } = await sam.signIn("sam");
    for (const [name, value] of sam.cookies) copy.cookies.set(name, value);
    expect(await isSignedOut(copy)).toBe(false);
    expect((await sam.post("/sign-out", hidden)).text).toContain("You are signed out");
    expect(await isSignedOut(copy)).toBe(true);
  });

  test("that has ended no longer hears of a task's changes", async () => {
    const [sam, owner] = [world.visitor(), await server.as("sam")];
    const task = await owner.send("echo");
    const { hidden } = await sam.signIn("sam");
    const changes = await sam.raw(`/tasks/${task.id}/changes`);
    await sam.post("/sign-out", hidden);
    expect(stateOf(await owner.answer(task, { more: "more" }))).toBe("AUTH_REQUIRED");
    // The last event makes the page ask for itself again, which leads to the sign-in.
    expect((await changes.text()).match(/changed/g)).toHaveLength(1);
  });

  test("takes a form from before a new sign-in only if the person is the same", async () => {
    const browser = world.visitor();
    const { hidden } = await browser.signIn("cleo");
    const signInAs = (user: string) => {
      for (const name of browser.cookies.keys()) if (!name.includes("warden")) browser.cookies.delete(name);
      return browser.signIn(user, "/sign-in");
    };
    expect((await signInAs("cleo")).hidden).toEqual(hidden);
    expect((await signInAs("carl")).text).toContain("Signed in as carl");
    expect((await browser.post("/sign-out", hidden)).status).toBe(403);
  });

  test("expires, and a form that comes too late gives back what was typed", async () => {
    const cleo = world.visitor();
    const { hidden } = await cleo.signIn("cleo");
    moveDate(31 * 60_000);
    expect(await isSignedOut(cleo)).toBe(true);
    const late = await cleo.post("/approvals/x", { ...hidden, verdict: "reject", reason: "A long thought" });
    expect(late).toMatchObject({ status: 401, text: expect.stringContaining("A long thought") });
  });

  test("ends with a ban, and stays ended when the ban is lifted", async () => {
    const finn = world.visitor();
    await finn.signIn("finn");
    const cookies = [...finn.cookies];
    site.writePolicy("skills", `${policy.skills}p, *, *, user:corp/finn, *, deny, -\n`);
    await expect.poll(async () => (await finn.open("/tasks")).text).toContain("Your access has been withdrawn");
    expect((await finn.signIn("finn")).status).toBe(403);
    expect(await site.audit({ caller: "corp/finn", outcome: "deny" })).toContainEqual(
      expect.objectContaining({ workload: "workload:console", reason: "the caller is banned" }),
    );
    site.writePolicy("skills", policy.skills);
    await expect.poll(async () => (await world.visitor().signIn("finn")).status).toBe(200);
    for (const [name, value] of cookies) finn.cookies.set(name, value);
    expect(await isSignedOut(finn)).toBe(true);
  });

  test.skipIf(!hasPostgres)("works on every replica, and ends on every replica", async () => {
    const [store, port] = [await postgres.database(), await sparePort()];
    const keys = join(site.path, "replica-keys");
    for (const console of [world.settings(1), world.settings(1, port)])
      onTestFinished((await world.site({ config: { store, keys, console } }).serve(agent)).close);
    const sam = world.visitor(world.urls[1]);
    const { hidden } = await sam.signIn("sam");
    expect((await sam.open(`https://localhost:${port}/tasks`, { follow: false })).status).toBe(200);
    const cookies = [...sam.cookies];
    await sam.post(`https://localhost:${port}/sign-out`, hidden);
    for (const [name, value] of cookies) sam.cookies.set(name, value);
    expect(await isSignedOut(sam)).toBe(true);
  });
});

describe("defences", () => {
  test("every page forbids framing, caching and other hosts' content", async () => {
    const sam = world.visitor();
    for (const { headers } of [await sam.signIn("sam"), await sam.open("/nowhere"), await sam.open("/tasks/none")]) {
      expect(headers.get("content-security-policy")).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
      expect(headers.get("content-security-policy")).not.toMatch(/unsafe|\*|https?:/);
      expect([headers.get("x-frame-options"), headers.get("cache-control")]).toEqual(["DENY", "no-store"]);
    }
  });

  test("a form from elsewhere changes nothing", async () => {
    const owner = await server.as("sam");
    const task = await owner.send("pay", { account: "payments/1" });
    const [sam, other] = [world.visitor(), world.visitor()];
    const { hidden } = await sam.signIn("sam");
    const cancel = async (form, headers = {}) => (await sam.post(`/tasks/${task.id}/cancel`, form, { headers })).status;
    expect(await cancel({})).toBe(403);
    expect(await cancel((await other.signIn("sam")).hidden)).toBe(403);
    expect(await cancel(hidden, { origin: "https://localhost:1" })).toBe(403);
    expect(await cancel(hidden, { "sec-fetch-site": "same-site" })).toBe(403);
    expect((await sam.open(`/tasks/${task.id}/cancel`)).status).toBe(404);
    expect(stateOf(await owner.get(task.id))).toBe("AUTH_REQUIRED");
    expect(await cancel(hidden, { origin: url })).toBe(200);
    expect(stateOf(await owner.get(task.id))).toBe("CANCELED");
  });

  test("a form that is too large is refused unread, and one that never arrives is cut off", async () => {
    function post(bytes: number) {
      const options = { method: "POST", ca: world.pki.ca, agent: false, headers: { "content-length": bytes } };
      const sent = request(`${url}/sign-out`, options).on("error", () => {});
      onTestFinished(() => void sent.destroy());
      sent.flushHeaders();
      return sent;
    }
    const closed = new Promise((resolve) => post(100).on("close", resolve));
    await expireTimer(requestSeconds * 1000);
    await closed;
    expect((await once(post(300_000), "response"))[0].statusCode).toBe(413);
  });

  test("no certificate can be the console", async () => {
    const tls = await world.pki.issue({
      commonName: "console",
      names: [{ type: "dns", value: "console" }],
      uses: ["clientAuth"],
    });
    const caller = await connect(server, { tls, token: await world.provider.token(), binding: "GRPC" });
    await expect(caller.list()).rejects.toThrow("Only the console may be workload:console");
  });

  test("behind a sidecar, the console still serves HTTPS", async () => {
    const port = await sparePort();
    const identity = { forwardedBy: "sidecar", header: "x-forwarded-client-cert" };
    onTestFinished((await world.site({ config: { identity, console: world.settings(1, port) } }).serve(agent)).close);
    expect((await world.visitor().open(`https://localhost:${port}/signed-out`)).status).toBe(200);
  });

  test("with tokens alone, the policy may still name the console", async () => {
    const data = "p, acme, workload:console, role:finance, decisions, audit, public, allow, -\n";
    const config = { identity: { require: "token" }, console: world.settings(1) };
    onTestFinished((await world.site({ data, config }).serve(agent)).close);
    expect((await world.visitor(world.urls[1]).signIn("fay", "/decisions")).status).toBe(200);
  });

  test("a bearer token opens no page", async () => {
    const headers = { authorization: `Bearer ${await world.provider.token()}` };
    expect((await world.visitor().open("/tasks", { headers, follow: false })).status).toBe(303);
  });

  test.each([
    [{ issuer: "other" }, "console.issuer: is not one of the issuers"],
    [{ url: "http://localhost:8444" }, "console.url: must be an https:// URL"],
    [{ url: "https://acme.test/console" }, "with no path"],
  ])("the configuration refuses %o", (change, words) => {
    const { configFile } = world.site({ config: { console: { ...world.settings(), ...change } } });
    expect(() => readConfig(configFile)).toThrow(words);
  });
});
