import type { Check } from "../core/decision.js";
import type { Condition } from "./condition.js";

export type GateName = Check["gate"];

export const gateNames: readonly GateName[] = ["skill", "data"];
export const ruleFiles = { skill: "skills.csv", data: "data.csv" } as const;
export const rolesFile = "roles.csv";
export const classificationsFile = "classifications.csv";

/** The pattern that matches every value. */
export const any = "*";
/** The `unless` of a rule that no proof lifts. */
export const noProof = "-";
export const rolePrefix = "role:";

/** The location of a row. `file` is relative to the policy folder. */
export interface Place {
  readonly file: string;
  readonly line: number;
}

/** A row of either gate. A skill rule is a data rule for any action, at a single nameless classification. */
export interface Rule extends Place {
  readonly gate: GateName;
  readonly tenant: string;
  readonly workload: string;
  readonly user: string;
  /** The pattern of skills or of resources. */
  readonly object: string;
  readonly action: string;
  readonly classification: string;
  /** The classification's place in the chain, from 0 at the lowest. */
  readonly level: number;
  readonly effect: "allow" | "deny";
  readonly unless: string;
  /** The rule applies only if all of these are met. It is absent if the rule has no conditions. */
  readonly when?: readonly Condition[];
  /** Set by the review tools on an allow that stands for a deny, and so has a deny's levels and conditions. */
  readonly sense?: "deny";
  /** Set by the review tools to narrow a rule to one of its levels. */
  readonly onlyLevel?: number;
}

export interface RoleLink extends Place {
  readonly member: string;
  readonly role: string;
  readonly tenant: string;
}

/** The parsed content of the four policy files. */
export interface PolicySource {
  readonly rules: Readonly<Record<GateName, readonly Rule[]>>;
  readonly links: readonly RoleLink[];
  /** Lowest first. */
  readonly classifications: readonly string[];
}

export function placeOf({ file, line }: Place): string {
  return `${file}:${line}`;
}

export function allRules({ rules }: PolicySource): Rule[] {
  return [...rules.skill, ...rules.data];
}

/** Returns a rule's values after the leading `p`, in the column order of the file and the model. */
export function columnsOf(rule: Rule): string[] {
  const { tenant, workload, user, object, action, classification, effect, unless } = rule;
  const when = rule.when ? [whenText(rule)] : [];
  return rule.gate === "skill"
    ? [tenant, workload, user, object, effect, unless, ...when]
    : [tenant, workload, user, object, action, classification, effect, unless, ...when];
}

/** Returns a rule's conditions in canonical form, or an empty string if it has none. */
export function whenText({ when }: Pick<Rule, "when">): string {
  return when ? when.map(({ text }) => text).join(" and ") : "";
}

/** Formats a row in canonical form. Two rows have the same meaning exactly when this text is equal. */
export function rowText(row: Rule | RoleLink): string {
  const values = "member" in row ? ["g", row.member, row.role, row.tenant] : ["p", ...columnsOf(row)];
  return values.map((value) => (/[,"]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value)).join(", ");
}

export function isRole(name: string): boolean {
  return name.startsWith(rolePrefix);
}

/** Whether a caller can obtain this proof on request. A role cannot be requested. */
export function isAskable(proof: string): boolean {
  return proof !== noProof && !isRole(proof);
}

/** The issuer in a user's or group's name. */
export function issuerOf(name: string): string | undefined {
  return /^(?:user|group):([^/]+)\//.exec(name)?.[1];
}

/** Whether `pattern` matches a value, or everything that another pattern matches. */
export function covers(pattern: string, value: string): boolean {
  return pattern.endsWith(any) ? value.startsWith(pattern.slice(0, -1)) : pattern === value;
}

/** An allow applies to its classification and all lower ones. A deny applies to its own and all higher ones. */
export function reachesLevel(rule: Rule, level: number): boolean {
  if (rule.onlyLevel !== undefined) return level === rule.onlyLevel;
  return (rule.sense ?? rule.effect) === "allow" ? level <= rule.level : level >= rule.level;
}

/** Whether the rule is an allow that names both its workload and its action, rather than matching them with `*`. */
export function namesWorkloadAndAction({ effect, workload, action }: Rule): boolean {
  return effect === "allow" && workload !== any && action !== any;
}
