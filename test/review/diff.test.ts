import { execFileSync } from "node:child_process";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { withProgress } from "../../src/cli/policy/progress.js";
import { diffPolicies } from "../../src/review/diff.js";
import { diffAsMarkdown, diffAsText } from "../../src/review/words/diff-words.js";
import { warden } from "../support/command.js";
import { folder } from "../support/folder.js";
import { legal, policyFiles, policyOf } from "../support/policy.js";

const diff = async (change, base = legal, options = {}) =>
  diffPolicies(await policyOf(base), await policyOf({ ...base, ...change }), options);
const addedDeny = { data: `${legal.data}p, acme, *, *, contracts/big/*, *, public, deny, acr:mfa\n` };

test("a rewrite that gives the same access is no change", async () => {
  const renamed = Object.fromEntries(
    Object.entries(legal).map(([name, text]) => [name, text.replaceAll("role:sales,", "role:sellers,")]),
  );
  renamed.data +=
    "p, acme, *, group:corp/legal, contracts/a, read, public, allow, -\np, *, *, *, x/*, *, public, deny, approval:hr";
  expect(await diff(renamed)).toMatchObject({ verdict: "unchanged", changes: [], approvers: [] });
});

test("an allow for users whom a role already lets in is no change", async () => {
  const skills = `${legal.skills}p, acme, *, group:corp/legal, ping, allow, -\n`;
  expect((await diff({ skills })).verdict).toBe("unchanged");
});

test("a gain that only someone in two groups sees is found, with a witness", async () => {
  const base = { ...legal, skills: `${legal.skills}p, *, *, role:contractors, purge, deny, -\n` };
  expect(diffAsText(await diff({ skills: legal.skills }, base))).toBe(`This change widens access.

Who gains access
  role:counsel (group:corp/legal), when also role:contractors (group:corp/temps), through any workload, in tenant acme
    invoke purge: denied → allowed
      for example user:corp/other of group:corp/legal and group:corp/temps through workload:other in acme: invoke purge
      before: skills.csv:4; after: skills.csv:2`);
});

test("groups of different issuers, which no token has together, are not combined", async () => {
  const allow = "p, acme, *, group:corp/a, x, allow, -\np, acme, *, group:okta/b, y, deny, -\n";
  const base = { skills: `${allow}p, acme, *, group:okta/b, x, deny, -`, data: "", roles: "#" };
  expect((await diff({ skills: allow }, base)).verdict).toBe("unchanged");
});

test("a new approver widens access, and so does a new approval that shows them a skill's input", async () => {
  const asking = { ...legal, skills: `${legal.skills}p, acme, *, *, sign, deny, approval:board\n` };
  const base = { ...asking, roles: `${legal.roles}g, user:corp/ann, role:board, acme\n` };
  expect(await diff(base)).toMatchObject({
    verdict: "widened",
    shown: [{ objects: { names: ["tasks/sign"] } }],
    approvers: [{ kind: "gained", names: ["user:corp/ann"] }],
  });
  expect(await diff({ roles: `${base.roles}g, group:corp/hr, role:board, *` }, base)).toMatchObject({
    verdict: "widened",
    changes: [],
    approvers: [{ kind: "gained", proof: "approval:board", names: ["group:corp/hr"], tenants: { names: ["acme"] } }],
  });
});

test("the last deny on an issuer's groups takes the need for a groups claim with it", async () => {
  const { groupsClaims } = await diff({ skills: legal.skills.replace(/.*contractors.*/, "") });
  expect(groupsClaims).toEqual([{ issuer: "corp", required: false }]);
});

test("role exceptions with too many ways through them are undecided, not unchanged", async () => {
  const range = Array.from({ length: 24 }, (_, at) => at);
  const base = {
    skills: ["p, *, *, *, x, allow, -", ...range.map((n) => `p, *, *, *, x, deny, role:r${n}`)].join("\n"),
    data: "",
    roles: range.flatMap((n) => [`g, group:c/a${n}, role:r${n}, *`, `g, group:c/b${n}, role:r${n}, *`]).join("\n"),
  };
  base.skills += range.map((n) => `\np, *, *, group:c/b${n}, x, deny, scope:s${n}`).join("");
  const { verdict, reason } = await diff({ skills: `${base.skills}\np, *, *, *, x, deny, acr:mfa` }, base, {
    maxSteps: 1e6,
  });
  expect([verdict, reason]).toEqual(["undecided", "undecided after 1,000,000 steps; raise --max-steps"]);
});

const rows = (length: number, row: (n: number) => string) => Array.from({ length }, (_, n) => row(n)).join("\n");

test("the rules that tenants share are gone through once", async () => {
  const base = {
    skills: "",
    data: rows(200, (n) => `p, *, *, role:r${n}, docs/${n}/*, read, public, allow, -`),
    roles: rows(200, (n) => `g, group:c/g${n}, role:r${n}, *\ng, user:c/u${n}, role:r${n}, t${n}`),
  };
  const data = `${base.data}\np, *, *, *, docs/*, *, public, deny, acr:mfa`;
  const { verdict, changes } = await diff({ data }, base, { maxSteps: 1e6 });
  expect([verdict, changes.length]).toEqual(["narrowed", 400]);
  expect(changes.filter(({ objects }) => objects.names[0] === "docs/7/*")).toMatchObject([
    { users: { names: ["role:r7"] }, tenants: { names: ["*"], except: [] } },
    { users: { names: ["user:c/u7"] }, tenants: { names: ["t7"] } },
  ]);
});

