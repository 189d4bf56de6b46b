import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadPolicy } from "../../src/policy/load.js";
import { projectRoot } from "../support/command.js";
import { folder } from "../support/folder.js";
import { callerOf, chainOf, legal, levels, policyFiles, policyOf } from "../support/policy.js";

const problemsOf = (loading: Promise<unknown>) =>
  loading.then(
    () => [],
    (error) => error.message.split("\n"),
  );

describe("a doubtful row is refused with its line and cause", () => {
  test.for([
    ["p, acme, *, *, d/*, read, public, Deny, -", 'effect "Deny" must be "allow" or "deny"'],
    ["p, acme, *, *, d/*, read, public, , -", "effect is empty"],
    ["p, acme, *, *, d/*, read, public, deny", "has 8 values, not 9"],
    ["p, acme, *, *, d/*, read, public, deny, -, a = 1, more, still", "a condition holds a comma"],
    ["p, acme, *, *, d/*, read, public, deny, - # why", "holds a comment"],
    ["p, acme, *, *, d/*, read, public, deny, role:hr # why", "holds a comment"],
    ["p, acme, *, *, d/*, read, public, deny, -, # why", "a comment must be on a line of its own"],
    ["P, acme, *, *, d/*, read, public, deny, -", 'a row starts with "p", not "P"'],
    ["g, user:corp/sam, role:a, acme", 'a row starts with "p", not "g"'],
    ["p\tacme\t*\t*\td/*\tread\tpublic\tdeny\t-", "separated by tabs"],
    ["p, tenant, workload, user, resource, action, classification, effect, unless", "header row"],
    ["ptype,v0,v1,v2,v3,v4,v5,v6,v7", "header row"],
    ['p, "acme, *, *, d/*, read, public, deny, -', "a quote is not closed"],
    ["p, “acme”, *, *, d/*, read, public, deny, -", "holds a quote"],
    ["p, ac\u200bme, *, *, d/*, read, public, deny, -", "invisible character U+200B"],
    ["p, ac*, *, *, d/*, read, public, deny, -", "an exact value, or * alone"],
    ["p, acme, *, group:corp/*, d/*, read, public, deny, -", "an exact value, or * alone"],
    ["p, acme, *, sam, d/*, read, public, deny, -", "must be user:<issuer>/<name> or"],
    ["p, acme, *, user:sam, d/*, read, public, deny, -", "must be user:<issuer>/<name> or"],
    ["p, acme, user:corp/sam, *, d/*, read, public, deny, -", "must be workload:<name> or"],
    ["p, acme, *, group:corp/a(b, d/*, read, public, deny, -", "unmatched parenthesis"],
    ["p, acme, *, *, d/*/secret, read, public, deny, -", "only as its whole last segment"],
    ["p, acme, *, *, d*, read, public, deny, -", "only as its whole last segment"],
    ["p, acme, *, *, d/, read, public, deny, -", "empty"],
    ["p, acme, *, *, /*, read, public, deny, -", "empty"],
    ["p, acme, *, *, d/../e, read, public, deny, -", '".." segment'],
    ["p, acme, *, *, d/*, read|write, public, deny, -", "must be one word"],
    ["p, acme, *, *, d/*, read, secret, deny, -", 'classification "secret" is not in classifications.csv'],
    ["p, acme, *, *, d/*, read, *, deny, -", "cannot hold a *"],
    ["p, acme, *, *, d/*, read, public, deny, mfa", "must be scope:<name> or"],
    ["p, acme, *, *, d/*, read, public, deny, approval:role:counsel", "approval:<role name>"],
    ["p, acme, *, *, d/*, read, public, allow, scope:x", 'the unless of an allow is always "-"'],
    ["p, acme, *, *, *, read, public, allow, -", "bare *"],
  ])("%s", async ([row, cause]) => {
    const problems = await problemsOf(policyOf({ data: `# rules\n\n${row}\n` }));
    expect(problems).toEqual([expect.stringContaining(cause)]);
    expect(problems[0]).toMatch(/^data\.csv:3: /);
  });

  test.for([
    ["g2, b, a\ng2, c, a", 'classifications.csv:2: "a" is already directly below "b"'],
    ["g2, b, a\ng2, b, c", 'classifications.csv:2: "b" is already directly above "a"'],
    ["g2, b, a\ng2, a, b", "cycle"],
    ["g2, b, a\ng2, d, c", 'classifications.csv:2: "c" is not linked to "a"'],
    ["g2, higher, lower\ng2, b, a", "classifications.csv:1: looks like a header row"],
    ["g2, a, a", "cannot be above itself"],
    [chainOf([..."abcdefghijkl"]), "at most 11"],
  ])("classifications %j", async ([classifications, cause]) => {
    expect(await problemsOf(policyOf({ classifications }))).toEqual([expect.stringContaining(cause)]);
  });
});

