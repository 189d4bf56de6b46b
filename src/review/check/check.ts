import { byPlace, examinePolicy } from "../../policy/examine.js";
import type { PolicyExpectations } from "../../policy/expectations.js";
import type { PolicyFiles } from "../../policy/files.js";
import { Policy } from "../../policy/policy.js";
import { AllowIndex } from "./allow-index.js";
import { doubtfulRules, idleDenies, type SkillIds, skillFindings } from "./doubtful-rules.js";
import type { Finding } from "./finding.js";
import { duplicates, selfLiftedDenies, shadowedRules } from "./redundant-rows.js";
import { roleCycles, tenantsWithoutApprover, unheldRoles, unusedRoles } from "./role-findings.js";

export interface CheckOptions {
  readonly agent?: SkillIds;
  readonly expectations?: PolicyExpectations;
  /** Told how far the work has come, from 0 to 1. */
  readonly onProgress?: (fraction: number) => void;
}

/** The errors of the doubtful rows, and the findings among the sound ones, so that one run reports all. */
export async function checkFiles(files: PolicyFiles, options: CheckOptions = {}): Promise<Finding[]> {
  const { source, problems } = examinePolicy(files, options.expectations);
  const errors = problems.map((problem): Finding => ({ ...problem, kind: "error" }));
  return [...errors, ...findingsOf(await Policy.of(source), options)];
}

export function findingsOf(policy: Policy, { agent, onProgress }: CheckOptions = {}): Finding[] {
  const allows = new AllowIndex(policy);
  const checks: ((policy: Policy, allows: AllowIndex) => Finding[])[] = [
    duplicates,
    shadowedRules,
    selfLiftedDenies,
    idleDenies,
    doubtfulRules,
    unheldRoles,
    tenantsWithoutApprover,
    unusedRoles,
    roleCycles,
    () => (agent ? skillFindings(policy, agent) : []),
  ];
  const findings = checks.flatMap((check, at) => {
    onProgress?.(at / checks.length);
    return check(policy, allows);
  });
  return findings.sort(byPlace);
}
