/** A user's own account, through the console and a real provider. */

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { tracing } from "@opentelemetry/sdk-node";
import Database from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { statusNeeds } from "../../src/client/waits.js";
import { personKey } from "../../src/core/owner.js";
import { checkConnections } from "../../src/doctor/connections.js";
import { notice } from "../../src/protocol/parts.js";
import { readConfig } from "../../src/server/config.js";
import { artifactOf, stateOf, statusData, statusText } from "../support/caller.js";
import { moveDate } from "../support/clock.js";
import { createConsoleWorld } from "../support/console.js";
import { startDrive } from "../support/drive.js";
import type { Person } from "../support/oidc-login.js";
import { operate } from "../support/operator.js";
import { sparePort } from "../support/ports.js";
import { counsel, policy } from "../support/site.js";
import { agentOf, latches, skill } from "../support/skills.js";
import { quietTelemetry } from "../support/telemetry.js";

const names = "ann bob cat dan eve fay gus hal ida jo kim lee max ned oz pam quin rex sue tom uma val".split(" ");
const people: Record<string, Person> = {
  ...Object.fromEntries([...names, "abe", "bea", "wes"].map((name) => [name, {}])),
  zoe: { scopes: ["contracts.read", "contracts.write"] },
  xia: { scopes: ["contracts.write"] },
  gwen: { tenant: "globex" },
  yan: { claims: { acr: "mfa" } },
};
const uri = "spiffe://acme.test/front";
const world = await createConsoleWorld(people, 2, { front: { uri } });
const [url, calleeUrl] = world.urls;
const drive = await startDrive(world.pki, [
  `${url}/connections/drive/callback`,
  `${url}/connections/manual/callback`,
  `${calleeUrl}/connections/drive/callback`,
]);
const held = latches();

const [grpc, https] = [await sparePort(), await sparePort()];
const at = (host: string) => ({ grpc: `${host}:${grpc}`, https: `${host}:${https}` });
const calleeSite = world.site({
  data: "p, acme, *, *, connections/drive, use, public, allow, -\n",
  config: {
    listen: at("127.0.0.1"),
    publish: at("localhost"),
    console: world.settings(1),
    connections: { drive: drive.settings },
  },
});
await calleeSite.serve(
  agentOf(
    skill("who", (_text, task) => task.artifact("text", `${task.caller.user} by ${task.caller.actors}`)),
    skill("drive", async (_text, task) =>
      task.artifact("text", await drive.accountOf(await (await task.connection("drive")).token())),
    ),
  ),
);

const own = await world.pki.workload(uri);
const legal = {
  url: `https://localhost:${https}`,
  audience: "legal",
  team: "L",
  contact: "l",
  scopes: ["contracts.read"],
  classification: "internal",
};
const endpoints = { authorization: `${drive.url}/auth`, token: `${drive.url}/token` };
const site = world.site({
  data: `${policy.data}p, acme, *, *, connections/*, use, public, allow, -
p, acme, *, user:corp/ned, connections/*, use, public, deny, -
p, acme, *, *, agents/*, call, public, allow, -
p, acme, workload:console, user:corp/val, decisions, audit, public, allow, -
`,
  files: { "registry.yaml": stringify({ agents: { legal } }) },
  config: {
    console: world.settings(),
    registry: "registry.yaml",
    calls: { certificate: { cert: own.certFile, key: own.keyFile }, clients: { corp: { id: "front" } } },
    limits: { claimsSeconds: 3 * 3600 },
    connections: {
      drive: drive.settings,
      manual: { ...drive.settings, endpoints },
      corp: {
        issuer: "corp",
        client: world.settings().client,
        scopes: ["openid", "profile", "offline_access", "contracts.read", "contracts.write"],
      },
    },
  },
});
const exporter = new tracing.InMemorySpanExporter();
const tracer = new tracing.BasicTracerProvider({
  spanProcessors: [new tracing.SimpleSpanProcessor(exporter)],
}).getTracer("test");
const server = await site.serve(
  agentOf(
    skill("read", async (name, task) => {
      const account = await task.connection(name === "hello" ? "drive" : name);
      const read = async () => {
        const token = await account.token();
        return (await drive.accountOf(token)) ?? drive.accountOf(await account.token({ rejected: token }));
      };
      await task.artifact("text", await task.step("read", read, { repeatable: true }));
    }),
    skill("slow", async (key, task) => {
      const account = await task.connection("drive");
      await task.step("read", async () => {
        held.open(`${key} began`);
        await held.wait(key);
        await account.token();
      });
    }),
    skill("careless", async (how, task) => {
      const token = await (await task.connection("drive")).token();
      await task.status(`Using ${token}`);
      await task.artifact("text", { token });
      await task.step(how === "name" ? `GET /?access_token=${token}` : "slip", () => {
        if (how === "return") return token;
        throw new Error(`GET /?access_token=${token}`, { cause: new Error(token) });
      });
    }),
    skill("delegate", async (_text, task) => {
      await task.call("ask", { agent: "legal", skill: "drive", input: "?", relay: true });
    }),
    skill("signed-off", async (_text, task) => {
      const { artifacts } = await task.call("ask", { agent: "legal", skill: "who", input: "?" });
      await task.artifact("text", artifacts.text);
    }),
  ),
  { ...quietTelemetry(), tracer },
);

