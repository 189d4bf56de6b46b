import type { Caller } from "../core/caller.js";
import { type Decision, deniedBecause, isApproval, isTokenProof, type Target } from "../core/decision.js";
import { forEachInSlices } from "../core/time-slices.js";
import { digestOf, type PolicyDigest } from "./digest.js";
import { openEnforcer } from "./enforcer.js";
import { Gate } from "./gate.js";
import { RoleGraph } from "./roles.js";
import { any, type GateName, isRole, type PolicySource, type Rule, rolePrefix } from "./rule.js";
import type { RuleQuery } from "./rule-index.js";
import { faultOfSpelling } from "./spellings.js";
import { isWellNamed, type Subject, subjectOf } from "./subject.js";
import { faultOfAction, faultOfResource } from "./values.js";

/** Proofs that are held beyond those of the caller's token. */
export interface HeldProofs {
  includes(proof: string): boolean;
}

const noProofs: readonly string[] = [];

/** For a decision in which the denies that ask for an approval play no part. */
export const everyApproval: HeldProofs = { includes: isApproval };

/** One version of the four files. It never changes, and all that it remembers goes with it. */
export class Policy {
  /** Of the files' meaning: order, spacing, comments and repeated rows do not count. */
  readonly hash: string;
  readonly source: PolicySource;
  readonly roles: RoleGraph;
  /** Lowest first. */
  readonly classifications: readonly string[];
  readonly gates: Readonly<Record<GateName, Gate>>;
  /** The issuers whose groups a deny depends on, directly or through roles. */
  readonly issuersUnderDeny: ReadonlySet<string>;
  /** For a caller who cannot be judged, the denial. */
  readonly #subjects = new WeakMap<Caller, Subject | Decision>();
  readonly #bans = new WeakMap<Caller, Decision>();

  /** Indexes the rows in slices, so that calls are served meanwhile. `cacheSize`: how many verdicts each gate remembers. */
  static async of(source: PolicySource, cacheSize = 10_000, digest = digestOf(source)): Promise<Policy> {
    const open = async (name: GateName): Promise<Gate> => {
      const gate = new Gate(name, await openEnforcer(name, source.classifications), cacheSize);
      await forEachInSlices(source.rules[name], (rule) => digest.repeated[name].has(rule.line) || gate.add(rule));
      return gate;
    };
    const roles = new RoleGraph();
    await forEachInSlices(source.links, (link) => roles.add(link));
    return new Policy(source, { skill: await open("skill"), data: await open("data") }, roles, digest);
  }

  private constructor(source: PolicySource, gates: Record<GateName, Gate>, roles: RoleGraph, digest: PolicyDigest) {
    this.hash = digest.hash;
    this.source = source;
    this.roles = roles;
    this.classifications = source.classifications;
    this.gates = gates;
    this.issuersUnderDeny = digest.issuersUnderDeny;
  }

  /** Gate 2. `extra`: proofs held beyond the caller's own, such as approvals. */
  skill(caller: Caller, skillId: string, extra: readonly string[] = noProofs): Decision {
    if (!skillId) return deniedBecause("the skill id is empty");
    return this.#decide("skill", caller, skillQuery(skillId), extra);
  }

  /** Gate 3. */
  data(caller: Caller, target: Target, extra: readonly string[] = noProofs): Decision {
    const question = this.dataQuery(target);
    return typeof question === "string" ? deniedBecause(question) : this.#decide("data", caller, question, extra);
  }

  /** Like `skill`, where no allow is needed: only a deny can stop the caller. */
  skillDenies(caller: Caller, skillId: string, extra: HeldProofs = noProofs): Decision {
    return this.#decide("skill", caller, skillQuery(skillId), extra, "decideByDenies");
  }

  /** Like `data`, where no allow is needed: only a deny can stop the caller. */
  dataDenies(caller: Caller, target: Target, extra: HeldProofs = noProofs): Decision {
    const question = this.dataQuery(target);
    if (typeof question === "string") return deniedBecause(question);
    return this.#decide("data", caller, question, extra, "decideByDenies");
  }

