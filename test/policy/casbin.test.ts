import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import fc from "fast-check";
import { expect, test } from "vitest";
import { projectRoot } from "../support/command.js";
import { callerOf, policyOf, randomPolicy, textOf, world } from "../support/policy.js";

const casbin = createRequire(import.meta.url)("casbin");

/** Casbin as it comes, reading whole files with its own parser. */
async function stock(model: string, ...files: string[]) {
  const text = readFileSync(`${projectRoot}policies/${model}`, "utf8");
  const enforcer = await casbin.newEnforcer(
    casbin.newModelFromString(text),
    new casbin.StringAdapter(files.join("\n")),
  );
  await enforcer.addNamedDomainMatchingFunc("g", casbin.Util.keyMatchFunc);
  return enforcer;
}

const request = fc.record({
  tenant: fc.constantFrom("acme", "acme", "globex", "initech"),
  workload: fc.constantFrom(...world.workloads, "workload:other"),
  user: fc.constantFrom(...world.users, "user:corp/other"),
  groups: fc.subarray(world.groups),
  proofs: fc.subarray(world.proofs.slice(0, 2)),
  approvals: fc.subarray(world.proofs.slice(2)),
  skill: fc.constantFrom(...world.skills),
  resource: fc.constantFrom(...world.resources),
  action: fc.constantFrom(...world.actions, "sign"),
  classification: fc.constantFrom(...world.levels),
});

test("every decision is the one that stock Casbin makes on the whole files", { timeout: 180_000 }, async () => {
  const seen = { allow: 0, needs: 0, deny: 0 };
  const requests = fc.array(request, { minLength: 30, maxLength: 30 });
  const agrees = fc.asyncProperty(fc.oneof(randomPolicy(10), randomPolicy(70)), requests, async (rows, asked) => {
    const text = textOf(rows);
    const policy = await policyOf(text);
    const skills = await stock("skills.conf", text.skills, text.roles);
    const data = await stock("data.conf", text.data, text.roles, text.classifications);
    for (const { approvals, skill, resource, action, classification, ...identity } of asked) {
      const { tenant, workload, user, groups, proofs } = identity;
      const rolesOf = (names) =>
        world.roles.filter((role) => names.some((name) => skills.getRoleManager().syncedHasLink(name, role, tenant)));
      const roles = rolesOf([user, ...groups]);
      const names = [tenant, [workload, ...rolesOf([workload])], [user, ...groups, ...roles]];
      const held = [...proofs, ...approvals, ...roles];
      const caller = callerOf(identity);
      for (const [decision, enforcer, what] of [
        [policy.skill(caller, skill, approvals), skills, [skill]],
        [
          policy.data(caller, { resource, action, classification }, approvals),
          data,
          [resource, action, classification],
        ],
      ]) {
        const allows = (more) => enforcer.enforceSync(...names, ...what, [...held, ...more]);
        const outcome = allows([]) ? "allow" : allows(world.proofs) ? "needs" : "deny";
        const indispensable = (proof) => !allows(world.proofs.filter((other) => other !== proof));
        const needs = outcome === "needs" ? world.proofs.filter(indispensable).sort() : [];
        expect([decision.outcome, decision.needs]).toEqual([outcome, needs]);
        seen[outcome]++;
      }
    }
  });
  await fc.assert(agrees, { seed: 20270101, numRuns: 120 });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(200);
});