async function person(name: string) {
  const [caller, browser] = [await server.as(name), world.visitor()];
  await browser.signIn(name);
  const begin = async (link: string, init = {}) => browser.open((await browser.open(link)).link(/\/start/)[0], init);
  const consent = async (link = "/connections/drive", form: object = { account: `${name}@drive` }) => {
    const page = await begin(link);
    return page.url.includes("/interaction/") ? browser.post(page.url, form as any) : page;
  };
  return { ...caller, browser, begin, consent };
}

async function reaches(caller, { id }, state: string) {
  await expect.poll(async () => stateOf(await caller.get(id))).toBe(state);
  return caller.get(id);
}

test("one consent lets every waiting task go on, and later tasks do not ask", async () => {
  const ann = await person("ann");
  const other = await server.as("ann", { workload: "portal" });
  const [first, second] = [await ann.send("read"), await other.send("read")];
  const connectUrl = `${url}/connections/drive?task=${first.id}`;
  expect([stateOf(first), statusData(first)]).toMatchObject([
    "AUTH_REQUIRED",
    { needs: ["connection:drive"], connectUrl },
  ]);
  expect(statusText(first)).toContain(connectUrl);
  expect((await ann.consent(connectUrl)).url).toBe(`${url}/tasks/${first.id}`);
  expect(artifactOf(await reaches(ann, first, "COMPLETED"), "text")).toBe("ann@drive");
  await reaches(other, second, "COMPLETED");
  const later = await ann.send("read");
  expect(stateOf(later)).toBe("COMPLETED");
  expect((await site.audit({ taskId: later.id })).filter(({ kind }) => kind === "connection")).toMatchObject([
    {
      outcome: "allow",
      connection: "drive",
      user: "user:corp/ann",
      checks: [{ target: { resource: "connections/drive" } }],
    },
  ]);
  expect(stateOf(await (await server.as("bob")).send("read"))).toBe("AUTH_REQUIRED");
});

test("a forwarded link connects nothing, whether it is the console's or the provider's", async () => {
  const [cat, dan] = [await person("cat"), await person("dan")];
  const task = await cat.send("read");
  const { connectUrl } = statusData(task);
  expect(await dan.browser.open(connectUrl)).toMatchObject({ status: 404 });
  expect(await dan.browser.open((await cat.browser.open(connectUrl)).link(/\/start/)[0])).toMatchObject({
    status: 404,
  });
  const { formToken } = (await dan.browser.open("/connections")).hidden;
  expect(await dan.browser.post("/connections/drive/decline", { formToken, task: task.id })).toMatchObject({
    status: 404,
  });
  const atProvider = (await cat.begin(connectUrl, { follow: false })).headers.get("location") as string;
  expect(new URL(atProvider).searchParams.get("code_challenge_method")).toBe("S256");
  const answered = await dan.browser.post((await dan.browser.open(atProvider)).url, { account: "dan@drive" });
  expect([answered.status, answered.text]).toEqual([400, expect.stringContaining("Nothing was connected")]);
  // Another site's link leads only to the page that asks.
  expect((await dan.browser.open("/connections/drive/start")).url).toBe(`${url}/connections/drive`);
  for (const each of [cat, dan]) expect((await each.browser.open("/connections")).text).not.toContain("Connected");
  expect(stateOf(await cat.get(task.id))).toBe("AUTH_REQUIRED");
});

