import { confirmation, isApproval } from "../../core/decision.js";
import type { Policy } from "../../policy/policy.js";
import { allRules, any, covers, type Rule, ruleFiles } from "../../policy/rule.js";
import { overlapOf } from "../access/partitions.js";
import type { SkillSummary } from "../agent-summary.js";
import { whoCan } from "../who-can.js";
import type { AllowIndex } from "./allow-index.js";
import { type Finding, finding } from "./finding.js";

const tasksPrefix = "tasks/";

/**
 * Finds the denies that overlap no allow. The default is to deny, so such a rule is more likely a typo than a
 * precaution.
 */
export function ineffectiveDenies({ source }: Policy, allows: AllowIndex): Finding[] {
  const needApproval = [
    ...source.rules.data.filter(({ unless }) => isApproval(unless)),
    ...source.rules.skill
      .filter(({ unless }) => unless === confirmation)
      .map(({ object }) => ({ object: tasksPrefix + object, action: "read" })),
  ];
  const isBan = ({ gate, object }: Rule): boolean => gate === "skill" && object === any;
  // An approver needs no allow, so a deny that can stop an approver has an effect even if it overlaps no allow.
  const stopsApprovers = ({ gate, action, object }: Rule): boolean =>
    gate === "data" &&
    ["approve", "confirm", "read"].includes(action) &&
    needApproval.some(
      (other) => overlapOf(other.object, object) !== undefined && (action !== "read" || other.action !== action),
    );
  return allRules(source)
    .filter((rule) => rule.effect === "deny" && !allows.overlaps(rule) && !isBan(rule) && !stopsApprovers(rule))
    .map((rule) => finding("never-applies", rule, "no allow reaches what it denies; check its spelling"));
}

export function suspiciousRules({ source, classifications }: Policy): Finding[] {
  return allRules(source).flatMap((rule) => {
    const { effect, tenant, workload, user, object, action, gate } = rule;
    const found: Finding[] = [];
    if (effect === "allow" && workload === any && user === any) {
      const where = tenant === any ? "every tenant" : `tenant ${tenant}`;
      found.push(finding("open-to-everyone", rule, `allows ${object} to every workload and user in ${where}`));
    }
    if (gate === "data" && /(?:^|\/):\w|[{}[\]?^$|]/.test(object)) {
      found.push(
        finding("literal-pattern", rule, `"${object}" is compared letter for letter; only a final /* is a pattern`),
      );
    }
    if (gate === "data" && object.startsWith(tasksPrefix)) {
      if (![any, "read", "cancel", "confirm"].includes(action)) {
        found.push(finding("never-applies", rule, `the actions on tasks are read, cancel and confirm, not ${action}`));
      } else if (effect === "deny" && rule.level > 0) {
        found.push(finding("never-applies", rule, `tasks are asked about at ${classifications[0]}, below this deny`));
      }
    }
    if (
      gate === "data" &&
      object.startsWith("agents/") &&
      ![any, "call", "read", "approve", "confirm"].includes(action)
    ) {
      found.push(
        finding("never-applies", rule, `the actions on agents are call, read, approve and confirm, not ${action}`),
      );
    }
    return found;
  });
}

export interface SkillIds {
  readonly skills: readonly Pick<SkillSummary, "id" | "attributes">[];
}

export function skillFindings(policy: Policy, { skills }: SkillIds): Finding[] {
  const unknown = allRules(policy.source).flatMap((rule) => {
    if (rule.gate === "data" && !rule.object.startsWith(tasksPrefix)) return [];
    const pattern = rule.gate === "skill" ? rule.object : rule.object.slice(tasksPrefix.length);
    if (skills.some(({ id }) => covers(pattern, id))) return [];
    return [finding("unknown-skill", rule, `the agent has no skill that matches "${pattern}"`)];
  });
  const unreachable = skills
    .filter(({ id }) => whoCan(policy, { gate: "skill", object: id }).grants.length === 0)
    .map(
      ({ id }): Finding => ({ file: ruleFiles.skill, kind: "unreachable-skill", message: `nobody can invoke ${id}` }),
    );
  return [...unknown, ...unreachable];
}
