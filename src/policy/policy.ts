import { type Attributes, maxAttributes } from "../core/attributes.js";
import type { Caller } from "../core/caller.js";
import { type Decision, deniedBecause, isApproval, isTokenProof, suffices, type Target } from "../core/decision.js";
import { clock } from "../core/time/clock.js";
import { forEachInSlices } from "../core/time/time-slices.js";
import { applies, type Circumstances, type Held, type HeldTest, heldTest, namesUnkeptClaim } from "./condition.js";
import { digestOf, type PolicyDigest } from "./digest.js";
import { openEnforcer } from "./enforcer.js";
import { Gate } from "./gate.js";
import { RoleGraph } from "./roles.js";
import {
  any,
  type GateName,
  isRole,
  namesWorkloadAndAction,
  type PolicySource,
  type Rule,
  rolePrefix,
} from "./rule.js";
import type { RuleQuery } from "./rule-index.js";
import { spellingError } from "./spellings.js";
import { composed, hasValidNames, type Subject, subjectOf } from "./subject.js";
import { actionError, resourceError } from "./values.js";

/** Proofs that are held in addition to those in the caller's token. */
export type HeldProofs = readonly string[] | "every approval";

const noProofs: readonly string[] = [];

/** Counts every approval as held. Use it for a decision that should ignore the denies that require an approval. */
export const everyApproval: HeldProofs = "every approval";

/** A rule query, with the attributes that conditions test. */
type Query = RuleQuery & { readonly attributes?: Attributes };

/**
 * One immutable version of the four policy files, at one time. Its caches belong to it, so a reload discards them. When
 * a date in a condition passes, `at` gives another object, so the rest of the server sees an ordinary policy change.
 */
export class Policy {
  /** A hash of the files' meaning. Row order, spacing, comments and duplicate rows do not affect it. */
  readonly hash: string;
  readonly source: PolicySource;
  readonly roles: RoleGraph;
  /** Lowest first. */
  readonly classifications: readonly string[];
  readonly gates: Readonly<Record<GateName, Gate>>;
  /** The groups that a deny depends on, directly or through roles, by their issuer. */
  readonly groupsUnderDeny: ReadonlyMap<string, readonly string[]>;
  /** The claims that conditions name. Only these are kept with a caller. */
  readonly claimNames: readonly string[];
  /** One test for each distinct `holds` condition. */
  readonly heldTests: readonly HeldTest[];
  /** The value of `now` in conditions. */
  readonly time: number;
  /** Every `now` condition has the same answer from `#from` until just before `#until`. */
  readonly #from: number;
  readonly #until: number;
  readonly #digest: PolicyDigest;
  /** Caches each caller's subject, or the denial if the caller cannot be evaluated. */
  readonly #subjects = new WeakMap<Caller, Subject | Decision>();
  readonly #bans = new WeakMap<Caller, Decision>();

  /**
   * Builds a policy. It indexes the rows in short time slices, so that the server can handle calls meanwhile.
   * `cacheSize` is the number of decisions that each gate caches.
   */
  static async of(source: PolicySource, cacheSize = 10_000, digest = digestOf(source)): Promise<Policy> {
    const open = async (name: GateName): Promise<Gate> => {
      const gate = new Gate(name, await openEnforcer(name, source.classifications), cacheSize);
      await forEachInSlices(source.rules[name], (rule) => digest.repeated[name].has(rule.line) || gate.add(rule));
      return gate;
    };
    const roles = new RoleGraph();
    await forEachInSlices(source.links, (link) => roles.add(link));
    return new Policy(source, { skill: await open("skill"), data: await open("data") }, roles, digest, clock.now());
  }