test("a link to another tenant's task leaves nothing of that task in the visitor's audit log", async () => {
  const task = await (await server.as("cat")).send("read");
  const gwen = world.visitor();
  await gwen.signIn("gwen");
  expect(await gwen.open(statusData(task).connectUrl)).toMatchObject({ status: 404 });
  const refusals = (await site.audit()).filter(({ tenant, kind }) => tenant === "globex" && kind === "connection");
  expect(refusals.map(({ outcome, taskId, contextId, skill }) => [outcome, taskId, contextId, skill])).toEqual([
    ["deny", undefined, undefined, undefined],
  ]);
});

test("a callback counts once, for the person and the connection that it began with", async () => {
  const [abe, bea] = [await person("abe"), await person("bea")];
  const callback = async () => {
    let page = await abe.begin("/connections/drive", { follow: false });
    for (;;) {
      const next = new URL(page.headers.get("location") as string, page.url).href;
      if (next.startsWith(`${url}/`)) return next;
      const form = next.includes("/interaction/") && {
        method: "POST",
        body: new URLSearchParams({ account: "abe@drive" }),
      };
      page = await abe.browser.open(next, { follow: false, ...form });
    }
  };
  const mixedUp = `${(await callback()).replace("/drive/", "/manual/")}&name=drive`;
  expect(await abe.browser.open(mixedUp)).toMatchObject({ status: 400 });
  const genuine = await callback();
  for (const [name, value] of abe.browser.cookies) if (name.includes("consent-")) bea.browser.cookies.set(name, value);
  expect(await bea.browser.open(genuine)).toMatchObject({ status: 400 });
  expect((await abe.browser.open(genuine)).text).toContain("Connected");
  expect(await abe.browser.open(genuine)).toMatchObject({ status: 400 });
  expect(stateOf(await bea.send("read"))).toBe("AUTH_REQUIRED");
  expect(stateOf(await abe.send("read", "manual"))).toBe("AUTH_REQUIRED");
});

test("a consent that is declined, at the provider or at the console, rejects that task", async () => {
  const eve = await person("eve");
  const [one, other] = [await eve.send("read"), await eve.send("read")];
  await eve.consent(statusData(one).connectUrl, { deny: "1" });
  expect(stateOf(await eve.get(other.id))).toBe("AUTH_REQUIRED");
  await eve.browser.post("/connections/drive/decline", (await eve.browser.open(statusData(other).connectUrl)).hidden);
  for (const { id } of [one, other]) {
    const task = await eve.get(id);
    expect([stateOf(task), statusText(task)]).toEqual(["REJECTED", 'The user declined to connect "drive"']);
  }
});

test("an old token is refreshed once, an outage keeps the grant, and a revoked grant asks again", async () => {
  const fay = await person("fay");
  await fay.consent();
  moveDate(601_000);
  const tasks = await Promise.all([1, 2, 3, 4].map(() => fay.send("read")));
  expect(tasks.map((task) => artifactOf(task, "text"))).toEqual(Array(4).fill("fay@drive"));
  expect(drive.refreshes.filter((account) => account === "fay@drive")).toHaveLength(1);

  moveDate(601_000);
  onTestFinished(() => {
    drive.beforeRequest = undefined;
  });
  drive.beforeRequest = (ctx) => Object.assign(ctx, { status: 503 }) && "answered";
  expect(statusText(await fay.send("read"))).toContain('The provider of the connection "drive" gave no token');
  drive.beforeRequest = undefined;
  expect(stateOf(await fay.send("read"))).toBe("COMPLETED");

  await drive.revoke("fay@drive");
  const parked = await fay.send("read");
  expect(statusData(parked).needs).toEqual(["connection:drive"]);
  await fay.consent(statusData(parked).connectUrl);
  await reaches(fay, parked, "COMPLETED");
});

