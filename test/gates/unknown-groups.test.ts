/** Tokens with no groups claim, which Entra ID and Cognito give to a user in no group. */
import { expect, test } from "vitest";
import { runDoctor } from "../../src/doctor/doctor.js";
import { explain } from "../../src/review/explain.js";
import { bindings, stateOf } from "../support/caller.js";
import { callerOf, policyOf } from "../support/policy.js";
import { createWorld } from "../support/site.js";
import { agentOf, skill } from "../support/skills.js";

const world = await createWorld();
// The policy denies `staff-*` to interns, who are a group.
const agent = agentOf(
  skill("open", () => {}),
  skill("staff-only", () => {}),
);
const corp = { url: world.provider.url, audience: "legal", ca: world.pki.caFile };
const sites = [world.site(), world.site({ config: { issuers: { corp: { ...corp, omitsEmptyGroups: true } } } })];
const [cautious, trusting] = await Promise.all(sites.map((site) => site.serve(agent)));

test.each(bindings)("on %s such a token meets the denies on groups, and is otherwise served", async (binding) => {
  const sam = await cautious.as("sam", { groups: null, binding });
  expect(stateOf(await sam.send("open"))).toBe("COMPLETED");
  await expect(sam.send("staff-only")).rejects.toMatchObject({ reason: "PERMISSION_DENIED" });
  expect((await sites[0].audit()).at(-1)).toMatchObject({ outcome: "deny", groupsUnknownAt: "corp" });
});

test("with omitsEmptyGroups it has no groups, but a token that only points to its groups is still refused", async () => {
  expect(stateOf(await (await trusting.as("sam", { groups: null })).send("staff-only"))).toBe("COMPLETED");
  const overfull = await trusting.as("sam", { groups: null, claims: { _claim_names: { groups: "src1" } } });
  await expect(overfull.send("open")).rejects.toMatchObject({ reason: "UNAUTHENTICATED" });
});

test("doctor names the setting until it is set", async () => {
  const results = await Promise.all(sites.map(({ configFile }) => runDoctor(configFile)));
  expect(results.map((each) => each.some(({ fix }) => fix?.includes("omitsEmptyGroups")))).toEqual([true, false]);
});

test("the groups that it might be in gain it no allow, lift no deny and give it no role", async () => {
  const policy = await policyOf({
    skills: `p, *, *, *, open-*, allow, -
      p, *, *, role:temps, theirs, allow, -
      p, *, *, role:temps, open-mfa, deny, acr:mfa
      p, *, *, *, open-lifted, deny, role:temps
      p, globex, *, group:corp/temps, open-elsewhere, deny, -`,
    data: "p, *, *, *, d/*, *, public, allow, -\np, *, *, group:corp/temps, d/Secret, *, public, deny, -",
    roles: "g, group:corp/temps, role:temps, *",
  });
  const caller = callerOf({ groupsUnknownAt: "corp" });
  const skills = ["theirs", "open-mfa", "open-lifted", "open-elsewhere"];
  expect(skills.map((id) => policy.skill(caller, id).outcome)).toEqual(["deny", "needs", "deny", "allow"]);
  expect(policy.skill({ ...caller, proofs: ["acr:mfa"] }, "open-mfa").outcome).toBe("allow");
  const read = (resource: string) =>
    policy.data(caller, { resource, action: "read", classification: "public" }).outcome;
  expect(["d/Secret", "d/secret", "d/other"].map(read)).toEqual(["deny", "deny", "allow"]);
  expect(policy.holds(caller, "temps")).toBe(false);
  expect(explain(policy, { caller, skill: "open-mfa" }).rules.map(({ part }) => part)).toEqual(["allows", "denies"]);
});
