import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { statusData } from "../../support/caller.js";
import { warden } from "../../support/command.js";
import { counsel, createWorld } from "../../support/site.js";
import { agentOf, readsDoc, skill } from "../../support/skills.js";

const agent = agentOf(skill("read", (_input, task) => task.artifact("text", "canary-out"), readsDoc));
const world = await createWorld();
const site = world.site();
const server = await site.serve(agent);
const sam = await server.as("sam", { claims: { act: { sub: "sales-agent" } } });
const task = await sam.send("read", [{ data: { name: "a" } }, { text: "canary-in" }]);
await sam.send("read", { name: "b", level: "confidential" });
const middle = new Date(Date.now() + 1);
await new Promise((resolve) => setTimeout(resolve, 5));
await (await server.as("eve")).send("read", { name: "hr/\u001b[2Jc" }).catch(() => {});
await sam.send("read", { name: "d" });

const audit = (args: string[], of = site) => warden(["audit", ...args, "--config", of.configFile]);
const listed = async (...args: string[]) => JSON.parse((await audit(["list", "--json", ...args])).stdout);

/** A copy of the store, changed by `sql`. */
function tampered(sql: string) {
  const copy = world.site();
  cpSync(join(site.path, "data/keys"), join(copy.path, "data/keys"), { recursive: true });
  const source = new Database(join(site.path, "data/warden.db"), { readonly: true });
  source.prepare("vacuum into ?").run(join(copy.path, "data/warden.db"));
  source.close();
  new Database(join(copy.path, "data/warden.db")).exec(sql).close();
  return copy;
}

test("an auditor needs only the variables that name the store and keys", async () => {
  const unset = `\${NOT_SET_HERE}`;
  const config = { store: `sqlite:${join(site.path, "data/warden.db")}`, keys: join(site.path, "data/keys") };
  const calls = { clients: { corp: { secret: unset } } };
  expect(await audit(["verify"], world.site({ config: { ...config, calls } }))).toMatchObject({ code: 0 });
  expect(await audit(["verify"], world.site({ config: { ...config, keys: unset } }))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("NOT_SET_HERE is not set"),
  });
});

test("a record says who, what, why and under which policy, beside a running server", async () => {
  const { stdout } = await audit(["list"]);
  const records = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(records.map(({ outcome }) => outcome)).toEqual(["allow", "needs", "deny", "allow"]);
  expect(records[0]).toMatchObject({
    tenant: "acme",
    workload: "workload:spiffe://acme.test/sales",
    user: "user:corp/sam",
    actors: [expect.stringContaining("sales-agent")],
    skill: "read",
    checks: [
      { gate: "skill", rules: ["skills.csv:1"] },
      { gate: "data", target: { resource: "docs/a" }, rules: ["data.csv:1"] },
    ],
    policyHash: expect.stringMatching(/^[\da-f]{64}$/),
    taskId: task.id,
    contextId: task.contextId,
  });
  expect(stdout).not.toContain("canary");
});

test("records are filtered by time, caller, task and outcome", async () => {
  const outcomes = async (...args: string[]) => (await listed(...args)).map(({ outcome }) => outcome);
  expect(
    await Promise.all([
      outcomes("--since", middle.toISOString()),
      outcomes("--until", middle.toISOString(), "--since", "1h"),
      outcomes("--caller", "corp/eve"),
      outcomes("--task", task.id),
      outcomes("--outcome", "needs"),
      outcomes("--caller", "nobody"),
    ]),
  ).toEqual([["deny", "allow"], ["allow", "needs"], ["deny"], ["allow"], ["needs"], []]);
  expect((await audit(["list", "--since", "yesterday"])).code).toBe(2);
  expect((await audit(["list", "--text"])).stdout).toContain("hr/\\u001b[2Jc");
});

test("a filter that cannot match is an error, and an id is found in capitals", async () => {
  const filters = [
    ["--until", "2027-02-30"],
    ["--task", task.id.slice(0, 8)],
    ["--decision", ""],
  ];
  const results = await Promise.all(filters.map((filter) => audit(["list", ...filter])));
  expect(results.map(({ code }) => code)).toEqual([2, 2, 2]);
  expect(await listed("--task", task.id.toUpperCase())).toHaveLength(1);
});

test("an approval in words names its target and role", async () => {
  const own = world.site();
  const { as } = await own.serve(agent);
  const asked = await (await as("sam")).send("read", { name: "merger", level: "restricted" });
  await (await as("cleo", counsel)).reject(statusData(asked).approvals[0].id);
  const { stdout } = await audit(["list", "--text", "--caller", "corp/cleo"], own);
  expect(stdout).toContain("read docs/merger  as counsel  rejected");
});

test.each([
  ["edited", `update audit set body = replace(body, '"deny"', '"allow"') where seq = 3`, "record 3 was edited"],
  ["removed", "delete from audit where seq = 2", "records 2 to 2 were removed"],
  ["removed from the start", "delete from audit where seq = 1", "records 1 to 1 were removed"],
  [
    "reordered",
    "update audit set seq = -seq where seq in (2, 3); update audit set seq = 5 + seq where seq < 0",
    "record 2 was edited or moved",
  ],
  ["hidden from a search", "update audit set task_id = null where seq = 1", "record 1 was filed under another id"],
])("verify finds a record that was %s", async (_how, sql, words) => {
  const { code, stdout } = await audit(["verify"], tampered(sql));
  expect(code).toBe(1);
  expect(stdout).toContain(words);
});

test("a kept head catches a cut tail", async () => {
  const verified = await audit(["verify", "--json"]);
  const { head, records } = JSON.parse(verified.stdout);
  expect([verified.code, records]).toEqual([0, 4]);
  expect((await audit(["verify", "--head", head])).code).toBe(0);
  expect(await audit(["verify", "--head", head], tampered("delete from audit where seq = 4"))).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("tail was cut"),
  });
});

test("no token is stored or logged", () => {
  const copy = tampered("select 1");
  const stored = readFileSync(join(copy.path, "data/warden.db"), "latin1");
  expect(stored).toContain("canary-in");
  expect(stored + JSON.stringify(server.logs)).not.toContain(sam.token.split(".")[2]);
});

test("a flood of unauthenticated calls is counted, not recorded one by one", async () => {
  const flooded = world.site();
  const target = await flooded.serve(agent);
  const stranger = await target.as("x", { token: "nonsense" });
  await Promise.all(Array.from({ length: 400 }, () => stranger.list().catch(() => {})));
  await target.close();
  const records = await flooded.audit();
  expect(records).toHaveLength(101);
  expect(records[0]).toMatchObject({
    kind: "identity",
    outcome: "deny",
    workload: "workload:spiffe://acme.test/sales",
  });
  expect(records.reduce((sum, { count = 1 }) => sum + count, 0)).toBe(400);
});
