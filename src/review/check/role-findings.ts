import { approvalOf } from "../../core/decision.js";
import { groupBy } from "../../core/get-or-add.js";
import type { Policy } from "../../policy/policy.js";
import { pathTo } from "../../policy/roles.js";
import { allRules, any, isRole, placeOf, type RoleLink } from "../../policy/rule.js";
import { isWorkload } from "../access/membership.js";
import { isRoleApproval, roleOfApproval } from "../approvers.js";
import type { AllowIndex } from "./allow-index.js";
import { CallerOverlap } from "./caller-overlap.js";
import { type Finding, finding } from "./finding.js";

/** Finds the roles that a rule names but nobody holds. */
export function unheldRoles({ source, roles }: Policy): Finding[] {
  const callers = new CallerOverlap(roles);
  const held = (name: string, tenant: string, by: "workload" | "user"): boolean =>
    callers.membersOf(name, tenant, by).names.size > 0;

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
    if (isRoleApproval(unless) && !held(roleOfApproval(unless), tenant, "user")) {
      found.push(finding("no-approver", rule, `nobody can give ${unless}: ${nobody(roleOfApproval(unless), "user")}`));
    }
    const approvers = isRoleApproval(unless)
      ? [...callers.membersOf(roleOfApproval(unless), tenant, "user").names]
      : [];
    if (
      approvers.length > 0 &&
      approvers.length < approvalOf(unless).quorum &&
      approvers.every((name) => name.startsWith("user:"))
    )
      found.push(
        finding("no-approver", rule, `nobody can give ${unless}: only ${approvers.join(" and ")} can approve`),
      );
    return found;
  });
}

/** Finds the approvals that are required in every tenant, where a tenant with a matching allow has no approver. */
export function tenantsWithoutApprover({ source, roles }: Policy, allows: AllowIndex): Finding[] {
  const tenants = [...new Set(allRules(source).map(({ tenant }) => tenant))].filter((tenant) => tenant !== any);
  const asking = allRules(source).filter(({ tenant, unless }) => tenant === any && isRoleApproval(unless));
  return [...groupBy(asking, ({ unless }) => unless)].flatMap(([proof, denies]) => {
    const lacking = tenants.filter((tenant) => roles.members(tenant, roleOfApproval(proof)).every(isWorkload));
    const links = roles.linksInto([{ name: roleOfApproval(proof), tenant: any }]);
    // If no tenant has an approver, `unheldRoles` has already reported the role.
    if ([...links].every(({ member }) => isRole(member) || isWorkload(member))) return [];
    return denies.flatMap((deny) => {
      const stuck = lacking.filter((tenant) => allows.overlaps({ ...deny, tenant }));
      return stuck.length > 0
        ? [finding("no-approver", deny, `nobody can give ${proof} in tenant ${stuck.join(", ")}`)]
        : [];
    });
  });
}

/** Finds the links that do not lead to any role named by a rule. A misspelled role often shows up here. */
export function unusedRoles({ source, roles }: Policy): Finding[] {
  const used = roles.linksInto(
    allRules(source).flatMap(({ tenant, workload, user, unless }) =>
      [workload, user, isRoleApproval(unless) ? roleOfApproval(unless) : unless]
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
  const suspects = trimAcyclicLinks(trimAcyclicLinks(nested, "member", "role"), "role", "member");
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

/** Repeatedly removes the links that start at a role with no incoming link. Only links in or after a cycle remain. */
function trimAcyclicLinks(links: readonly RoleLink[], from: "member" | "role", to: "member" | "role"): RoleLink[] {
  const leaving = groupBy(links, (link) => link[from]);
  const arriving = new Map([...groupBy(links, (link) => link[to])].map(([name, { length }]) => [name, length]));
  const trimmed = new Set([...leaving.keys()].filter((name) => !arriving.has(name)));
  for (const name of trimmed) {
    for (const link of leaving.get(name) ?? []) {
      arriving.set(link[to], (arriving.get(link[to]) ?? 0) - 1);
      if (arriving.get(link[to]) === 0) trimmed.add(link[to]);
    }
  }
  return links.filter((link) => !trimmed.has(link[from]));
}
