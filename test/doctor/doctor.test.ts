/** `warden doctor`. */
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { runDoctor } from "../../src/doctor/doctor.js";
import { warden } from "../support/command.js";
import { createPki } from "../support/pki.js";
import { sparePort } from "../support/ports.js";
import { hasPostgres, password, query, usePostgres } from "../support/postgres.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const [world, postgres] = await Promise.all([createWorld(), usePostgres()]);
const { pki, provider } = world;
const source = `import { defineAgent, defineSkill } from "a2a-warden";
const echo = defineSkill({ id: "echo", description: "Echoes.", targets: () => [], reply: (text) => text });
export default defineAgent({ name: "Echo", description: "Echoes.", version: "1.0.0", skills: [echo] });
setInterval(() => {}, 1000).unref();`;
const siteOf = (config = {}, rest = {}) => world.site({ config, files: { "agent.js": source }, ...rest });
const findings = async ({ configFile }) =>
  (await runDoctor(configFile))
    .filter(({ status }) => status === "finding")
    .map(({ check, message, fix }) => `${check}: ${message} → ${fix}`);
const inHours = (hours: number) => new Date(Date.now() + hours * 3_600_000);
const tlsOf = ({ certFile, keyFile }, rest = {}) => ({
  tls: { cert: certFile, key: keyFile, clientCa: pki.caFile, ...rest },
});
const living = async (from: number, until: number) =>
  tlsOf(await pki.newServer(undefined, { notBefore: inHours(from), notAfter: inHours(until) }));
const issuer = (settings) => ({
  issuers: { corp: { url: provider.url, audience: "legal", ca: pki.caFile, ...settings } },
});
const nobody = `localhost:${await sparePort()}`;

test("a sound configuration passes, and nothing is made, even if the agent prints and holds the event loop", async () => {
  const site = siteOf({}, { files: { "agent.js": source.replace(".unref()", '; console.log("loading")') } });
  expect(await warden(["doctor"], { cwd: site.path })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^ok [\s\S]*ok +issuers.corp[\s\S]*Ready to serve/),
  });
  expect(existsSync(join(site.path, "data"))).toBe(false);
});

test("one run reports every finding with its fix, and exits 1; an unreadable configuration exits 2", async () => {
  const site = siteOf({ agent: "lost.ts", policies: "lost", publish: { grpc: "legal.acme.test:443" } });
  const { code, stdout } = await warden(["doctor", "--json", "--config", site.configFile]);
  const found = JSON.parse(stdout).filter(({ status }) => status === "finding");
  expect([code, found.map(({ check }) => check)]).toEqual([1, ["publish.grpc", "agent", "policies"]]);
  for (const { fix } of found) expect(fix).toMatch(/^(Set|Point) /);
  expect(await warden(["doctor", "--config", siteOf({ stor: 1 }).configFile])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('unknown key "stor"'),
  });
});

