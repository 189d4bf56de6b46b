import type { Caller } from "../../core/caller.js";
import type { Decision } from "../../core/decision.js";
import { printableLine } from "../../core/printable.js";
import { any } from "../../policy/rule.js";
import type { AccessRange, ChangeScope, Region } from "../access/change.js";
import type { Approvers } from "../approvers.js";
import type { ReviewSubject } from "../request.js";

const membersShown = 5;

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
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

  what({ objects, actions, classifications = [] }: Region): string {
    if (!actions) return `invoke ${this.scope(objects, "any skill")}`;
    return `${this.scope(actions, "any action")} on ${this.scope(objects, "any resource")} (${this.list(classifications)})`;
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

  caller({ tenant, workload, user, groups = [] }: Partial<Caller>): string {
    return [
      user ? this.code(user) : "no user",
      groups.length > 0 && `of ${this.list(groups, " and ")}`,
      workload && `through ${this.code(workload)}`,
      tenant && `in ${this.code(tenant)}`,
    ]
      .filter(Boolean)
      .join(" ");
  }

  asked(asked: ReviewSubject): string {
    if ("skill" in asked) return `invoke ${this.code(asked.skill)}`;
    const { action, resource, classification } = asked.target;
    return `${this.code(action)} on ${this.code(resource)} (${this.code(classification)})`;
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
