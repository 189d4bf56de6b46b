import { expect, test } from "vitest";
import { callerOf, chainOf, legal, policyOf, reading, sam } from "../support/policy.js";

const policy = await policyOf(legal);

test("each outcome names the rules behind it", () => {
  expect(policy.skill(sam, "review-nda")).toEqual({ outcome: "allow", needs: [], rules: ["skills.csv:1"] });
  expect(policy.skill(sam, "sign")).toEqual({ outcome: "deny", needs: [], rules: [] });
  expect(policy.data(sam, reading("contracts/1", "restricted"))).toEqual({
    outcome: "needs",
    needs: ["approval:counsel", "scope:confidential"],
    rules: ["data.csv:3", "data.csv:4"],
  });
  expect(policy.data(sam, reading("contracts/hr/1", "restricted"))).toEqual({
    outcome: "deny",
    needs: [],
    rules: ["data.csv:5"],
  });
});

test("proofs lift denies one by one, and a remembered answer is not given to a caller without them", () => {
  const target = reading("contracts/1", "restricted");
  const scoped = { ...sam, proofs: ["scope:confidential"] };
  expect(policy.data(scoped, target, ["approval:counsel"]).outcome).toBe("allow");
  expect(policy.data(scoped, target).needs).toEqual(["approval:counsel"]);
  expect(policy.data(sam, target, ["approval:counsel"]).needs).toEqual(["scope:confidential"]);
});

test("a role comes only from the policy, and an approval never from a token", () => {
  const claimed = ["role:hr", "approval:counsel", "scope:confidential", "-"];
  expect(policy.data({ ...sam, proofs: claimed }, reading("contracts/hr/1"), claimed).outcome).toBe("deny");
  expect(policy.data({ ...sam, proofs: claimed }, reading("contracts/1", "restricted")).needs).toEqual([
    "approval:counsel",
  ]);
  expect(policy.data({ ...sam, groups: [...sam.groups, "group:corp/hr"] }, reading("contracts/hr/1")).outcome).toBe(
    "allow",
  );
  for (const names of [{ user: "role:counsel" }, { groups: ["role:counsel"] }, { workload: "role:sales-services" }]) {
    expect(policy.skill({ ...sam, ...names }, "review-nda")).toMatchObject({
      outcome: "deny",
      cause: expect.any(String),
    });
  }
});

test("a workload's role is not its user's", async () => {
  const own = await policyOf({
    skills: "p, *, *, *, *, allow, -\np, *, *, *, sign, deny, role:hr",
    roles: "g, workload:sales, role:hr, *",
  });
  expect([own.skill(sam, "sign").outcome, own.holds(sam, "hr")]).toEqual(["deny", false]);
});

test.for([
  ...["", "contracts/", "contracts//1", "contracts/./1", "contracts/x/../hr/1", "/contracts/1"].map((id) =>
    reading(id),
  ),
  ...["contracts/%68r/1", "contracts/*", "contracts/a\\b", "contracts/a\n", undefined].map((id) =>
    reading(id as string),
  ),
  reading("contracts/1", "Public"),
  ...["", "*", "read "].map((action) => ({ ...reading("contracts/1"), action })),
])("a malformed target is denied with a cause: %j", (target) => {
  const counsel = callerOf({ groups: ["group:corp/legal"] });
  expect(policy.data(counsel, target)).toMatchObject({ outcome: "deny", cause: expect.any(String) });
});

test("no rules allow nothing", async () => {
  const empty = await policyOf({});
  expect([empty.skill(sam, "review").outcome, empty.data(sam, reading("a")).outcome]).toEqual(["deny", "deny"]);
});

test("a deny holds through any depth of roles, through a cycle, and up the longest chain", async () => {
  const names = [..."abcdefghijk"];
  const links = Array.from({ length: 40 }, (_, at) => `g, role:r${at}, role:r${(at + 1) % 40}, *`);
  const deep = await policyOf({
    data: "p, *, *, *, d/*, *, k, allow, -\np, *, *, role:r39, d/*, *, a, deny, -",
    roles: ["g, user:corp/sam, role:r0, acme", ...links].join("\n"),
    classifications: chainOf(names),
  });
  expect(deep.data(sam, reading("d/1", "k")).rules).toEqual(["data.csv:2"]);
  expect(deep.data({ ...sam, tenant: "globex" }, reading("d/1", "a")).outcome).toBe("allow");
});

test("a role is held in its tenant alone", () => {
  const counsel = callerOf({ groups: ["group:corp/legal"] });
  expect(
    [counsel, { ...counsel, tenant: "globex" }, { ...counsel, tenant: "*" }, sam].map((one) =>
      policy.holds(one, "counsel"),
    ),
  ).toEqual([true, false, false, false]);
});

test("a caller whose groups are unknown is denied where a deny depends on them", async () => {
  const own = await policyOf({
    skills: "p, *, *, *, *, allow, -\np, acme, *, role:barred, x, deny, -\np, *, *, *, y, deny, role:hr",
    roles: `g, group:corp/temps, role:temps, *
      g, role:temps, role:barred, acme
      g, group:other/temps, role:barred, globex
      g, group:okta/hr, role:hr, *`,
  });
  const issuers = ["corp", "other", "okta"];
  expect(issuers.map((issuer) => own.deniesByGroupOf(issuer))).toEqual([true, false, false]);
  expect(issuers.map((groupsUnknownAt) => own.skill(callerOf({ groupsUnknownAt }), "x").outcome)).toEqual([
    "deny",
    "allow",
    "allow",
  ]);
});