test.each([
  [
    "a missing key",
    async () => tlsOf({ ...pki.server, keyFile: "lost.key" }),
    /^tls.cert: .*lost.key: cannot be read.*→ Put the file/,
  ],
  [
    "another certificate's key",
    async () => tlsOf({ ...pki.server, keyFile: (await pki.newServer()).keyFile }),
    /is not the key.*→ Give the key/,
  ],
  ["an expired certificate", () => living(-48, -1), /^tls.cert: .*expired on.*→ Renew/],
  ["a certificate with three days left", () => living(-2000, 72), /^tls.cert: .*expires on.*→ Renew/],
  ["a short-lived certificate near its end", () => living(-23, 1), /^tls.cert: .*expires on/],
  ["a certificate from the future", () => living(24, 2000), /not valid before.*→ Check this machine's clock/],
  [
    "a certificate for clients only",
    async () =>
      tlsOf(await pki.issue({ commonName: "x", names: [{ type: "ip", value: "127.0.0.1" }], uses: ["clientAuth"] })),
    /not for servers.*serverAuth/,
  ],
  [
    "a name that the certificate lacks",
    () => ({ publish: { https: "https://legal.acme.test/a2a" } }),
    /^publish.https: legal.acme.test is not on the certificate, which names DNS:localhost/,
  ],
  [
    "a card that would name every interface",
    () => ({ listen: { grpc: "[::]:1", https: "[::1]:2" } }),
    /^publish.grpc: .*\[::\]:1 → Set publish.grpc/,
  ],
  ["a card that would name port 0", () => ({ publish: { grpc: "localhost:0" } }), /^publish.grpc: .*localhost:0 → Set/],
  [
    "a client CA near its end",
    async () =>
      tlsOf(pki.server, {
        clientCa: (await createPki("Old CA", { notBefore: inHours(-2000), notAfter: inHours(48) })).caFile,
      }),
    /^tls.clientCa: .*Old CA expires.*successor/,
  ],
  ["a client CA that is a key", () => tlsOf(pki.server, { clientCa: pki.server.keyFile }), /^tls.clientCa: .*holds no/],
  [
    "an issuer that does not answer",
    () => issuer({ url: `https://${nobody}` }),
    /^issuers.corp: .*ECONNREFUSED.*→ Check issuers.corp.url/,
  ],
  [
    "an issuer with a private CA",
    () => issuer({ ca: undefined }),
    /^issuers.corp: .*certificate.*→ Point issuers.corp.ca/,
  ],
  [
    "an issuer at the wrong path",
    () => issuer({ url: `${provider.url}/realm` }),
    /^issuers.corp: .*→ Set issuers.corp.url/,
  ],
  [
    "a store under a file",
    () => ({ store: "sqlite:agent.js/warden.db" }),
    /^store: .*is not a folder → Let the server's user write/,
  ],
  ["a store that is a folder", () => ({ store: "sqlite:policies" }), /^store: .*policies is a folder → Point `store`/],
  ["one port for both", () => ({ listen: { grpc: nobody, https: nobody } }), /^listen: .*both listen.*→ Give each/],
  ["a store that is no database", () => ({ store: "sqlite:agent.js" }), /^store: .*not a database → Point `store`/],
  [
    "a database that does not answer",
    () => ({ store: `postgres://u:hunter2@${nobody}/x` }),
    /^store: (?!.*hunter2).*ECONNREFUSED.*→ Check the host/,
  ],
])("%s is one finding", async (_name, config, words) => {
  expect(await findings(siteOf(await config()))).toEqual([expect.stringMatching(words)]);
});

test("a short-lived certificate in its prime is no finding, but a list about to run out is", async () => {
  expect(await findings(siteOf(await living(-1, 23)))).toEqual([]);
  const files = { "agent.js": source, "ca.crl": await pki.crl([], inHours(0.05)) };
  expect(await findings(siteOf(tlsOf(pki.server, { crl: "ca.crl" }), { files }))).toEqual([
    expect.stringMatching(/^tls.crl: .*runs out/),
  ]);
});

test("a policy that would be refused is a finding, and a doubtful one a note", async () => {
  expect(await findings(siteOf({}, { data: "p, acme, *, *, docs/*, read, public, Deny, -\n" }))).toEqual([
    expect.stringMatching(/^policies: .*data.csv:1: .*Deny/),
  ]);
  const { configFile } = siteOf({}, { skills: "p, acme, *, *, eccho, allow, -\n", data: "", roles: "" });
  expect(await runDoctor(configFile)).toContainEqual(
    expect.objectContaining({ check: "policies", status: "note", message: expect.stringContaining("eccho") }),
  );
});

test("an issuer that the policy calls by another name is a note", async () => {
  const { configFile } = siteOf({}, { roles: "g, group:login/staff, role:hr, acme\n" });
  expect(await runDoctor(configFile)).toContainEqual(
    expect.objectContaining({ status: "note", message: expect.stringContaining('"login", which is not one of') }),
  );
});

test("a role in notify that no rule asks for is a note", async () => {
  const notify = ["counsel", "council"].map((role) => ({ role, url: "http://127.0.0.1:1/" }));
  const notes = (await runDoctor(siteOf({ notify }).configFile)).filter(({ check }) => check === "notify");
  expect(notes).toMatchObject([{ status: "note", message: expect.stringContaining("approval:council") }]);
});

test("it works beside a running server, and finds lost keys, other keys and a newer store", async () => {
  const site = siteOf();
  const server = await site.serve({ ...agentOf(skill("echo", () => {})), name: "Echo" });
  expect(await runDoctor(site.configFile)).toContainEqual({
    check: "store",
    status: "ok",
    message: expect.stringContaining("fits the keys"),
  });
  expect((await (await server.as("sam")).send("echo")).status.state).toBe("TASK_STATE_COMPLETED");
  await server.close();

  const keyFile = join(site.path, "data/keys/store.key");
  const key = readFileSync(keyFile);
  for (const spoil of [() => writeFileSync(keyFile, "0".repeat(64)), () => rmSync(keyFile)]) {
    spoil();
    expect(await findings(site)).toEqual([expect.stringMatching(/^store: .*this store's keys.*→ Restore store.key/)]);
  }
  expect(existsSync(keyFile)).toBe(false);
  writeFileSync(keyFile, key);
  new Database(join(site.path, "data/warden.db")).exec("update meta set value = '99' where name = 'format'").close();
  expect(await findings(site)).toEqual([expect.stringMatching(/format 99.*→ Upgrade/)]);
});

test("each agent of the registry is tried", async () => {
  const { https } = await siteOf().serve(agentOf(skill("echo", () => {})));
  const entry = { url: https, team: "Legal", contact: "legal@acme.test", classification: "internal" };
  const withRegistry = (agents, config = {}) =>
    siteOf(
      { registry: "registry.yaml", ...config },
      { files: { "agent.js": source, "registry.yaml": JSON.stringify({ agents }) } },
    );
  const caller = tlsOf(await pki.newServer("spiffe://acme.test/sales"));
  const agents = {
    sound: entry,
    silent: { ...entry, url: `https://${nobody}` },
    other: { ...entry, workload: "spiffe://acme.test/other" },
    leaving: { ...entry, retires: inHours(48).toISOString() },
  };
  expect(await findings(withRegistry(agents, caller))).toEqual([
    expect.stringMatching(/^registry.silent: .*→ Check the entry's url.*legal@acme.test/),
    expect.stringMatching(/^registry.other: .*spiffe:\/\/acme.test\/other/),
    expect.stringMatching(/^registry.leaving: .*retires on.*→ Ask Legal/),
  ]);
  expect(await findings(withRegistry({ sound: entry }))).toEqual([
    expect.stringMatching(/^calls.certificate: .*not for clients/),
  ]);
  expect(await findings(withRegistry({ sound: { ...entry, classification: "secret" } }, caller))).toEqual([
    expect.stringMatching(/^registry: .*registry.yaml:1: .*"secret" is not in the policy/),
  ]);
});

test.runIf(hasPostgres)(
  "on PostgreSQL it migrates nothing, and finds a wrong password or a replica's own keys",
  async () => {
    const store = await postgres.database();
    const site = siteOf({ store });
    expect(await findings(site)).toEqual([]);
    expect(await query(store, "select tablename from pg_tables where schemaname = 'public'")).toEqual([]);
    await site.serve({ ...agentOf(skill("echo", () => {})), name: "Echo" });
    expect(await findings(site)).toEqual([]);
    expect(await findings(siteOf({ store }))).toEqual([
      expect.stringMatching(/^store: .*this store's keys.*other replicas' folder/),
    ]);
    expect(await findings(siteOf({ store: store.replace(password, "wrong") }))).toEqual([
      expect.stringMatching(/^store: password authentication failed.*→ Correct the user or password/),
    ]);
  },
);
