import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { warden } from "../support/command.js";
import { folder } from "../support/folder.js";
import { legal, policyFiles, policyOf, reading, sam } from "../support/policy.js";

const table = `callers:
  sam: { tenant: acme, workload: "workload:sales", user: "user:corp/sam", groups: [group:corp/sales] }
  approved: { tenant: acme, user: "user:corp/kim", groups: [group:corp/legal], proofs: [scope:confidential, approval:counsel] }
skills: [review-nda, sign]
targets:
  nda: { resource: contracts/1, action: read, classification: internal }
  merger: { resource: contracts/2, action: read, classification: restricted }
expect:
  sam:
    review-nda: allow
    nda: allow
    merger: { needs: [scope:confidential, approval:counsel] }
  approved: { review-nda: allow, sign: allow, nda: allow, merger: allow }
`;

/** Runs `warden policy` in a new folder that holds the legal policy and these files. */
async function run(line: string, files = {}, policy = legal) {
  const policies = Object.entries(policyFiles(policy)).map(([name, text]) => [`policies/${name}`, text]);
  const cwd = folder({ ...Object.fromEntries(policies), ...files });
  const result = await warden(["policy", ...line.split(" ")], { cwd });
  return { ...result, cwd, json: () => JSON.parse(result.stdout) };
}

const asSam = "--tenant acme --workload sales --user corp/sam --group corp/sales";

describe.concurrent("check", () => {
  test("exits 0 when clean, 1 on an error or a finding, and 2 without the files", async ({ expect }) => {
    const open = { ...legal, skills: `${legal.skills}p, acme, *, *, ping, allow, -\n` };
    const results = await Promise.all([
      run("check"),
      run("check policies --json", {}, open),
      run("check policies --ignore open-to-everyone", {}, open),
      run("check", { "policies/roles.csv": "g, user:corp/\x1b[2J, role:a, *" }),
      run("check nowhere"),
    ]);
    expect(results.map(({ code }) => code)).toEqual([0, 1, 0, 1, 2]);
    expect(results[1].json()).toMatchObject([{ file: "policies/skills.csv", line: 4, kind: "open-to-everyone" }]);
    expect(results[3].stdout).toContain(
      'policies/roles.csv:1: error: member "user:corp/\\u001b[2J" holds the invisible',
    );
  });
});

describe.concurrent("test", () => {
  const withTable = (text: string, line = "test") => run(line, { "policies/tests/legal.yaml": text });

  test("passes a true table, and names the rules that it leaves uncovered", async ({ expect }) => {
    const [free, held] = await Promise.all([
      withTable(`\uFEFF${table.replaceAll("\n", "\r\n")}`),
      withTable(table, "test --coverage 80 --json"),
    ]);
    expect([free.code, held.code]).toEqual([0, 1]);
    expect(free.stdout).toContain("8 cases, 0 failed. Rule coverage 75% (6 of 8).");
    expect(held.json().coverage.uncovered.map(({ place }) => place)).toEqual(["skills.csv:3", "data.csv:5"]);
  });

  test("fails on access that is not listed and on other proofs, also in JUnit", async ({ expect }) => {
    const wrong = table
      .replace("    nda: allow\n", "")
      .replace("needs: [scope:confidential, ", "needs: [")
      .replaceAll("sam:", "<sam>:");
    const { code, stdout, cwd } = await withTable(wrong, "test --junit out.xml --coverage 100");
    expect(code).toBe(1);
    expect(stdout).toContain("policies/tests/legal.yaml:9: <sam> × nda: allowed (data.csv:1); expected: denied");
    expect(stdout).toContain("legal.yaml:11: <sam> × merger: needs approval:counsel and scope:confidential");
    const xml = readFileSync(join(cwd, "out.xml"), "utf8");
    expect(xml).toContain('<testsuites name="policy" tests="9" failures="3">');
    expect(xml).toContain('name="&#60;sam&#62; × nda"><failure message="allowed (data.csv:1); expected: denied"/>');
  });

  test("refuses a table whose typos would let it pass", async ({ expect }) => {
    const typos = table
      .replace("classification: internal", "classification: intern")
      .replace("sign: allow", "sing: deny");
    const [misnamed, malformed, none] = await Promise.all([
      withTable(`${typos}  kim: {}\n`),
      withTable(table.replace("review-nda: allow\n", "review-nda: Allow\n").replace("[group:corp/sales]", "[sales]")),
      run("test"),
    ]);
    expect([misnamed.code, malformed.code, none.code]).toEqual([2, 2, 2]);
    expect(misnamed.stderr).toMatch(
      /:6: .*classification is unknown\n.*:13: "sing" is not among.*\n.*:14: "kim" is not among/,
    );
    expect(malformed.stderr).toMatch(/:2: .*must be group:<issuer>\/<name>\n.*:10: .*must be allow, deny, needs/);
    expect(none.stderr).toContain("holds no .yaml files");
  });

  test("refuses a pattern, which would be tried as one name", async ({ expect }) => {
    const { code, stderr } = await withTable(table.replace("skills: [", "skills: [purge-*, "));
    expect([code, stderr]).toEqual([2, expect.stringContaining(":4: skills.0: must be one exact value")]);
  });
});