describe.each([
  ["a deny on everything", "p, *, *, *, *, *, public, deny, acr:mfa"],
  ["a wide allow", "p, *, *, role:r1, docs/*, *, restricted, allow, -"],
])("%s costs little more", (_change, added) => {
  test.each([
    ["the same deny", () => "*, docs/*, read, public, deny, scope:s"],
    ["a deny on a group of its own", (n) => `group:c/temps${n}, docs/*, *, public, deny, -`],
    ["a deny on a folder of its own", (n) => `*, docs/${n % 100}/t${n}/*, read, public, deny, -`],
  ])("where each tenant has %s", async (_name, deny) => {
    const shared = rows(100, (n) => `p, *, *, role:r${n}, docs/${n}/*, read, public, allow, -`);
    const base = {
      skills: "",
      data: `${shared}\n${rows(200, (n) => `p, t${n}, *, ${deny(n)}`)}`,
      roles: rows(100, (n) => `g, group:c/g${n}, role:r${n}, *`),
    };
    const { verdict } = await diff({ data: `${base.data}\n${added}` }, base, { maxSteps: 1e6 });
    expect(verdict).toBe(added.includes("allow") ? "widened" : "narrowed");
  });
});

test("a workload that is an exception is not repeated at every resource", async () => {
  const data = rows(400, (n) => `p, acme, workload:w${n}, *, docs/${n % 2 ? "" : `${n}/`}*, read, public, allow, -`);
  const wider = { data: `${data}\np, acme, *, group:c/new, docs/*, read, public, allow, -` };
  const { changes } = await diff(wider, { skills: "", data, roles: "#" });
  expect(changes.flatMap(({ workloads }) => workloads.except)).toHaveLength(400);
  expect(changes.filter(({ workloads }) => /^workload:w[23]$/.test(workloads.names[0]))).toMatchObject([
    { workloads: { names: ["workload:w2"] }, objects: { names: ["docs/*"], except: ["docs/2/*"] } },
  ]);
});

test("in Markdown, a name is code and nothing else", async () => {
  const markdown = diffAsMarkdown(
    await diff({ skills: `${legal.skills}p, acme, *, user:corp/@all\`<b>[x], ping, allow, -` }),
  );
  expect(markdown).toContain(
    "### Who gains access\n\n- `` user:corp/@all`<b>[x] ``, through any workload, in tenant `acme`\n  - invoke `ping`",
  );
});

test("progress is shown on a terminal alone, and wiped", async () => {
  const shown = async (isTTY) => {
    const written: string[] = [];
    const work = (onProgress) => new Promise((done) => setTimeout(() => done(onProgress(0.5)), 250));
    await withProgress("Comparing", work, { isTTY, write: (more) => written.push(more) } as any);
    return written.join("");
  };
  expect(await Promise.all([shown(true), shown(false)])).toEqual(["\r\x1b[KComparing… 50%\r\x1b[K", ""]);
});

describe.concurrent("warden policy diff", () => {
  const before = folder(policyFiles(legal));
  const narrowed = folder(policyFiles({ ...legal, ...addedDeny }));

  test.for<[string, string[], number, string]>([
    ["no change", [before, before], 0, "No change in access."],
    ["a change", [before, narrowed], 1, "Who needs more proofs"],
    ["narrowing, with the flag", [before, narrowed, "--fail-on-widening"], 0, "only narrows"],
    [
      "widening, with the flag",
      [narrowed, before, "--fail-on-widening", "--markdown"],
      1,
      "**This change widens access.**",
    ],
    [
      "undecided, with the flag",
      [before, narrowed, "--fail-on-widening", "--max-steps", "10", "--json"],
      1,
      '"undecided"',
    ],
    ["a broken policy", [before, folder(policyFiles({ data: "p|a" }))], 2, "data.csv:1: values are separated by bars"],
  ])("%s", async ([, args, code, text], { expect }) => {
    const result = await warden(["policy", "diff", ...args]);
    expect([result.code, result.stdout + result.stderr]).toEqual([code, expect.stringContaining(text)]);
  });

  test("reads git revisions", async ({ expect }) => {
    const root = folder(
      Object.fromEntries(Object.entries(policyFiles(legal)).map(([name, text]) => [`app/policies/${name}`, text])),
    );
    const git = (...args) =>
      execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@acme.test", ...args], { cwd: root });
    git("init", "-q");
    git("add", ".");
    git("commit", "-qm", "one");
    appendFileSync(join(root, "app/policies/roles.csv"), "g, user:corp/kim, role:sales, acme\n");
    git("commit", "-qam", "two");
    const run = (...args) => warden(["policy", "diff", ...args], { cwd: join(root, "app") });
    const [gain, same, unknown] = await Promise.all([
      run("HEAD~1", "HEAD:app/policies"),
      run("HEAD", "policies"),
      run("nope", "HEAD"),
    ]);
    expect([gain.code, same.code, unknown.code]).toEqual([1, 0, 2]);
    expect(gain.stdout).toContain("Who gains access\n  user:corp/kim");
    expect(unknown.stderr).toContain('"nope" is not a folder, and git has no policy at nope:./policies');
  });
});
