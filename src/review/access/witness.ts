/** Builds the witness of a change: one concrete request that shows it. */
import { plainAttributes } from "../../core/attributes.js";
import type { Caller } from "../../core/caller.js";
import { timeText } from "../../policy/parse-when.js";
import { allRules, any, issuerOf } from "../../policy/rule.js";
import type { ReviewRequest } from "../request.js";
import type { PolicyPair } from "./clauses.js";
import { exampleIn } from "./conditions/split.js";
import type { FoundRegion } from "./regions.js";
import type { ColumnScope } from "./tenant-changes.js";

const isUser = (name: string): boolean => name.startsWith("user:");

export class Witnesses {
  /** The names that either policy mentions. A witness uses another name wherever any name will do. */
  readonly #known = new Set<string>();
  readonly #defaultIssuer: string;

  constructor(pair: PolicyPair) {
    for (const { source } of pair) {
      for (const { member } of source.links) this.#known.add(member);
      for (const { workload, user } of allRules(source)) this.#known.add(workload).add(user);
    }
    this.#defaultIssuer = issuerAmong([...this.#known]) ?? "issuer";
  }

  /**
   * Returns undefined if the region has no request. That happens only when its conditions need one user, as with
   * `owner = user and owner = user:corp/kim`, and the region is about others.
   */
  of(found: FoundRegion, tenant: string): ReviewRequest | undefined {
    const { scopes, change } = found.fact;
    const [object, action, classification, workload] = scopes as [ColumnScope, ColumnScope, ColumnScope, ColumnScope];
    for (const { user, groups } of this.#usersOf(found)) {
      const example = exampleIn(change.when ?? [], user);
      if (!example) continue;
      const [attributes, claims] = [plainAttributes(example.attributes), plainAttributes(example.claims)];
      const caller: Caller = {
        tenant,
        workload: workload.sample === any ? this.#unused("workload:other") : workload.sample,
        ...{ user, groups, proofs: [], actors: [] },
        ...(claims && { claims }),
      };
      const target = { resource: object.sample, action: action.sample, classification: classification.sample };
      return {
        caller,
        ...(found.region.gate === "skill"
          ? { skill: object.sample }
          : { target: attributes ? { ...target, attributes } : target }),
        ...(example.time !== undefined && { time: timeText(example.time) }),
        ...(example.holds?.length ? { holds: example.holds } : {}),
      };
    }
    return undefined;
  }

  /** Yields users of the region: first the usual example, and then others in case the conditions rule it out. */
  *#usersOf({ region, fact: { change } }: FoundRegion): Generator<{ user: string; groups: string[] }> {
    const needed = change.when?.flatMap(({ users }) => users) ?? [];
    yield* this.#usersWith(change.sample, needed);
    const lists = [region.users.names, ...region.alsoIn].map((names) =>
      names.flatMap((name) => region.members[name] ?? name),
    );
    const named = change.sample.find(isUser) ?? "";
    for (const other of lists.find((names) => names.includes(named)) ?? [])
      yield* this.#usersWith([other, ...change.sample.filter((name) => name !== named)], needed);
  }

  #usersWith(names: readonly string[], needed: readonly string[]): { user: string; groups: string[] }[] {
    const groups = names.filter((name) => name.startsWith("group:"));
    const named = names.find(isUser);
    if (named) return [{ user: named, groups }];
    // Conditions ignore letter case and rules do not, so a needed name in capitals is a user whom no rule names.
    const unnamed = needed.map((user) =>
      this.#known.has(user) ? user.replace(/\/.*/, (own) => own.toUpperCase()) : user,
    );
    const usual = this.#unused(`user:${issuerAmong(names) ?? this.#defaultIssuer}/other`);
    return [usual, ...unnamed.filter((user) => !this.#known.has(user))].map((user) => ({ user, groups }));
  }

  #unused(name: string): string {
    return this.#known.has(name) ? this.#unused(`${name}-2`) : name;
  }
}

function issuerAmong(names: readonly string[]): string | undefined {
  return issuerOf(names.find(issuerOf) ?? "");
}
