import { getOrAdd } from "../core/get-or-add.js";
import { any, covers, isRole, type RoleLink, type Rule } from "./rule.js";

/** The links of roles.csv, followed to any depth. Cycles are harmless. */
export class RoleGraph {
  readonly #members = new Set<string>();
  readonly #byRole = new Map<string, RoleLink[]>();
  readonly #byMemberAndTenant = new Map<string, RoleLink[]>();

  constructor(links: readonly RoleLink[] = []) {
    for (const link of links) this.add(link);
  }

  add(link: RoleLink): void {
    this.#members.add(link.member);
    getOrAdd(this.#byRole, link.role, () => []).push(link);
    getOrAdd(this.#byMemberAndTenant, `${link.member}\n${link.tenant}`, () => []).push(link);
  }

  /**
   * Returns the names and every role that they hold in the tenant. Each role maps to the last link of a shortest path
   * to it.
   */
  reach(tenant: string, names: readonly string[]): Map<string, RoleLink | undefined> {
    const reached = new Map<string, RoleLink | undefined>();
    for (const name of names) reached.set(name, undefined);
    for (const name of reached.keys()) {
      if (!this.#members.has(name)) continue;
      for (const where of [tenant, any]) {
        for (const link of this.#byMemberAndTenant.get(`${name}\n${where}`) ?? []) {
          if (!reached.has(link.role)) reached.set(link.role, link);
        }
      }
    }
    return reached;
  }

  /**
   * Returns the workloads, users and groups that hold a role in the tenant. A name that is not a role yields itself.
   */
  members(tenant: string, name: string): string[] {
    const found = new Set([name]);
    for (const role of found) {
      for (const link of this.#byRole.get(role) ?? []) if (covers(link.tenant, tenant)) found.add(link.member);
    }
    return [...found].filter((member) => !isRole(member));
  }

  /**
   * Returns every link that leads, directly or indirectly, to one of these names in a tenant that its `tenant` matches.
   */
  linksInto(names: Iterable<{ readonly name: string; readonly tenant: string }>): Set<RoleLink> {
    const links = new Set<RoleLink>();
    const open = new Map([...names].map((start) => [`${start.name}\n${start.tenant}`, start]));
    for (const { name, tenant } of open.values()) {
      for (const link of this.#byRole.get(name) ?? []) {
        if (tenant !== any && !covers(link.tenant, tenant)) continue;
        links.add(link);
        const next = { name: link.member, tenant: tenant === any ? link.tenant : tenant };
        if (isRole(next.name)) open.set(`${next.name}\n${next.tenant}`, next);
      }
    }
    return links;
  }

  /**
   * Returns each name that a deny's user column covers, with the row responsible: the deny itself, or a link to its
   * role.
   */
  deniedNames(rules: readonly Rule[]): { row: Rule | RoleLink; name: string }[] {
    const denies = rules.filter(({ effect }) => effect === "deny");
    const links = this.linksInto(denies.map(({ user, tenant }) => ({ name: user, tenant })));
    return [...denies.map((row) => ({ row, name: row.user })), ...[...links].map((row) => ({ row, name: row.member }))];
  }
}

/** Returns the links that `reach` followed to arrive at `name`, in order. */
export function pathTo(reached: ReadonlyMap<string, RoleLink | undefined>, name: string): RoleLink[] {
  const path: RoleLink[] = [];
  for (let link = reached.get(name); link; link = reached.get(link.member)) path.push(link);
  return path.reverse();
}
