import type { Problem } from "../../core/config/file-error.js";
import type { Place } from "../../policy/rule.js";

export const findingKinds = [
  "duplicate",
  "shadowed",
  "never-applies",
  "literal-pattern",
  "near-miss",
  "unheld-role",
  "unused-role",
  "role-cycle",
  "no-approver",
  "open-to-everyone",
  "unknown-skill",
  "unreachable-skill",
  "unknown-attribute",
  "attribute-type",
] as const;

export type FindingKind = (typeof findingKinds)[number];

export interface Finding extends Problem {
  /** `error` means that the server would refuse to load the policy. */
  readonly kind: FindingKind | "error";
}

export function finding(kind: FindingKind, { file, line }: Place, message: string): Finding {
  return { file, line, kind, message };
}
