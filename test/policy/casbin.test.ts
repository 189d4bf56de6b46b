import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decideRequest } from "../../src/review/request.js";
import { projectRoot } from "../support/command.js";
import { families, randomWhen, read, situationsOf } from "../support/conditions.js";
import { callerOf, policyOf, randomPolicy, randomRows, textOf, world } from "../support/policy.js";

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

test("with conditions too, every decision is stock Casbin's, given the conditions that hold", {
  timeout: 180_000,
}, async () => {
  const names = Object.keys(families);
  const row = fc.tuple(randomRows.data, randomWhen(names)).map((parts) =>
    parts
      .join("")
      .replace(/(user|group|role|workload):[\w/]+(?=, [^ ]+, [^ ]+, )/g, "*")
      .replace(/deny, role:\w/, "deny, -"),
  );
  const situation = fc.tuple(...names.map((name) => fc.constantFrom(...situationsOf([name]))));
  const asked = fc.array(fc.tuple(request, situation), { minLength: 30, maxLength: 30 });
  const seen = { allow: 0, needs: 0, deny: 0 };
  const agrees = fc.asyncProperty(
    fc.array(row, { minLength: 5, maxLength: 25, size: "max" }),
    asked,
    async (rows, requests) => {
      const text = textOf({ skills: [], roles: [], data: rows });
      const [policy, enforcer] = await Promise.all([
        policyOf(text),
        stock("data.conf", text.data, text.classifications),
      ]);
      for (const [{ tenant, workload, user, resource, action, classification }, parts] of requests) {
        const attributes = Object.assign({}, ...parts.map((part) => part.attributes));
        const given = Object.assign({ user }, ...parts, { attributes });
        const met = rows
          .map((each) => each.split(", ").slice(7))
          .filter(([effect, , when]) =>
            when
              ?.split(" and ")
              .every(
                (clause) =>
                  read(clause, given, { chain: world.levels, anySpelling: effect === "deny" }) ?? effect === "deny",
              ),
          )
          .map(([effect, , when]) => `${effect} ${when}`);
        const allows = (proofs) =>
          enforcer.enforceSync(tenant, [workload], [user], resource, action, classification, [...met, ...proofs]);
        const outcome = allows([]) ? "allow" : allows(world.proofs) ? "needs" : "deny";
        const caller = callerOf({ tenant, workload, user, claims: given.claims });
        const target = { resource, action, classification, attributes };
        expect(decideRequest(policy, { caller, target, time: given.time, holds: given.holds }).outcome).toBe(outcome);
        seen[outcome]++;
      }
    },
  );
  await fc.assert(agrees, { seed: 20270102, numRuns: 80 });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(20);
});
