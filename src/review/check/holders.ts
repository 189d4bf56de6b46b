import { getOrAdd } from "../../core/get-or-add.js";
import type { RoleGraph } from "../../policy/roles.js";
import { any, isRole, issuerOf, type Rule } from "../../policy/rule.js";
import { isWorkload } from "../access/membership.js";

type Column = "workload" | "user";

/** Whom a value of the workload or user column stands for. */
interface Named {
  readonly names: ReadonlySet<string>;
  readonly issuers: ReadonlySet<string | undefined>;
  /** Any user of these issuers may be in one of the groups. */
  readonly groupIssuers: ReadonlySet<string | undefined>;
}

/** Tells whether one caller can be meant by two rules. */
export class Holders {
  readonly #roles: RoleGraph;
  readonly #byName = new Map<string, Named>();
  readonly #byRule = new Map<Rule, Record<Column, Named>>();

  constructor(roles: RoleGraph) {
    this.#roles = roles;
  }

  meet(one: Rule, other: Rule): boolean {
    const [first, second] = [this.#ofRule(one), this.#ofRule(other)];
    return overlap(first.workload, second.workload) && overlap(first.user, second.user);
  }

  /** Has no names for `*`. A tenant of `*` gives those who hold the role in any tenant. */
  of(name: string, tenant: string, column: Column): Named {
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

  #ofRule(rule: Rule): Record<Column, Named> {
    const { workload, user, tenant } = rule;
    return getOrAdd(this.#byRule, rule, () => ({
      workload: this.of(workload, tenant, "workload"),
      user: this.of(user, tenant, "user"),
    }));
  }
}

/** No names: `*`, or a role that nobody holds, which is a finding of its own. */
function overlap(one: Named, other: Named): boolean {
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