  private constructor(
    source: PolicySource,
    gates: Record<GateName, Gate>,
    roles: RoleGraph,
    digest: PolicyDigest,
    time: number,
  ) {
    this.hash = digest.hash;
    this.source = source;
    this.roles = roles;
    this.classifications = source.classifications;
    this.gates = gates;
    this.groupsUnderDeny = digest.groupsUnderDeny;
    this.claimNames = digest.claimNames;
    this.heldTests = digest.holds.map(([condition, effect]) => heldTest(condition, effect, source.classifications));
    this.time = time;
    this.#from = digest.dates.findLast((date) => date <= time) ?? Number.NEGATIVE_INFINITY;
    this.#until = digest.dates.find((date) => date > time) ?? Number.POSITIVE_INFINITY;
    this.#digest = digest;
  }

  /** Whether any decision depends on the time. */
  get hasDates(): boolean {
    return this.#digest.dates.length > 0;
  }

  /** Returns the policy as it decides at `time`. That is this object, unless a date in a condition lies in between. */
  at(time: number): Policy {
    if (time >= this.#from && time < this.#until) return this;
    return new Policy(this.source, this.gates, this.roles, this.#digest, time);
  }

  /** Gate 2: decides whether the caller may invoke a skill. `extra` lists additional proofs, such as approvals. */
  skill(caller: Caller, skillId: string, extra: readonly string[] = noProofs): Decision {
    if (!skillId) return deniedBecause("the skill id is empty");
    return this.#decide("skill", caller, skillQuery(skillId), extra);
  }

  /** Gate 3: decides whether the caller may perform an action on a resource, in a task that holds `held`. */
  data(caller: Caller, target: Target, extra: readonly string[] = noProofs, held?: Held): Decision {
    const query = this.dataQuery(target);
    return typeof query === "string" ? deniedBecause(query) : this.#decide("data", caller, query, extra, held);
  }

  /** Like `skill`, but no allow is needed: only a deny can stop the caller. */
  skillDenies(caller: Caller, skillId: string, extra: HeldProofs = noProofs): Decision {
    return this.#decide("skill", caller, skillQuery(skillId), extra, undefined, "decideByDenies");
  }

  /** Like `data`, but no allow is needed: only a deny can stop the caller. */
  dataDenies(caller: Caller, target: Target, extra: HeldProofs = noProofs, held?: Held): Decision {
    const query = this.dataQuery(target);
    if (typeof query === "string") return deniedBecause(query);
    return this.#decide("data", caller, query, extra, held, "decideByDenies");
  }

  /**
   * Returns the denial if the caller is banned. A ban is a deny of the skill `*` that the caller cannot lift, and it
   * applies to every route.
   */
  ban(caller: Caller): Decision | undefined {
    let decision = this.#bans.get(caller);
    if (!decision) {
      decision = this.skillDenies(caller, any);
      this.#bans.set(caller, decision);
    }
    return decision.outcome === "deny" ? decision : undefined;
  }

  /** Returns the matching denies that require a `scope:` or an `acr:`, whether or not the caller holds that proof. */
  tokenDenies(caller: Caller, asked: string | Target, held?: Held): Rule[] {
    return this.applying(caller, asked, held).filter(({ unless }) => isTokenProof(unless));
  }

  /** Returns the rules that match a skill or a target and whose conditions are met, including lifted denies. */
  applying(caller: Caller, asked: string | Target, held?: Held): Rule[] {
    const subject = this.#subjectOf(caller);
    const query: Query | string = typeof asked === "string" ? skillQuery(asked) : this.dataQuery(asked);
    if ("outcome" in subject || typeof query === "string") return [];
    const given = this.circumstances(caller, query.attributes, held);
    const gate = typeof asked === "string" ? this.gates.skill : this.gates.data;
    return gate.matching(subject, query).filter((rule) => applies(rule, given));
  }

  circumstances(caller: Caller, attributes: Attributes | undefined, held: Held | undefined): Circumstances {
    return { caller, attributes, held, time: this.time, classifications: this.classifications };
  }

  /**
   * Returns the highest of these classifications, or the lowest level if there are none. An unknown name counts as the
   * top level.
   */
  highest(names: Iterable<string>): string {
    let level = 0;
    for (const name of names) {
      const known = this.classifications.indexOf(name);
      level = Math.max(level, known < 0 ? this.classifications.length - 1 : known);
    }
    return this.classifications[level] ?? "";
  }

  /** Whether a matching allow names both the workload and the action explicitly, rather than with `*`. */
  allowsByName(caller: Caller, target: Target, held?: Held): boolean {
    return this.applying(caller, target, held).some(namesWorkloadAndAction);
  }

  /** Whether the caller's user holds `role:<role>` in the caller's tenant, by name or through a group. */
  holds(caller: Caller, role: string): boolean {
    const subject = this.#subjectOf(caller);
    return "users" in subject && subject.users.has(rolePrefix + role);
  }

  /** Whether a deny depends on the groups of this issuer. */
  deniesByGroupOf(issuer: string): boolean {
    return this.groupsUnderDeny.has(issuer);
  }

  /** A user whose groups are unknown could be in any of them, so denies see the user as a member of each. */
  subjectOf(caller: Pick<Caller, "tenant" | "workload" | "user" | "groups" | "groupsUnknownAt">): Subject {
    const subject = subjectOf(this.roles, caller);
    const groups = caller.groupsUnknownAt === undefined ? undefined : this.groupsUnderDeny.get(caller.groupsUnknownAt);
    if (!groups) return subject;
    return { ...subject, forDenies: subjectOf(this.roles, { ...caller, groups: [...caller.groups, ...groups] }) };
  }

  /** Converts a target to a rule query. If the target is invalid, it returns the reason as a string. */
  dataQuery({ resource, action, classification, attributes }: Target): Query | string {
    if (typeof resource !== "string" || typeof action !== "string") return "the resource and the action must be text";
    const resourceProblem = resourceError(resource) ?? spellingError(resource);
    if (resourceProblem) return `the resource ${resourceProblem}`;
    const actionProblem = actionError(action);
    if (actionProblem) return `the action ${actionProblem}`;
    if (attributes && Object.keys(attributes).length > maxAttributes)
      return `the target has more than ${maxAttributes} attributes`;
    const level = this.classifications.indexOf(classification);
    return level < 0
      ? "the classification is unknown"
      : { object: resource, action: composed(action), classification, level, attributes };
  }

  #decide(
    gate: GateName,
    caller: Caller,
    query: Query,
    extra: HeldProofs,
    held?: Held,
    how: "decide" | "decideByDenies" = "decide",
  ): Decision {
    const subject = this.#subjectOf(caller);
    if ("outcome" in subject) return subject;
    const matching = this.gates[gate].matching(subject, query);
    const given = this.circumstances(caller, query.attributes, held);
    const rules = matching.filter((rule) => applies(rule, given));
    const decision = this.gates[gate][how](rules, subject, query, (proof) => holdsProof(proof, subject, caller, extra));
    const lacksClaims = decision.outcome !== "allow" && matching.some((rule) => namesUnkeptClaim(rule, caller));
    return lacksClaims ? { ...decision, lacksClaims } : decision;
  }

  #subjectOf(caller: Caller): Subject | Decision {
    let subject = this.#subjects.get(caller);
    if (!subject) {
      subject = hasValidNames(caller)
        ? this.subjectOf(caller)
        : deniedBecause("the caller has no tenant, or a name that lacks its kind");
      this.#subjects.set(caller, subject);
    }
    return subject;
  }
}

export function skillQuery(skillId: string): RuleQuery {
  return { object: skillId, action: any, classification: "", level: 0 };
}

/** Whether a proof is held. A role can come only from the policy, and an approval can never come from a token. */
export function holdsProof(proof: string, subject: Subject, caller: Caller, extra: HeldProofs): boolean {
  if (isRole(proof)) return subject.users.has(proof);
  const isExtra = extra === "every approval" ? isApproval(proof) : extra.some((held) => suffices(held, proof));
  return isExtra || (!isApproval(proof) && caller.proofs.includes(proof));
}
