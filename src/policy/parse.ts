import { FileError, type Problem } from "../core/config/file-error.js";
import { decodeText } from "../core/config/text-file.js";
import { parseClassifications } from "./classifications.js";
import type { PolicyFiles } from "./files.js";
import { checkModel, modelFiles } from "./models.js";
import { parseWhen } from "./parse-when.js";
import { type Row, readRows } from "./rows.js";
import {
  allRules,
  any,
  classificationsFile,
  type GateName,
  gateNames,
  isRole,
  noProof,
  type PolicySource,
  placeOf,
  type RoleLink,
  type Rule,
  rolesFile,
  ruleFiles,
} from "./rule.js";

/**
 * Returns the valid rows of a policy. Errors in the other rows are added to `problems`, with file names but no folder.
 */
export function parsePolicy(files: PolicyFiles, problems: Problem[]): PolicySource {
  const textOf = (file: string): string => {
    try {
      return decodeText(files.get(file) ?? Buffer.alloc(0), file);
    } catch (error) {
      if (!(error instanceof FileError)) throw error;
      problems.push(...error.problems);
      return "";
    }
  };
  for (const gate of gateNames) if (files.has(modelFiles[gate])) checkModel(gate, textOf(modelFiles[gate]), problems);

  const found = problems.length;
  const classifications = parseClassifications(textOf(classificationsFile), problems);
  const chainBroken = problems.length > found;
  const isValid = (rule: Rule): boolean => {
    // The broken chain is already reported, so do not report it again for every rule.
    if (chainBroken && rule.level < 0) return false;
    const message = ruleError(rule, classifications);
    if (message) problems.push({ file: rule.file, line: rule.line, message });
    return !message;
  };
  const rulesOf = (gate: GateName, rows: readonly Row<DataColumn>[]): Rule[] =>
    rows.flatMap(({ line, values, when }) => {
      const rule = toRule(gate, line, values, gate === "skill" ? 0 : classifications.indexOf(values.classification));
      const conditions = when === undefined || when === noProof ? undefined : parseWhen(when, gate, classifications);
      if (typeof conditions === "string") problems.push({ file: rule.file, line, message: conditions });
      if (!isValid(rule) || typeof conditions === "string") return [];
      return conditions ? { ...rule, when: conditions } : rule;
    });
  const skill = rulesOf("skill", skillRows(textOf(ruleFiles.skill), problems));
  const dataFormat = { file: ruleFiles.data, marker: "p", columns: dataColumns, takesWhen: true };
  const data = rulesOf("data", readRows(textOf(ruleFiles.data), dataFormat, problems));
  const source = { rules: { skill, data }, links: roleLinks(textOf(rolesFile), problems), classifications };

  // A failed write can leave an empty file. An empty rule file allows nothing, but an empty roles file would lift every
  // deny that names a role.
  const lifted = files.get(rolesFile)?.length === 0 && allRules(source).find(deniesRole);
  if (lifted) {
    const message = `is empty, which would lift the deny at ${placeOf(lifted)}; if that is meant, put a comment in it`;
    problems.push({ file: rolesFile, message });
  }
  return source;
}

function deniesRole({ effect, workload, user }: Rule): boolean {
  return effect === "deny" && (isRole(workload) || isRole(user));
}

function ruleError(rule: Rule, classifications: readonly string[]): string | undefined {
  if (rule.level < 0) {
    const known = classifications.join(", ") || 'it has no row such as "g2, internal, public"';
    return `classification "${rule.classification}" is not in ${classificationsFile} (${known})`;
  }
  if (rule.effect === "deny") return undefined;
  if (rule.unless !== noProof) return `the unless of an allow is always "-"; to ask for ${rule.unless}, add a deny`;
  if (rule.gate === "data" && rule.object === any) return "an allow cannot have a bare * as its resource";
  return undefined;
}

function skillRows(text: string, problems: Problem[]): Row<DataColumn>[] {
  const columns = ["tenant", "workload", "user", "skill", "effect", "unless"] as const;
  return readRows(text, { file: ruleFiles.skill, marker: "p", columns, takesWhen: true }, problems).map((row) => ({
    ...row,
    values: { ...row.values, resource: row.values.skill, action: any, classification: "" },
  }));
}

const dataColumns = ["tenant", "workload", "user", "resource", "action", "classification", "effect", "unless"] as const;
type DataColumn = (typeof dataColumns)[number];

function toRule(gate: Rule["gate"], line: number, values: Row<DataColumn>["values"], level: number): Rule {
  const { tenant, workload, user, resource: object, action, classification, unless } = values;
  const effect = values.effect === "allow" ? "allow" : "deny";
  return {
    gate,
    file: ruleFiles[gate],
    line,
    tenant,
    workload,
    user,
    object,
    action,
    classification,
    level,
    effect,
    unless: unless.replace(/\*1$/, ""),
  };
}

function roleLinks(text: string, problems: Problem[]): RoleLink[] {
  const rows = readRows(text, { file: rolesFile, marker: "g", columns: ["member", "role", "tenant"] }, problems);
  return rows.map(({ line, values }) => ({ file: rolesFile, line, ...values }));
}