test("the problems of all files are reported at once", async () => {
  const path = folder({
    ...policyFiles({
      skills: "p, a, *, *, re*view, deny, -\np, a, *, *, x, Allow, -",
      roles: "g, role:a, user:corp/b, a",
    }),
    "data.csv": Buffer.from("p", "utf16le").fill(0xff),
  });
  expect((await problemsOf(loadPolicy(path))).map((line) => line.split(": ")[0])).toEqual(
    ["data.csv", "roles.csv:1", "skills.csv:1", "skills.csv:2"].map((place) => join(path, place)),
  );
});

test("a broken chain is reported once, and not again for each rule", async () => {
  expect(await problemsOf(policyOf({ ...legal, classifications: "g2|b|a" }))).toEqual([
    expect.stringContaining("bars"),
  ]);
});

test("a missing file is an error, and so is an empty roles file that a deny depends on", async () => {
  const { "roles.csv": _, ...others } = policyFiles(legal);
  await expect(loadPolicy(folder(others))).rejects.toThrow(/roles\.csv: cannot be read/);
  await expect(policyOf({ ...legal, roles: "" })).rejects.toThrow(
    "roles.csv: is empty, which would lift the deny at skills.csv:3",
  );
  await expect(policyOf({ data: legal.data, roles: "" })).resolves.toBeDefined();
});

test.for<[string, (text: string) => string]>([
  ["a byte order mark", (text) => `\uFEFF${text}`],
  ["CRLF", (text) => text.replaceAll("\n", "\r\n")],
  ["CR alone", (text) => text.replaceAll("\n", "\r")],
  ["no final newline", (text) => text.trimEnd()],
  ["blank and all-empty rows", (text) => text.replaceAll("\n", '\n\n,,,\n "", ""\n \t\n')],
  ["comments", (text) => text.replaceAll("\n", '\n  # an "odd quote, and (more\n"# as, a spreadsheet saves it",,,\n')],
  ["padding", (text) => text.replaceAll(", ", " \t,\u00a0 ")],
  ["quotes", (text) => text.replace(/[^,\s]+/g, '"$&"')],
  ["empty cells after a row", (text) => text.replaceAll("\n", ",,\n")],
  ["another order, and each row twice", (text) => `${text}${text.split("\n").reverse().join("\n")}`],
])("files with %s mean the same", async ([, save]) => {
  const clean = { ...legal, classifications: chainOf(levels) };
  const saved = Object.fromEntries(Object.entries(clean).map(([name, text]) => [name, save(text)]));
  expect((await policyOf(saved)).hash).toBe((await policyOf(clean)).hash);
});

test("a change to any file changes the hash", async () => {
  const changes = [{}, { skills: "" }, { data: "" }, { roles: "#" }, { classifications: chainOf([...levels, "top"]) }];
  const policies = await Promise.all(changes.map((change) => policyOf({ ...legal, ...change })));
  expect(new Set(policies.map(({ hash }) => hash)).size).toBe(changes.length);
});

test("a quoted name may hold commas, spaces and parentheses", async () => {
  const group = "group:corp/CN=Sales (EU),O=Acme";
  const policy = await policyOf({ skills: `p, acme, *, "${group}", review, allow, -` });
  expect(policy.skill(callerOf({ groups: [group] }), "review").outcome).toBe("allow");
});

test("a folder may hold the shipped models, but not changed ones", async () => {
  const model = readFileSync(`${projectRoot}policies/data.conf`, "utf8");
  const load = (text) => loadPolicy(folder({ ...policyFiles(legal), "data.conf": text }));
  await expect(load(`\uFEFF# ours\r\n${model.replaceAll("\n", " \r\n")}`)).resolves.toBeDefined();
  await expect(load(model.replace(" && !some(where (p.eft == deny))", ""))).rejects.toThrow(/data\.conf:14: differs/);
  await expect(load(model.slice(0, model.indexOf("[matchers]")))).rejects.toThrow(/data\.conf: differs/);
});

test("rules about identity that the deployment lacks are refused", async () => {
  const places = async (expectations) =>
    (await problemsOf(policyOf(legal, expectations))).map((line) => line.split(": ")[0]);
  expect(await places({ workloads: true, users: true, issuers: ["corp"] })).toEqual([]);
  expect(await places({ workloads: false, users: true })).toEqual(["data.csv:1", "skills.csv:1"]);
  expect(await places({ workloads: true, users: false })).toHaveLength(8);
  // Only the link under the deny: an allow for an unknown issuer opens nothing.
  expect(await places({ workloads: true, users: true, issuers: ["okta"] })).toEqual(["roles.csv:5"]);
});