describe.concurrent("explain", () => {
  test("shows each gate's rules and role paths, and the nearest misses", async ({ expect }) => {
    const target = "--resource contracts/2 --action read --classification restricted --proof approval:counsel";
    expect(await run(`explain ${asSam} --skill sign ${target}`)).toMatchObject({
      code: 1,
      stdout: `Gate 2, invoke sign: denied (no rule allows it)
  skills.csv:1 is near: p, acme, role:sales-services, role:sales, review-*, allow, -
    but sign does not match review-*
  skills.csv:2 is near: p, acme, *, role:counsel, *, allow, -
    but the user does not hold role:counsel

Gate 3, read on contracts/2 (restricted): needs scope:confidential (data.csv:3)
  data.csv:1 allows: p, acme, role:sales-services, role:sales, contracts/*, read, restricted, allow, -
    workload:sales → role:sales-services (roles.csv:1)
    group:corp/sales → role:sales (roles.csv:2)
  data.csv:3 denies: p, acme, *, *, contracts/*, read, confidential, deny, scope:confidential
  data.csv:4 is lifted: p, acme, *, *, contracts/*, read, restricted, deny, approval:counsel
`,
    });
  });

  test("exits 0 on an allow", async ({ expect }) => {
    const result = await run(`explain ${asSam} --skill review-nda --json`);
    expect([result.code, result.json().outcome]).toEqual([0, "allow"]);
  });
});

describe.concurrent("who-can", () => {
  test("lists callers with their proofs, the denies that limit them, and the approvers", async ({ expect }) => {
    const [data, skill] = await Promise.all([
      run("who-can --resource contracts/2 --action read --classification restricted --json"),
      run("who-can --skill sign"),
    ]);
    expect(data.json()).toMatchObject({
      grants: ["role:counsel", "role:sales"].map((role) => ({
        users: { names: [role] },
        needs: ["approval:counsel", "scope:confidential"],
      })),
      approvers: [{ proof: "approval:counsel", names: ["group:corp/legal"] }],
    });
    expect(skill.stdout).toBe(`role:counsel (group:corp/legal), through any workload, in tenant acme
  invoke sign: allowed

Whoever also has a name in one of these denies is held to it:
  skills.csv:3  p, *, *, role:contractors, sign, deny, -
`);
  });

  test("says through which workloads a user can reach what", async ({ expect }) => {
    const { stdout } = await run("who-can --tenant acme --group corp/sales --proof scope:confidential");
    expect(stdout).toContain(`group:corp/sales, through role:sales-services (workload:sales), in tenant acme
  invoke review-*: allowed
  read on contracts/* except contracts/hr/* (public, internal, confidential): allowed
  read on contracts/* except contracts/hr/* (restricted): needs approval:counsel
`);
  });
});

