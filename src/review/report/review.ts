import type { Policy } from "../../policy/policy.js";
import { allRules } from "../../policy/rule.js";
import type { AnalysisOptions } from "../access/budget.js";
import type { AgentSummary, SkillSummary } from "../agent-summary.js";
import { findingsOf } from "../check/check.js";
import type { Finding } from "../check/finding.js";
import { type CitedRule, cite } from "../cited-rule.js";
import { type Reach, whoCan } from "../who-can.js";

/** All that a reviewer signs. */
export interface Review {
  readonly policyHash: string;
  readonly agent?: Omit<AgentSummary, "skills">;
  /** Without the agent, one entry with no skill, for all skills together. */
  readonly skills: readonly { readonly skill?: SkillSummary; readonly reach: Reach }[];
  readonly classifications: readonly string[];
  readonly data: Reach;
  readonly findings: readonly Finding[];
  readonly rows: readonly CitedRule[];
}

export function reviewOf(policy: Policy, agent?: AgentSummary, options?: AnalysisOptions): Review {
  const reachOf = (object?: string): Reach => whoCan(policy, { gate: "skill", object }, options);
  return {
    policyHash: policy.hash,
    agent: agent && {
      name: agent.name,
      description: agent.description,
      version: agent.version,
      provider: agent.provider,
    },
    skills: agent ? agent.skills.map((skill) => ({ skill, reach: reachOf(skill.id) })) : [{ reach: reachOf() }],
    classifications: policy.classifications,
    data: whoCan(policy, { gate: "data" }, options),
    findings: findingsOf(policy, { agent }),
    rows: [...allRules(policy.source), ...policy.source.links].map(cite),
  };
}
