import { getOrAdd } from "../../core/get-or-add.js";
import type { RoleGraph } from "../../policy/roles.js";
import { any, isRole, issuerOf, type Rule } from "../../policy/rule.js";
import { isWorkload } from "../access/membership.js";

type Column = "workload" | "user";

/** The workloads, users or groups that a value in the workload or user column stands for. */
interface Members {
  readonly names: ReadonlySet<string>;
  readonly issuers: ReadonlySet<string | undefined>;
  /** Any user of these issuers may be in one of the groups. */
  readonly groupIssuers: ReadonlySet<string | undefined>;
}

/** Checks whether two rules can match the same caller. */
export class CallerOverlap {
  readonly #roles: RoleGraph;
  readonly #byName = new Map<string, Members>();
  readonly #byRule = new Map<Rule, Record<Column, Members>>();

  constructor(roles: RoleGraph) {
    this.#roles = roles;
  }

  canMatchSameCaller(one: Rule, other: Rule): boolean {
    const [first, second] = [this.#ofRule(one), this.#ofRule(other)];
    return overlap(first.workload, second.workload) && overlap(first.user, second.user);
  }

  /** Expands a name to its members. `*` has none. If `tenant` is `*`, the members in all tenants are returned. */
  membersOf(name: string, tenant: string, column: Column): Members {
    return getOrAdd(this.#byName, `${column}\n${name}\n${tenant}`, () => {
      const all = [name, ...[...this.#roles.linksInto([{ name, tenant }])].map(({ member }) => member)];
      const names = all.filter((one) => one !== any && !isRole(one) && isWorkload(one) === (column === "workload"));
      const groups = names.filter((one) => one.startsWith("group:"));
      return {
        names: new Set(names),
        issuers: new Set(names.map(issuerOf)),
        groupIssuers: new Set(groups.map(issuerOf)),
      };
    });
  }

  #ofRule(rule: Rule): Record<Column, Members> {
    const { workload, user, tenant } = rule;
    return getOrAdd(this.#byRule, rule, () => ({
      workload: this.membersOf(workload, tenant, "workload"),
      user: this.membersOf(user, tenant, "user"),
    }));
  }
}

/**
 * An empty set counts as overlapping. It stands for `*`, or for a role without members, which is reported separately.
 */
function overlap(one: Members, other: Members): boolean {
  return (
    one.names.size === 0 ||
    other.names.size === 0 ||
    intersect(one.groupIssuers, other.issuers) ||
    intersect(one.issuers, other.groupIssuers) ||
    intersect(one.names, other.names)
  );
}

function intersect<T>(one: ReadonlySet<T>, other: ReadonlySet<T>): boolean {
  if (one.size > other.size) return intersect(other, one);
  for (const value of one) if (other.has(value)) return true;
  return false;
}
