import type { Policy } from "../../policy/policy.js";
import { allRules } from "../../policy/rule.js";
import type { AnalysisOptions } from "../access/budget.js";
import type { AgentSummary, SkillSummary } from "../agent-summary.js";
import { findingsOf } from "../check/check.js";
import type { Finding } from "../check/finding.js";
import { type CitedRule, cite } from "../cited-rule.js";
import type { TrustSettings } from "../trust.js";
import { type AccessListing, whoCan } from "../who-can.js";

/** The content of the report that a reviewer signs off. */
export interface Review {
  readonly policyHash: string;
  readonly agent?: Omit<AgentSummary, "skills">;
  /** One entry for each skill. If the agent is unknown, a single entry without `skill` covers all skills. */
  readonly skills: readonly { readonly skill?: SkillSummary; readonly reach: AccessListing }[];
  readonly classifications: readonly string[];
  readonly data: AccessListing;
  /** Whom the server trusts. It is absent if the report was made without the configuration. */
  readonly settings?: TrustSettings;
  readonly findings: readonly Finding[];
  readonly rows: readonly CitedRule[];
}

export function reviewOf(
  policy: Policy,
  agent?: AgentSummary,
  options?: AnalysisOptions,
  settings?: TrustSettings,
): Review {
  const accessTo = (object?: string): AccessListing => whoCan(policy, { gate: "skill", object }, options);
  return {
    policyHash: policy.hash,
    agent: agent && {
      name: agent.name,
      description: agent.description,
      version: agent.version,
      provider: agent.provider,
    },
    skills: agent ? agent.skills.map((skill) => ({ skill, reach: accessTo(skill.id) })) : [{ reach: accessTo() }],
    classifications: policy.classifications,
    data: whoCan(policy, { gate: "data" }, options),
    settings,
    findings: findingsOf(policy, { agent }),
    rows: [...allRules(policy.source), ...policy.source.links].map(cite),
  };
}