  /** The denial of a caller who is denied the skill `*` with no way to lift it, and so is shut out of every route. */
  ban(caller: Caller): Decision | undefined {
    let decision = this.#bans.get(caller);
    if (!decision) {
      decision = this.skillDenies(caller, any);
      this.#bans.set(caller, decision);
    }
    return decision.outcome === "deny" ? decision : undefined;
  }

  /** The denies on a skill or a target that ask this caller for a `scope:` or an `acr:`, held or not. */
  tokenDenies(caller: Caller, asked: string | Target): Rule[] {
    const subject = this.#subjectOf(caller);
    const [gate, question] =
      typeof asked === "string" ? [this.gates.skill, skillQuery(asked)] : [this.gates.data, this.dataQuery(asked)];
    if ("outcome" in subject || typeof question === "string") return [];
    return gate.matching(subject, question).filter(({ unless }) => isTokenProof(unless));
  }

  /** The highest of these classifications, or the lowest that there is. A name that is not known counts as the top. */
  highest(names: Iterable<string>): string {
    let level = 0;
    for (const name of names) {
      const known = this.classifications.indexOf(name);
      level = Math.max(level, known < 0 ? this.classifications.length - 1 : known);
    }
    return this.classifications[level] ?? "";
  }

  /** Whether an allow names both the caller's workload and the target's action, neither of them by `*`. */
  allowsByName(caller: Caller, target: Target): boolean {
    const [subject, question] = [this.#subjectOf(caller), this.dataQuery(target)];
    if ("outcome" in subject || typeof question === "string") return false;
    return this.gates.data
      .matching(subject, question)
      .some(({ effect, workload, action }) => effect === "allow" && workload !== any && action !== any);
  }

  /** Whether the caller's user holds `role:<role>` in the caller's tenant, by name or through a group. */
  holds(caller: Caller, role: string): boolean {
    const subject = this.#subjectOf(caller);
    return "users" in subject && subject.users.has(rolePrefix + role);
  }

  /** Whether a token of this issuer must have a groups claim, because a deny depends on its groups. */
  deniesByGroupOf(issuer: string): boolean {
    return this.issuersUnderDeny.has(issuer);
  }

  /** The target in the terms of a rule, or why no rule may have a say on it. */
  dataQuery({ resource, action, classification }: Target): RuleQuery | string {
    if (typeof resource !== "string" || typeof action !== "string") return "the resource and the action must be text";
    const resourceFault = faultOfResource(resource) ?? faultOfSpelling(resource);
    if (resourceFault) return `the resource ${resourceFault}`;
    const actionFault = faultOfAction(action);
    if (actionFault) return `the action ${actionFault}`;
    const level = this.classifications.indexOf(classification);
    return level < 0 ? "the classification is unknown" : { object: resource, action, classification, level };
  }

  #decide(
    gate: GateName,
    caller: Caller,
    question: RuleQuery,
    extra: HeldProofs,
    how: "decide" | "decideByDenies" = "decide",
  ): Decision {
    const subject = this.#subjectOf(caller);
    if ("outcome" in subject) return subject;
    return this.gates[gate][how](subject, question, (proof) => holdsProof(proof, subject, caller, extra));
  }

  #subjectOf(caller: Caller): Subject | Decision {
    let subject = this.#subjects.get(caller);
    if (!subject) {
      subject = this.#refusalOf(caller) ?? subjectOf(this.roles, caller);
      this.#subjects.set(caller, subject);
    }
    return subject;
  }

  #refusalOf(caller: Caller): Decision | undefined {
    if (!isWellNamed(caller)) return deniedBecause("the caller has no tenant, or a name that lacks its kind");
    // Gate 1 refuses such a token, but a stream or a parked task may be older than the deny.
    if (caller.groupsUnknownAt === undefined || !this.deniesByGroupOf(caller.groupsUnknownAt)) return undefined;
    return deniedBecause("the token has no groups claim, and a deny depends on its issuer's groups");
  }
}

export function skillQuery(skillId: string): RuleQuery {
  return { object: skillId, action: any, classification: "", level: 0 };
}

/** A role comes only from the policy, and an approval never from a token. */
export function holdsProof(proof: string, subject: Subject, caller: Caller, extra: HeldProofs): boolean {
  if (isRole(proof)) return subject.users.has(proof);
  return extra.includes(proof) || (!isApproval(proof) && caller.proofs.includes(proof));
}