test.each([
  ["gus", "drive", "its provider has revoked", undefined],
  ["hal", "manual", "did not confirm", "hal@drive"],
])("%s disconnects %s, which is revoked where the provider can", async (name, connection, words, opens) => {
  const user = await person(name);
  await user.consent(`/connections/${connection}`);
  const token = drive.issued.at(-2) as string;
  expect(artifactOf(await user.send("read", connection), "text")).toBe(`${name}@drive`);
  const { hidden } = await user.browser.open(`/connections/${connection}`);
  expect((await user.browser.post(`/connections/${connection}/disconnect`, hidden)).text).toContain(words);
  expect(await drive.accountOf(token)).toBe(opens);
  expect(stateOf(await user.send("read", connection))).toBe("AUTH_REQUIRED");
});

test("the audit log's text and the console's decisions say which account was connected", async () => {
  await (await person("uma")).consent("/connections/manual");
  const { stdout } = await operate(site, "audit", "list", "--text");
  expect(stdout).toContain("user:corp/uma  manual  the account was connected");
  const { text } = await (await person("val")).browser.open("/decisions?q=uma+manual");
  expect(text).toMatch(/account for manual/);
});

test("the policy decides, no skill gets the own issuer's token, and a ban stops a step's use", async () => {
  expect(stateOf(await (await server.as("ned")).send("read"))).toBe("REJECTED");
  const ida = await person("ida");
  for (const name of ["corp", "unknown"]) expect(stateOf(await ida.send("read", name))).toBe("REJECTED");
  await ida.consent();
  const task = await ida.start("slow", "ida");
  await held.wait("ida began");
  site.writePolicy("skills", `${policy.skills}p, *, *, user:corp/ida, *, deny, -\n`);
  await expect
    .poll(() =>
      ida.get(task.id).then(
        () => false,
        () => true,
      ),
    )
    .toBe(true);
  held.open("ida");
  const uses = async () => (await site.audit({ taskId: task.id })).filter(({ kind }) => kind === "connection");
  await expect.poll(uses).toMatchObject([{ outcome: "deny" }]);
});

test("tokens that are copied to another person's row open nothing", async () => {
  const [jo, kim] = [await person("jo"), await person("kim")];
  for (const each of [jo, kim]) await each.consent();
  const db = new Database(join(site.path, "data/warden.db"));
  const keyOf = (name: string) => personKey({ tenant: "acme", user: `user:corp/${name}` } as any);
  const copy = db.prepare(
    "update connections set tokens = (select tokens from connections where person = ?) where person = ?",
  );
  expect(copy.run(keyOf("jo"), keyOf("kim")).changes).toBe(1);
  db.close();
  expect(stateOf(await kim.send("read"))).toBe("AUTH_REQUIRED");
  expect(artifactOf(await jo.send("read"), "text")).toBe("jo@drive");
});

test("erase lists a user's connections, and removes them with --yes", async () => {
  const lee = await person("lee");
  await lee.consent();
  expect((await operate(site, "erase", "--user", "corp/lee")).stdout).toContain("erased too: drive (acme)");
  expect(stateOf(await lee.send("read"))).toBe("COMPLETED");
  const { json } = await operate(site, "erase", "--user", "corp/lee", "--yes", "--json");
  expect(json.connections).toEqual([{ tenant: "acme", name: "drive" }]);
  expect(stateOf(await lee.send("read"))).toBe("AUTH_REQUIRED");
});

async function approveAfter(hours: number, task) {
  moveDate(hours * 3_600_000);
  await (await server.as("cora", counsel)).approve(statusData(task).approvals[0].id);
}

