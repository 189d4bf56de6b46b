import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { findingsOf } from "../../src/review/check/check.js";
import { diffPolicies } from "../../src/review/diff.js";
import { replay } from "../../src/review/replay.js";
import { runTables } from "../../src/review/tables/run-tables.js";
import { whoCan } from "../../src/review/who-can.js";
import { diffAsText } from "../../src/review/words/diff-words.js";
import { accessAsText } from "../../src/review/words/reach-words.js";
import { warden } from "../support/command.js";
import { folder } from "../support/folder.js";
import { callerOf, legal, policyFiles, policyOf } from "../support/policy.js";
import { createWorld } from "../support/site.js";
import { agentOf, doc, skill } from "../support/skills.js";

const shop = {
  skills: "p, acme, *, role:staff, *, allow, -\n",
  data: `p, acme, *, role:staff, orders/*, place, internal, allow, -
p, acme, *, *, orders/*, place, public, deny, approval:finance*2, amount > 10000
p, acme, *, *, orders/*, approve, public, deny, -, department != claim:department
`,
  roles: "g, group:corp/staff, role:staff, *\ng, group:corp/finance, role:finance, *\n",
};
const diffOf = async (before, after) => diffPolicies(await policyOf(before), await policyOf({ ...before, ...after }));
const edited = (from: string | RegExp, to: string) => ({ data: shop.data.replace(from, to) });
const world = await createWorld();

test("a moved threshold is told as a range, with a real witness", async () => {
  const diff = await diffOf(shop, edited("10000", "25000"));
  expect(diff.verdict).toBe("widened");
  expect(diffAsText(diff)).toContain(
    "place on orders/* (public, internal), when amount > 10,000 and amount <= 25,000: needs approval:finance*2 → allowed",
  );
  expect(diff.changes).toMatchObject([
    { witness: { target: { attributes: { amount: 10_001 } }, after: { outcome: "allow" } } },
  ]);
});

test("a smaller quorum or a dropped limit on approvers widens, and the reverse narrows", async () => {
  for (const change of [edited("*2", ""), edited(/.*approve.*/, "")]) {
    expect((await diffOf(shop, change)).verdict).toBe("widened");
    expect((await diffOf({ ...shop, ...change }, shop)).verdict).toBe("narrowed");
  }
});

const mailRoom = {
  ...shop,
  skills: `${shop.skills}p, acme, *, *, purge, deny, confirmation\n`,
  data: `p, acme, *, role:staff, mail/*, *, public, allow, -
p, acme, *, role:staff, gifts/*, send, public, allow, -
p, acme, *, *, mail/*, send, public, deny, approval:finance, size > 10
p, acme, *, *, mail/*, send, public, deny, confirmation, holds mail/*
p, acme, *, *, gifts/*, send, public, deny, confirmation
`,
};

test.each([
  [
    "p, acme, workload:chat, role:staff, mail/*, confirm, public, allow, -",
    /workload:chat.*confirm on mail.*denied → allowed/,
  ],
  [
    "p, acme, workload:chat, role:staff, mail/*, approve, public, allow, -",
    /workload:chat.*approve on mail.*denied → allowed/,
  ],
  ["p, acme, *, *, gifts/*, confirm, public, deny, acr:mfa", /workload:console.*confirm on gifts.*acr:mfa → allowed/],
  [
    "p, acme, *, *, tasks/purge, confirm, public, deny, -",
    /workload:console.*confirm on tasks.purge.*denied → allowed/,
  ],
])("%s matters, though no other access changes", async (row, words) => {
  const withRow = { ...mailRoom, data: `${mailRoom.data}${row}\n` };
  const [narrow, wide] = row.includes("allow") ? [mailRoom, withRow] : [withRow, mailRoom];
  const diff = await diffOf(narrow, wide);
  expect([diff.verdict, diff.changes]).toEqual(["widened", []]);
  expect(diffAsText(diff)).toMatch(words);
  expect((await diffOf(wide, narrow)).verdict).toBe("narrowed");
  expect(findingsOf(await policyOf(withRow))).toEqual(findingsOf(await policyOf(mailRoom)));
});

test("a new approval widens access if its approvers could not read the data", async () => {
  const base = { ...legal, data: legal.data.replace(/.*contracts\/hr.*\n/, "") };
  const asking = (role: string) =>
    diffOf(base, { data: `${base.data}p, acme, *, *, contracts/hr/*, *, public, deny, approval:${role}` });
  const diff = await asking("contractors");
  expect(diff.verdict).toBe("widened");
  expect(diffAsText(diff)).toMatch(/could not read\n {2}role:contractors .*: requests for contracts\/hr\/\*/);
  const readable = { ...shop, data: `${shop.data}p, acme, *, role:finance, orders/*, read, internal, allow, -\n` };
  expect((await diffOf(readable, { data: readable.data.replace("10000", "500") })).verdict).toBe("narrowed");
});

