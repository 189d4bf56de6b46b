/**
 * Avoids rechecking the common rules (those whose tenant is `*`) for each tenant that has rows of its own. Most such
 * rows only allow more users. If the common rules say nothing else about those added users, everyone else has the
 * baseline changes, and only the added users need to be checked.
 */
import { getOrAdd, groupBy } from "../../core/get-or-add.js";
import { any, isRole, type RoleLink } from "../../policy/rule.js";
import type { StepBudget } from "./budget.js";
import { type Clause, type PolicyPair, sides } from "./clauses.js";
import { type Membership, membershipOf } from "./membership.js";
import { matchingItems, type PatternPartition, partitionByPattern } from "./partitions.js";

/** The users and groups that a tenant's own rows allow, with the clauses that are needed to check them. */
export interface AddedUsers {
  readonly names: ReadonlySet<string>;
  /** The names that a deny or its exception mentions. An added user's token may contain these too. */
  readonly namedByDenies: ReadonlySet<string>;
  readonly clauses: readonly Clause[];
}

/** An index of the clauses whose tenant is `*`. */
export class CommonRules {
  readonly #pair: PolicyPair;
  readonly #budget: StepBudget;
  readonly #users: Membership;
  readonly #byObject: Map<string | undefined, PatternPartition<Clause>>;
  readonly #byRole = new Map<string, Clause[]>();
  readonly #links: readonly Map<string, RoleLink[]>[];

  /** `clauses` are the clauses of all tenants. */
  constructor(pair: PolicyPair, clauses: readonly Clause[], budget: StepBudget) {
    const common = clauses.filter(({ rule }) => rule.tenant === any);
    const objects = clauses.map(({ rule }) => rule.object);
    const partitions = partitionByPattern(common, ({ rule }) => rule.object, objects);
    this.#pair = pair;
    this.#budget = budget;
    this.#users = membershipOf(pair, any, "user");
    this.#byObject = new Map(partitions.map((partition) => [partition.names[0], partition]));
    this.#links = pair.map(({ source }) => groupBy(source.links, ({ tenant }) => tenant));
    for (const clause of common) {
      const { workload, user, unless } = clause.rule;
      for (const role of [workload, user, unless].filter(isRole)) getOrAdd(this.#byRole, role, () => []).push(clause);
    }
  }

  /** The links of one tenant, or of `*`, on each side. */
  linksOf(tenant: string): readonly (readonly RoleLink[])[] {
    return this.#links.map((links) => links.get(tenant) ?? []);
  }

  /** Returns the roles to which the tenant adds members, and the common clauses that name one of those roles. */
  rolesLinkedIn(tenant: string): { linkedRoles: Set<string>; linkedClauses: Set<Clause> } {
    const given = this.linksOf(tenant).flatMap((links) => links.map(({ role }) => role));
    const linkedRoles = new Set(this.#pair.flatMap(({ roles }) => [...roles.reach(tenant, given).keys()]));
    return { linkedRoles, linkedClauses: new Set([...linkedRoles].flatMap((role) => this.#byRole.get(role) ?? [])) };
  }

  /** Returns the users that the tenant adds, or undefined if its clauses or links may affect anyone else. */
  addedUsersIn(tenant: string, own: readonly Clause[]): AddedUsers | undefined {
    const { linkedRoles, linkedClauses } = this.rolesLinkedIn(tenant);
    const tenantClauses = [...own, ...linkedClauses];
    const affectsOthers = ({ rule }: Clause): boolean =>
      rule.effect === "deny" || rule.user === any || (rule.tenant === any && linkedRoles.has(rule.workload));
    if (tenantClauses.some(affectsOthers)) return undefined;

    const users = membershipOf(this.#pair, tenant, "user");
    const names = new Set<string>();
    for (const alike of groupBy(tenantClauses, ({ rule, side }) => `${side} ${rule.tenant} ${rule.user}`).values()) {
      const { rule, side } = alike[0] as Clause;
      const everywhere = new Set(rule.tenant === any ? this.#users.members(side, rule.user) : []);
      for (const name of users.members(side, rule.user)) if (!everywhere.has(name)) names.add(name);
    }

    const overlapping = this.#overlapping(tenantClauses);
    const namedByDenies = this.#membersOf(
      overlapping.flatMap(({ rule }) => (rule.effect === "deny" ? [rule.user, rule.unless] : [])),
    );
    const allowed = overlapping.flatMap(({ rule }) => (rule.effect === "allow" ? [rule.user] : []));
    const known = this.#membersOf(allowed);
    if (allowed.includes(any) || [...names].some((name) => known.has(name) || namedByDenies.has(name)))
      return undefined;

    const isRelevant = (clause: Clause): boolean =>
      clause.rule.effect === "deny" ||
      linkedClauses.has(clause) ||
      this.#users.members(clause.side, clause.rule.user).some((name) => namedByDenies.has(name));
    return { names, namedByDenies, clauses: overlapping.filter(isRelevant).concat(own) };
  }

  /** Returns the common clauses whose object pattern contains, or is contained in, that of one of `clauses`. */
  #overlapping(clauses: readonly Clause[]): Clause[] {
    const partitions = new Set(clauses.map(({ rule }) => this.#byObject.get(rule.object) as PatternPartition<Clause>));
    const found = new Set([...partitions].flatMap(matchingItems));
    for (const { own, children } of partitions) {
      for (const clause of own) found.add(clause);
      for (const child of children) partitions.add(child);
    }
    this.#budget.spend(partitions.size + found.size);
    return [...found];
  }

  /** The users and groups that these values of the `user` and `unless` columns stand for in every tenant. */
  #membersOf(values: readonly string[]): Set<string> {
    const members = [...new Set(values)].flatMap((value) => sides.flatMap((side) => this.#users.members(side, value)));
    this.#budget.spend(members.length);
    return new Set(members);
  }
}