test.each([
  ["max", "token has expired", 2],
  ["oz", "claims are too old", 4],
])("a slow approval goes on without %s, whose %s", async (name, _what, hours) => {
  const user = await person(name);
  await user.consent("/connections/corp");
  const task = await user.send("signed-off");
  await approveAfter(hours, task);
  const done = await reaches(await server.as(name), task, "COMPLETED");
  expect(artifactOf(done, "text")).toBe(`user:corp/${name} by user:corp/front`);
  expect(await site.audit({ taskId: task.id })).toContainEqual(
    expect.objectContaining({ connection: "corp", outcome: "allow" }),
  );
});

test.each([
  ["xia", { scope: "contracts.write" }],
  ["yan", { acr: "mfa" }],
])("the connection of %s gives a callee %j only for a task that had it", async (name, proof) => {
  await (await person(name)).consent("/connections/corp");
  const weak = await (await server.as(name)).send("signed-off");
  await approveAfter(2, weak);
  const user = await server.as(name);
  const ended = async () => {
    const task = await user.get(weak.id);
    return stateOf(task) === "COMPLETED"
      ? "completed"
      : stateOf(task) === "AUTH_REQUIRED" && statusData(task).freshToken && "waits";
  };
  await expect.poll(ended).toBeTruthy();
  expect(await ended()).toBe("waits");
  expect(statusData(await user.get(weak.id))).not.toHaveProperty("connectUrl");

  const strong = await (await server.as(name, proof)).send("signed-off");
  await approveAfter(2, strong);
  await reaches(await server.as(name, proof), strong, "COMPLETED");
});

test("a task with fewer scopes than the connection goes on with its own", async () => {
  await (await person("zoe")).consent("/connections/corp");
  const task = await (await server.as("zoe", { scope: "contracts.read" })).send("signed-off");
  await approveAfter(2, task);
  await reaches(await server.as("zoe"), task, "COMPLETED");
  expect(world.provider.grants.findLast(({ subject_token }) => subject_token)?.scope).toBe("contracts.read");
});

test("old claims are renewed from the issuer, and not from a stored token that still lasts", async () => {
  const task = await (await server.as("wes")).send("signed-off");
  moveDate(4 * 3_600_000);
  await (await person("wes")).consent("/connections/corp");
  const refreshes = () => world.provider.grants.filter(({ grant_type }) => grant_type === "refresh_token").length;
  const before = refreshes();
  await approveAfter(0, task);
  await reaches(await server.as("wes"), task, "COMPLETED");
  expect(refreshes()).toBe(before + 1);
});

test.each([
  "javascript:alert(1)",
  "http://drive.test/",
  "https://console.acme.test@drive.test/",
  `https://drive.test/${"a".repeat(2048)}`,
])("a callee's link is dropped unless it is a plain web address: %#", (connectUrl) => {
  const needsWith = (connectUrl: string) => statusNeeds({ status: { message: notice("", { connectUrl }) } } as any);
  expect(needsWith("https://drive.test/?for=sam@acme.test")).toHaveProperty("connectUrl");
  expect(needsWith(connectUrl)).not.toHaveProperty("connectUrl");
});

test("without that connection the task waits for a token, and offers the connection if the policy allows it", async () => {
  const waiting = async (name: string) => {
    const task = await (await server.as(name)).send("signed-off");
    await approveAfter(2, task);
    return reaches(await server.as(name), task, "AUTH_REQUIRED");
  };
  expect(statusData(await waiting("ned"))).not.toHaveProperty("connectUrl");
  const task = await waiting("pam");
  expect(statusData(task)).toMatchObject({ freshToken: true, needs: [] });
  const pam = await person("pam");
  expect((await pam.browser.open(`/tasks/${task.id}`)).text).toContain("that started it, or connect your account.");
  await pam.consent(statusData(task).connectUrl);
  await reaches(pam, task, "COMPLETED");
});