test("one change in three tenants is one entry, whatever the order of their rows", async () => {
  const rows = (row: (tenant: string, name: string) => string) =>
    Object.entries({ t1: "abc", t2: "cab", t3: "bca" })
      .flatMap(([tenant, order]) => [...order].map((name) => row(tenant, name)))
      .join("\n");
  const base = {
    data: rows((tenant, name) => `p, ${tenant}, workload:${name}, role:staff, docs/*, read, public, allow, -`),
    roles: rows((tenant, name) => `g, group:corp/${name}, role:staff, ${tenant}`),
  };
  const { changes } = await diffOf(base, { data: `${base.data}\np, *, *, *, docs/*, *, public, deny, acr:mfa` });
  expect(changes.map(({ tenants }) => tenants.names)).toEqual([["t1", "t2", "t3"]]);
});

test.each([
  [
    "p, acme, *, group:corp/Staff, orders/*, *, public, deny, -",
    'near-miss: a deny depends on "group:corp/Staff", but roles.csv:1 has "group:corp/staff"',
  ],
  [
    "p, acme, *, *, orders/*, Place, public, deny, -",
    'near-miss: a deny depends on "Place", but data.csv:1 has "place"',
  ],
  ["p, acme, *, *, orders/*, *, public, deny, -, amuont > 5", 'unknown-attribute: no skill declares "amuont"'],
  [
    "p, acme, *, *, orders/*, *, public, deny, -, department > 5",
    'attribute-type: "department" is declared as a string',
  ],
  ["p, acme, *, *, orders/*, *, public, deny, -, amount > 5 and amount <= 5", "never-applies: no values meet"],
  [
    "p, acme, *, *, orders/*, *, public, deny, -, holds wbe/*",
    'never-applies: no allow lets a task meet "holds wbe/*"',
  ],
  ["p, acme, *, role:staff, orders/*, place, public, allow, -, amount < 5", "shadowed: adds nothing to data.csv:1"],
])("check finds the fault in %s", async (row, expected) => {
  const agent = { skills: [{ id: "order", attributes: { amount: "number", department: "string" } }] } as any;
  expect(findingsOf(await policyOf(shop), { agent })).toEqual([]);
  const found = findingsOf(await policyOf({ ...shop, data: shop.data + row }), { agent });
  expect(found.map(({ line, kind, message }) => `${line} ${kind}: ${message}`)).toContainEqual(
    expect.stringContaining(`4 ${expected}`),
  );
});

test("a table tests conditions, and who may approve", async () => {
  const table = `at: 2030-01-01
callers:
  sam: { tenant: acme, user: "user:corp/sam", groups: [group:corp/staff] }
  later: { tenant: acme, user: "user:corp/sam", groups: [group:corp/staff], at: 2031-01-01 }
  fay: { tenant: acme, user: "user:corp/fay", groups: [group:corp/finance], claims: { department: Sales } }
  hal: { tenant: acme, user: "user:corp/hal", groups: [group:corp/finance], claims: { department: Legal } }
targets:
  small: &order { resource: orders/1, action: place, classification: internal, attributes: { amount: 5, department: sales } }
  large: { <<: *order, attributes: { amount: 20000, department: sales } }
  misled: { <<: *order, holds: [web/page] }
approvals: { approve-large: large, approve-small: small }
expect:
  sam: { small: allow, large: { needs: ["approval:finance*2"] }, misled: { needs: [confirmation] } }
  fay: { approve-large: allow }
`;
  const more =
    "p, *, *, *, *, *, public, deny, -, now >= 2031-01-01\np, *, *, *, *, *, public, deny, confirmation, holds web/*";
  const { cases, coverage } = runTables(
    await policyOf({ ...shop, data: shop.data + more }),
    folder({ "tests/shop.yaml": table }),
  );
  expect([cases.length, cases.filter(({ passed }) => !passed)]).toEqual([20, []]);
  expect(coverage.uncovered.map(({ place }) => place)).toEqual(["skills.csv:1"]);
});

test("who-can tells what an approver may decide, and narrows by attributes", async () => {
  const policy = await policyOf(shop);
  const fay = callerOf({ user: "user:corp/fay", groups: ["group:corp/finance"], claims: { department: "Sales" } });
  expect(accessAsText(whoCan(policy, { caller: fay }))).toMatch(
    /May approve.*\n.*orders\/\*.*amount > 10,000.*department = sales: allowed/,
  );
  expect(whoCan(policy, { gate: "data", attributes: { amount: 20_000 } }).grants).toMatchObject([
    { needs: ["approval:finance*2"] },
  ]);
});

