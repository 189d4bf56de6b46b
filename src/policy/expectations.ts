import type { Problem } from "../core/config/file-error.js";
import { consoleWorkload } from "../core/console-workload.js";
import { RoleGraph } from "./roles.js";
import { allRules, any, issuerOf, noProof, type Place, type PolicySource } from "./rule.js";

/** Which kinds of identity a deployment has. */
export interface PolicyExpectations {
  readonly workloads: boolean;
  readonly users: boolean;
  /** The issuers' names in the configuration. */
  readonly issuers?: readonly string[];
}

/** Refuses rules that name an identity that no caller can have here, because such a deny would never apply. */
export function checkExpectations(source: PolicySource, expected: PolicyExpectations, problems: Problem[]): void {
  const refuse = ({ file, line }: Place, message: string): void => void problems.push({ file, line, message });
  const rules = allRules(source);
  for (const rule of rules) {
    if (!expected.workloads && rule.workload !== any && rule.workload !== consoleWorkload) {
      refuse(rule, `workload "${rule.workload}" must be *, because this server asks for no client certificate`);
    }
    if (expected.users) continue;
    if (rule.user !== any) refuse(rule, `user "${rule.user}" must be *, because this server asks for no token`);
    const aboutToken = rule.when?.find(({ kind }) => kind === "user" || kind === "claim");
    if (aboutToken) refuse(rule, `"${aboutToken.text}" cannot be judged, because this server asks for no token`);
    if (rule.unless !== noProof) refuse(rule, `nobody can show ${rule.unless}, because this server asks for no token`);
  }

  const { issuers } = expected;
  if (!issuers || !expected.users) return;
  for (const { row, name } of new RoleGraph(source.links).deniedNames(rules)) {
    const issuer = issuerOf(name);
    if (issuer === undefined || issuers.includes(issuer)) continue;
    refuse(row, `a deny depends on "${name}", but "${issuer}" is not a configured issuer (${issuers.join(", ")})`);
  }
}
