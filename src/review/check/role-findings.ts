import { isApproval } from "../../core/decision.js";
import { groupBy } from "../../core/get-or-add.js";
import type { Policy } from "../../policy/policy.js";
import { pathTo } from "../../policy/roles.js";
import { allRules, any, isRole, placeOf, type RoleLink } from "../../policy/rule.js";
import { isWorkload } from "../access/membership.js";
import { roleOfApproval } from "../approvers.js";
import type { AllowIndex } from "./allow-index.js";
import { type Finding, finding } from "./finding.js";
import { Holders } from "./holders.js";

/** Roles that rules name and nobody holds. */
export function unheldRoles({ source, roles }: Policy): Finding[] {
  const holders = new Holders(roles);
  const held = (name: string, tenant: string, by: "workload" | "user"): boolean =>
    holders.of(name, tenant, by).names.size > 0;

  return allRules(source).flatMap((rule) => {
    const { tenant, effect, unless } = rule;
    const nobody = (role: string, by: "workload" | "user"): string =>
      `no ${by === "user" ? "user or group" : by} holds ${role}${tenant === any ? "" : ` in tenant ${tenant}`}`;
    const result =
      effect === "deny" ? "this deny stops nobody, and a typo here opens access" : "this rule allows nobody";
    const found = (["workload", "user"] as const)
      .filter((column) => isRole(rule[column]) && !held(rule[column], tenant, column))
      .map((column) => finding("unheld-role", rule, `${nobody(rule[column], column)}: ${result}`));
    if (isRole(unless) && !held(unless, tenant, "user")) {
      found.push(finding("unheld-role", rule, `${nobody(unless, "user")}: nobody is excepted`));
    }
    if (isApproval(unless) && !held(roleOfApproval(unless), tenant, "user")) {
      found.push(finding("no-approver", rule, `nobody can give ${unless}: ${nobody(roleOfApproval(unless), "user")}`));
    }
    return found;
  });
}

/** An approval asked for in every tenant, where some tenant that has an allow has no approver of its own. */
export function tenantsWithoutApprover({ source, roles }: Policy, allows: AllowIndex): Finding[] {
  const tenants = [...new Set(allRules(source).map(({ tenant }) => tenant))].filter((tenant) => tenant !== any);
  const asking = allRules(source).filter(({ tenant, unless }) => tenant === any && isApproval(unless));
  return [...groupBy(asking, ({ unless }) => unless)].flatMap(([proof, denies]) => {
    const lacking = tenants.filter((tenant) => roles.members(tenant, roleOfApproval(proof)).every(isWorkload));
    const links = roles.linksInto([{ name: roleOfApproval(proof), tenant: any }]);
    // With no approver anywhere, the role has been reported already.
    if ([...links].every(({ member }) => isRole(member) || isWorkload(member))) return [];
    return denies.flatMap((deny) => {
      const stuck = lacking.filter((tenant) => allows.meets({ ...deny, tenant }));
      return stuck.length > 0
        ? [finding("no-approver", deny, `nobody can give ${proof} in tenant ${stuck.join(", ")}`)]
        : [];
    });
  });
}

/** Links that lead to no role that a rule names: the other half of a typo. */
export function unusedRoles({ source, roles }: Policy): Finding[] {
  const used = roles.linksInto(
    allRules(source).flatMap(({ tenant, workload, user, unless }) =>
      [workload, user, isApproval(unless) ? roleOfApproval(unless) : unless]
        .filter(isRole)
        .map((name) => ({ name, tenant })),
    ),
  );
  const unused = source.links.filter((link) => !used.has(link));
  return [...groupBy(unused, ({ role, tenant }) => `${role}\n${tenant}`).values()].map((links) => {
    const link = links[0] as RoleLink;
    const where = link.tenant === any ? "" : ` in tenant ${link.tenant}`;
    return finding("unused-role", link, `no rule depends on ${link.role}${where}`);
  });
}

export function roleCycles({ source, roles }: Policy): Finding[] {
  const nested = source.links.filter(({ member }) => isRole(member));
  const suspects = withoutEnds(withoutEnds(nested, "member", "role"), "role", "member");
  const tenants = new Set([any, ...suspects.map(({ tenant }) => tenant)]);
  const reported = new Set<RoleLink>();
  return suspects.flatMap((link) => {
    for (const tenant of reported.has(link) ? [] : link.tenant === any ? tenants : [link.tenant]) {
      const reached = roles.reach(tenant, [link.role]);
      if (!reached.has(link.member)) continue;
      const cycle = [link, ...pathTo(reached, link.member)];
      for (const step of cycle) reported.add(step);
      const names = [link.member, ...cycle.map(({ role }) => role)].join(" → ");
      return [finding("role-cycle", link, `roles hold each other: ${names} (${cycle.map(placeOf).join(", ")})`)];
    }
    return [];
  });
}

/** Peels off the links that start at a role where none ends, until only those in or after a cycle are left. */
function withoutEnds(links: readonly RoleLink[], from: "member" | "role", to: "member" | "role"): RoleLink[] {
  const leaving = groupBy(links, (link) => link[from]);
  const arriving = new Map([...groupBy(links, (link) => link[to])].map(([name, { length }]) => [name, length]));
  const peeled = new Set([...leaving.keys()].filter((name) => !arriving.has(name)));
  for (const name of peeled) {
    for (const link of leaving.get(name) ?? []) {
      arriving.set(link[to], (arriving.get(link[to]) ?? 0) - 1);
      if (arriving.get(link[to]) === 0) peeled.add(link[to]);
    }
  }
  return links.filter((link) => !peeled.has(link[from]));
}