test("explain says which condition decided", async () => {
  const cwd = folder(policyFiles(shop));
  const line =
    "policy explain . --tenant acme --group corp/staff --resource orders/1 --action place --classification public --attribute";
  const [small, text] = await Promise.all(
    ["amount=5", "amount='5'"].map((value) => warden([...line.split(" "), value], { cwd })),
  );
  expect([small.code, small.stdout]).toEqual([0, expect.stringContaining("amount > 10000 is false")]);
  expect([text.code, text.stdout]).toEqual([1, expect.stringContaining("amount > 10000 counts as true")]);
});

test("diff and report review the issuers and the registry beside the policy", async () => {
  const config = (audience: string) =>
    `policies: policies\nregistry: registry.yaml\nissuers: { corp: { url: "https://a.test", audience: ${audience} } }`;
  const registry = (level: string) =>
    `agents: { legal: { url: "https://l.test", team: Legal, classification: ${level} } }`;
  const policies = Object.entries(policyFiles(shop)).map(([name, text]) => [`policies/${name}`, text]);
  const cwd = folder({
    ...Object.fromEntries(policies),
    "warden.yaml": config("shop"),
    "registry.yaml": registry("internal"),
  });
  for (const args of ["init -q", "add .", "commit -qm one"])
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@acme.test", ...args.split(" ")], { cwd });
  writeFileSync(join(cwd, "warden.yaml"), config("[shop, other]"));
  writeFileSync(join(cwd, "registry.yaml"), registry("restricted"));
  const [wider, narrower, report] = await Promise.all(
    ["diff HEAD policies --fail-on-widening", "diff warden.yaml HEAD:warden.yaml --fail-on-widening", "report"].map(
      (line) => warden(["policy", ...line.split(" ")], { cwd }),
    ),
  );
  expect([wider.code, narrower.code, narrower.stderr]).toEqual([1, 0, ""]);
  expect(wider.stdout).toContain("agents.legal.classification: internal → restricted (may widen access)");
  expect(wider.stdout).toContain("issuers.corp.audience: shop → other, shop (may widen access)");
  expect(report.stdout.replaceAll("<wbr>", "")).toMatch(
    /issuers\.corp\.audience.*other.*agents\.legal\.classification.*restricted/s,
  );
  expect(report.stdout.replaceAll("<wbr>", "")).toContain("when <code>amount &#62; 10,000</code>");
});

test("diff --config counts the live work that a change reaches, and replay sees attributes and holdings", async () => {
  const data = `${shop.data}p, acme, *, *, docs/*, read, public, allow, -\n`;
  const site = world.site({ ...shop, data });
  const place = async (attributes, task) => {
    await task.authorize(doc("list"));
    await task.authorize({ resource: "orders/1", action: "place", classification: "internal", attributes });
  };
  const server = await site.serve(agentOf(skill("place", place, { input: z.object({ amount: z.number() }) })));
  const sam = await server.as("sam", { groups: ["staff"] });
  const [tiny, , freed, rejected] = await Promise.all(
    [1, 500, 20_000, 90_000].map((amount) => sam.send("place", { amount })),
  );
  const deny = "p, acme, *, *, orders/*, place, public, deny, -,";
  const proposed = {
    ...shop,
    data: `${data.replace("10000", "25000")}${deny} amount > 50000\n${deny} amount < 5 and holds docs/*\n`,
  };

  const args = [join(site.path, "policies"), folder(policyFiles(proposed)), "--config", site.configFile, "--json"];
  const { stdout, stderr } = await warden(["policy", "diff", ...args]);
  expect(stderr).toBe("");
  expect(JSON.parse(stdout).liveWork).toMatchObject({
    tasks: 4,
    parked: { freed: { taskIds: [freed.id] }, rejected: { taskIds: [rejected.id] }, changed: { count: 0 } },
    requests: { opened: { count: 0 }, closed: { count: 2 } },
    results: { opened: { count: 0 }, closed: { taskIds: [tiny.id] } },
  });
  const undone = await warden(["policy", "diff", args[1], args[0], ...args.slice(2)]);
  expect(JSON.parse(undone.stdout).liveWork.results).toMatchObject({
    opened: { taskIds: [tiny.id] },
    closed: { count: 0 },
  });

  const records = await site.audit();
  const { changes } = await replay(await policyOf(proposed), records);
  expect(changes.map(({ kind, request }: any) => `${kind} ${request.target.attributes.amount}`).sort()).toEqual([
    "eased 20000",
    "lost 1",
    "lost 90000",
  ]);
  const byClaim = await policyOf({ ...shop, data: `${data}${deny} region != claim:region` });
  expect(await replay(byClaim, records)).toMatchObject({ uncertain: 4, changes: [] });
});