test("a callee's link is passed up, and both tasks go on after the consent", async () => {
  const sue = await person("sue");
  const task = await sue.send("delegate");
  const { needs, connectUrl } = statusData(task);
  expect([needs, connectUrl]).toEqual([
    ["connection:drive"],
    expect.stringContaining(`${calleeUrl}/connections/drive?task=`),
  ]);
  const browser = world.visitor(calleeUrl);
  const [start] = (await browser.signIn("sue", connectUrl)).link(/\/start/);
  await browser.post((await browser.open(start)).url, { account: "sue@drive" });
  expect(artifactOf(await reaches(sue, task, "COMPLETED"), "text")).toBe("sue@drive");
});

test("a cancel reaches the callee after the owner's token has expired", async () => {
  const tom = await person("tom");
  await tom.consent("/connections/corp");
  const task = await tom.send("delegate");
  moveDate(2 * 3_600_000);
  await (await server.as("otto", { groups: ["operators"] })).cancel(task.id);
  const cancels = async () => (await calleeSite.audit({ caller: "corp/tom" })).filter(({ kind }) => kind === "cancel");
  await expect.poll(cancels).toMatchObject([{ outcome: "allow" }]);
});

test("another person's login at the own issuer is not connected", async () => {
  const quin = await person("quin");
  for (const name of quin.browser.cookies.keys()) if (name.startsWith("_session")) quin.browser.cookies.delete(name);
  expect((await quin.consent("/connections/corp", { user: "ann" })).text).toContain("another person signed in");
  expect((await quin.browser.open("/connections")).text).not.toContain("Connected");
});

test("no token is stored in the clear, logged, traced or shown, even by a careless skill", async () => {
  const rex = await person("rex");
  await rex.consent();
  const tasks = [
    await rex.send("careless", "return"),
    await rex.send("careless", "throw"),
    await rex.send("careless", "name"),
  ];
  expect(tasks.map(stateOf)).toEqual(["FAILED", "FAILED", "FAILED"]);
  expect(statusText(tasks[0])).toContain("its result holds an access token");
  expect(JSON.stringify(server.logs)).toContain("access_token=[token]");
  const files = readdirSync(join(site.path, "data")).filter((name) => name.startsWith("warden.db"));
  const stored = files.map((name) => readFileSync(join(site.path, "data", name), "latin1")).join();
  expect(stored).toContain("Using [token]");
  const spans = exporter
    .getFinishedSpans()
    .map(({ name, attributes, events, status }) => [name, attributes, events, status]);
  expect(JSON.stringify(spans)).toContain("step slip");
  const everything = stored + JSON.stringify([tasks, server.logs, spans]);
  expect(drive.issued.filter((token) => everything.includes(token))).toEqual([]);
});

test.each([
  [{ drive: drive.settings }, undefined, "needs a console"],
  [{ "My Drive": drive.settings }, world.settings(), "must be named with lowercase"],
  [{ drive: { ...drive.settings, issuer: "corp" } }, world.settings(), "needs either url or issuer"],
  [{ drive: { ...drive.settings, url: "http://drive.test" } }, world.settings(), "must be an https:// URL"],
  [{ drive: { ...drive.settings, parameters: { state: "x" } } }, world.settings(), "is set by the server"],
])("a wrong setting is named: %#", (connections, console, words) => {
  expect(() => readConfig(world.site({ config: { connections, console } }).configFile)).toThrow(words);
});

test("doctor finds a provider by RFC 8414 too, and names one that cannot be discovered", async () => {
  drive.isOpenId = false;
  onTestFinished(() => {
    drive.isOpenId = true;
  });
  const connections = { drive: drive.settings, lost: { ...drive.settings, url: `${drive.url}/elsewhere` } };
  const config = readConfig(world.site({ config: { connections, console: world.settings() } }).configFile);
  expect(await checkConnections(config)).toMatchObject([
    { status: "ok", message: expect.stringContaining(`${url}/connections/drive/callback`) },
    { status: "finding", check: "connections.lost", message: expect.stringContaining("HTTP 404") },
  ]);
});
