/** `warden policy check`: reports invalid rows, and valid rules that probably do not do what their author meant. */

import { byPlace, parseAndValidate } from "../../policy/examine.js";
import type { PolicyExpectations } from "../../policy/expectations.js";
import type { PolicyFiles } from "../../policy/files.js";
import { Policy } from "../../policy/policy.js";
import { AllowIndex } from "./allow-index.js";
import { attributeFindings, unmeetableConditions } from "./condition-findings.js";
import type { Finding } from "./finding.js";
import { nearMisses } from "./near-misses.js";
import { duplicates, selfLiftedDenies, shadowedRules } from "./redundant-rows.js";
import { roleCycles, tenantsWithoutApprover, unheldRoles, unusedRoles } from "./role-findings.js";
import { ineffectiveDenies, type SkillIds, skillFindings, suspiciousRules } from "./suspicious-rules.js";

export interface CheckOptions {
  readonly agent?: SkillIds;
  readonly expectations?: PolicyExpectations;
  /** Called with the progress, from 0 to 1. */
  readonly onProgress?: (fraction: number) => void;
}

/**
 * Returns the errors of the invalid rows together with the findings of the valid rows, so that one run reports both.
 */
export async function checkFiles(files: PolicyFiles, options: CheckOptions = {}): Promise<Finding[]> {
  const { source, problems } = parseAndValidate(files, options.expectations);
  const errors = problems.map((problem): Finding => ({ ...problem, kind: "error" }));
  return [...errors, ...findingsOf(await Policy.of(source), options)];
}

export function findingsOf(policy: Policy, { agent, onProgress }: CheckOptions = {}): Finding[] {
  const allows = new AllowIndex(policy);
  const checks: ((policy: Policy, allows: AllowIndex) => Finding[])[] = [
    duplicates,
    shadowedRules,
    selfLiftedDenies,
    ineffectiveDenies,
    unmeetableConditions,
    nearMisses,
    suspiciousRules,
    unheldRoles,
    tenantsWithoutApprover,
    unusedRoles,
    roleCycles,
    () => (agent ? [...skillFindings(policy, agent), ...attributeFindings(policy, agent)] : []),
  ];
  const findings = checks.flatMap((check, at) => {
    onProgress?.(at / checks.length);
    return check(policy, allows);
  });
  return findings.sort(byPlace);
}
