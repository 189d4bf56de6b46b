import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { FileError, type Problem, unusableFile } from "../../core/config/file-error.js";
import type { Decision } from "../../core/decision.js";
import type { Policy } from "../../policy/policy.js";
import { allRules, placeOf } from "../../policy/rule.js";
import { decideApprover } from "../approver-access.js";
import { type CitedRule, cite, withoutDuplicateRows } from "../cited-rule.js";
import { appliesTo, decideRequest, matchingRules, policyFor, sameAnswer } from "../request.js";
import { type Case, readTable } from "./table-file.js";

export interface CaseResult extends Omit<Case, "request"> {
  readonly passed: boolean;
  readonly actual: Decision;
}

export interface Coverage {
  readonly rules: number;
  /** Rounded down, so that 100 means every rule. */
  readonly percent: number;
  readonly uncovered: readonly CitedRule[];
}

export interface TableResults {
  readonly cases: readonly CaseResult[];
  readonly coverage: Coverage;
}

/**
 * Runs every YAML file in the policy's `tests` folder. A rule is covered if it contributes to the decision of a case.
 */
export function runTables(policy: Policy, folder: string): TableResults {
  const covered = new Set<string>();
  const cases = readTables(join(folder, "tests"), policy).map(({ request, ...test }): CaseResult => {
    const actual = test.asApprover
      ? decideApprover(policyFor(policy, request), request)
      : decideRequest(policy, request);
    for (const place of actual.rules) covered.add(place);
    // A `needs` decision cites only denies, but the allows count as covered too: without one, it would be a denial.
    const allows =
      actual.outcome === "needs" && !test.asApprover
        ? matchingRules(policy, request).filter((rule) => rule.effect === "allow" && appliesTo(rule, policy, request))
        : [];
    for (const allow of allows) covered.add(placeOf(allow));
    const { expected } = test;
    const passed =
      typeof expected === "string"
        ? expected === actual.outcome
        : sameAnswer({ outcome: "needs", ...expected }, actual);
    return { ...test, passed, actual };
  });
  const rules = withoutDuplicateRows(allRules(policy.source)).map(cite);
  const uncovered = rules.filter(({ place }) => !covered.has(place));
  const percent = rules.length === 0 ? 100 : Math.floor((1000 * (rules.length - uncovered.length)) / rules.length) / 10;
  return { cases, coverage: { rules: rules.length, percent, uncovered } };
}

function readTables(folder: string, policy: Policy): Case[] {
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
  // Skip names that start with a dot, because editors and Kubernetes keep their own copies under such names.
  const files = names.filter((name) => /\.ya?ml$/i.test(name) && !/(?:^|[/\\])\./.test(name)).sort();
  if (files.length === 0) throw unusableFile(folder, "holds no .yaml files of expected decisions");
  const problems: Problem[] = [];
  const cases = files.flatMap((name) => {
    try {
      return readTable(join(folder, name), policy);
    } catch (error) {
      if (!(error instanceof FileError)) throw error;
      problems.push(...error.problems);
      return [];
    }
  });
  if (problems.length > 0) throw new FileError(problems);
  return cases;
}