describe.concurrent("recorded decisions", async () => {
  const policy = await policyOf(legal);
  const invoke = (id: string, target) => {
    const checks = [
      { gate: "skill", ...policy.skill(sam, "review-nda") },
      { gate: "data", target, ...policy.data(sam, target) },
    ];
    return {
      id,
      time: "2027-01-01",
      kind: "invoke",
      outcome: checks[1].outcome,
      ...sam,
      skill: "review-nda",
      checks,
      policyHash: policy.hash,
    };
  };
  const reserved = {
    gate: "data",
    target: reading("tasks/sign"),
    outcome: "deny",
    needs: [],
    rules: [],
    cause: "the server's own",
  };
  const lines = [
    invoke("d1", reading("contracts/1", "confidential")),
    invoke("d2", reading("contracts/2", "confidential")),
    { ...invoke("d3", reading("contracts/3")), checks: [reserved] },
    { id: "d4", time: "2027-01-01", kind: "identity", outcome: "deny", reason: "The token has expired" },
    {
      id: "d5",
      time: "2027-01-01",
      kind: "approval",
      outcome: "allow",
      ...sam,
      groups: ["group:corp/legal"],
      role: "counsel",
    },
  ].map((record) => JSON.stringify(record));
  const files = { "audit.jsonl": `\uFEFF${lines.join("\r\n")}\r\n\r\n` };
  const proposed = {
    ...legal,
    data: `${legal.data.replace("confidential, deny", "restricted, deny")}p, acme, *, role:sales, tasks/*, read, public, allow, -`,
    roles: legal.roles.replace("corp/legal", "corp/lawyers"),
  };

  test("replay says what would change and which rules nothing used", async ({ expect }) => {
    const [same, changed] = await Promise.all([
      run("replay --records audit.jsonl", files),
      run("replay --records audit.jsonl --json", files, proposed),
    ]);
    expect([same.code, changed.code]).toEqual([0, 1]);
    expect(same.stdout).toContain("Of 4 answers in 5 records, 0 would change. 5 rules matched none.");
    expect(same.stdout).toContain("unused: data.csv:5");
    expect(changed.json()).toMatchObject({
      changes: [
        {
          kind: "eased",
          count: 2,
          decisionIds: ["d1", "d2"],
          recorded: { outcome: "needs" },
          proposed: { outcome: "allow" },
        },
      ],
      voidApprovals: [{ decisionId: "d5", role: "role:counsel" }],
    });
  });

  test("explain finds one by its id, and says if the policy has changed since", async ({ expect }) => {
    const explain = (id) => run(`explain --records audit.jsonl --decision ${id}`, files, proposed);
    const [old, refused, absent] = await Promise.all(["d2", "d4", "d9"].map(explain));
    expect(old.stdout).toContain("It was made under another policy");
    expect(old.stdout).toContain(
      "contracts/2 (confidential): allowed (data.csv:1)\n  at the time: needs scope:confidential",
    );
    expect(refused.stdout).toContain("The token has expired\nGate 1 refused the call.");
    expect(absent).toMatchObject({ code: 2, stderr: "No audit record has the decision id d9.\n" });
  });

  test("no records at all is not taken for no change", async ({ expect }) => {
    const result = await run("replay --records audit.jsonl", { "audit.jsonl": "\n" });
    expect(result).toMatchObject({ code: 2, stderr: "audit.jsonl: holds no audit records\n" });
  });

  test("a line that is no record is named", async ({ expect }) => {
    const { code, stderr } = await run("replay --records audit.jsonl", { "audit.jsonl": `${lines[0]}\n{"id":"x"}` });
    expect([code, stderr]).toEqual([2, expect.stringContaining("audit.jsonl:2: is not an audit record (time:")]);
  });
});

test.concurrent.for([
  ["explain --skill sign", "needs --tenant"],
  ["explain --tenant acme", "Give --skill"],
  ["explain --tenant acme --resource a", "all of --resource, --action and --classification"],
  ["explain --tenant acme --skill a --user role:counsel", "must be user:<issuer>/<name>"],
  ["explain --tenant acme --skill a --proof role:hr", "must be scope:<name>"],
  ["who-can --classification secret", "not one of public, internal"],
  ["who-can --resource contracts/", "empty"],
  ["test --coverage 101", "a number from 0 to 100"],
  ["replay", "--records"],
  ["replay --records nothing.jsonl", "nothing.jsonl: cannot be read"],
])("%s is bad usage", async ([line, cause], { expect }) => {
  expect(await run(line)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
});

describe.concurrent("past --max-steps", () => {
  test.for(["who-can", "report"])("%s says that it is undecided, and exits 1", async (command, { expect }) => {
    const reason = "undecided after 10 steps; raise --max-steps";
    const [words, json] = await Promise.all([
      run(`${command} --max-steps 10`),
      run(`${command} --max-steps 10 --json`),
    ]);
    expect(words).toMatchObject({ code: 1, stdout: `There is no answer: ${reason}.\n` });
    expect([json.code, json.json()]).toEqual([1, { verdict: "undecided", reason }]);
  });
});
