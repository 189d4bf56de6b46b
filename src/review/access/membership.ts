import { getOrAdd } from "../../core/get-or-add.js";
import { isRole } from "../../policy/rule.js";
import type { PolicyPair, Side } from "./clauses.js";

export function isWorkload(name: string): boolean {
  return name.startsWith("workload:");
}

export function membershipOf(pair: PolicyPair, tenant: string, column: "workload" | "user"): Membership {
  const fits = (member: string): boolean => isWorkload(member) === (column === "workload");
  return new Membership((side, name) => pair[side].roles.members(tenant, name).filter(fits).sort());
}

/** Expands the names of one column (workload or user) to their members, in one tenant, under either policy. */
export class Membership {
  readonly #find: (side: Side, name: string) => string[];
  readonly #members = [new Map<string, string[]>(), new Map<string, string[]>()] as const;
  readonly #unchangedRoles = new Map<string, boolean>();

  constructor(find: (side: Side, name: string) => string[]) {
    this.#find = find;
  }

  members(side: Side, name: string): readonly string[] {
    return getOrAdd(this.#members[side], name, () => this.#find(side, name));
  }

  restrictTo(test: (member: string) => boolean): Membership {
    return new Membership((side, name) => this.members(side, name).filter(test));
  }

  /**
   * Shortens `names` by replacing members with their role. One of `roles` is used only if it has the same members under
   * both policies, and all of them are in `names`.
   */
  abbreviate(names: readonly string[], roles: Iterable<string>): string[] {
    const all = new Set(names);
    const left = new Set(names);
    const whole = [...roles]
      .filter(
        (role) => isRole(role) && this.#hasSameMembers(role) && this.members(1, role).every((name) => all.has(name)),
      )
      .sort((one, other) => this.members(1, other).length - this.members(1, one).length);
    const used = whole.filter((role) => this.members(1, role).filter((name) => left.delete(name)).length > 0);
    return [...used.sort(), ...[...left].sort()];
  }

  #hasSameMembers(role: string): boolean {
    return getOrAdd(
      this.#unchangedRoles,
      role,
      () => this.members(0, role).join("\n") === this.members(1, role).join("\n"),
    );
  }
}
