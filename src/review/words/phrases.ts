import type { Attributes } from "../../core/attributes.js";
import type { Caller } from "../../core/caller.js";
import type { Decision } from "../../core/decision.js";
import { printableLine } from "../../core/printable.js";
import { any } from "../../policy/rule.js";
import type { AccessRange, ChangeScope, Region } from "../access/change.js";
import type { Approvers } from "../approvers.js";
import type { ReviewRequest, ReviewSubject } from "../request.js";

const membersShown = 5;

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Groups the digits of a long number, and words the tests that the `when` column has no form for. */
function readableTest(test: string): string {
  return test
    .replace(
      /^([^'"]+ [!<>=]+ -?)(\d{4,})(?=(\.\d+)?$)/,
      (_, start, digits) => start + BigInt(digits).toLocaleString("en"),
    )
    .replace(/^not holds /, "does not hold ")
    .replace(/^(\S+) is not /, "$1 is missing or not ");
}

/** The phrases that all reports share. Every value from a policy or an audit record is escaped with `code`. */
export class Phrases {
  readonly code: (text: string) => string;

  constructor(code: (text: string) => string = printableLine) {
    this.code = code;
  }

  list(names: readonly string[], separator = ", "): string {
    return names.map((name) => this.code(name)).join(separator);
  }

  /** `all` is the text to show for `*`, such as "any user". */
  scope({ names, except }: ChangeScope, all: string, members: Region["members"] = {}): string {
    const say = (name: string): string => (name === any ? all : this.#withMembers(name, members));
    return names.map(say).join(", ") + (except.length > 0 ? ` except ${except.map(say).join(", ")}` : "");
  }

  users({ users, alsoIn, members }: Region): string {
    const also = alsoIn.map((names) => names.map((name) => this.#withMembers(name, members)).join(" or "));
    return this.scope(users, "any user", members) + (also.length > 0 ? `, when also ${also.join(" and also ")}` : "");
  }

  workloads({ workloads, members }: Region): string {
    return this.scope(workloads, "any workload", members);
  }

  tenants(tenants: ChangeScope): string {
    return (tenants.names.includes(any) ? "" : "tenant ") + this.scope(tenants, "every tenant");
  }

  where(region: Region): string {
    return `through ${this.workloads(region)}, in ${this.tenants(region.tenants)}`;
  }

  what(region: Region): string {
    const { actions } = region;
    return `${actions ? `${this.scope(actions, "any action")} on` : "invoke"} ${this.subject(region)}`;
  }

  /** The skills or the data of a region, with its conditions. */
  subject(region: Region): string {
    const { gate, objects, classifications = [] } = region;
    const what =
      gate === "skill"
        ? this.scope(objects, "any skill")
        : `${this.scope(objects, "any resource")} (${this.list(classifications)})`;
    return region.when ? `${what}, when ${this.when(region)}` : what;
  }

  when({ when = [] }: Region): string {
    const ranges = when.map((range) => {
      const text = range.map((tests) => this.list(tests.map(readableTest), " and ")).join(", or ");
      return range.length > 1 && when.length > 1 ? `(${text})` : text;
    });
    return ranges.join(" and ");
  }

  values(values: Attributes): string {
    return this.list(
      Object.entries(values).map(([name, value]) =>
        value === null ? `no ${name}` : `${name} = ${JSON.stringify(value)}`,
      ),
      " and ",
    );
  }

  access({ outcome, needs }: AccessRange): string {
    if (outcome === "needs") return needs.length > 0 ? `needs ${this.list(needs, " and ")}` : "needs a proof";
    return outcome === "allow" ? "allowed" : "denied";
  }

  grounds({ rules, cause }: Decision): string {
    if (cause) return this.code(cause);
    return rules.length > 0 ? this.list(rules) : "no rule allows it";
  }

  decision(decision: Decision): string {
    return `${this.access(decision)} (${this.grounds(decision)})`;
  }

  caller({ tenant, workload, user, groups = [], claims }: Partial<Caller>): string {
    return [
      user ? this.code(user) : "no user",
      groups.length > 0 && `of ${this.list(groups, " and ")}`,
      workload && `through ${this.code(workload)}`,
      tenant && `in ${this.code(tenant)}`,
      claims && `(claims: ${this.values(claims)})`,
    ]
      .filter(Boolean)
      .join(" ");
  }

  asked(asked: ReviewSubject & Pick<ReviewRequest, "time" | "holds">): string {
    const at = asked.time ? `, at ${this.code(asked.time)}` : "";
    if ("skill" in asked) return `invoke ${this.code(asked.skill)}${at}`;
    const { action, resource, classification, attributes } = asked.target;
    const held =
      typeof asked.holds === "object" ? asked.holds.map((item) => `${item.resource} (${item.classification})`) : [];
    return [
      `${this.code(action)} on ${this.code(resource)} (${this.code(classification)})`,
      attributes ? ` with ${this.values(attributes)}` : "",
      held.length > 0
        ? `, holding ${this.list(held.slice(0, membersShown), " and ")}${held.length > membersShown ? " and more" : ""}`
        : "",
      at,
    ].join("");
  }

  approvers({ proof, tenants, names }: Approvers): string {
    return `${this.code(proof)} in ${this.tenants(tenants)}: ${names.length > 0 ? this.list(names) : "nobody"}`;
  }

  #withMembers(name: string, members: Region["members"]): string {
    const all = Object.hasOwn(members, name) ? members[name] : undefined;
    if (!all) return this.code(name);
    const more = all.length > membersShown ? ` and ${all.length - membersShown} more` : "";
    return `${this.code(name)} (${this.list(all.slice(0, membersShown))}${more})`;
  }
}
