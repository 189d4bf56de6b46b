import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Decision } from "../../core/decision.js";
import { FileError, type Problem, unusable } from "../../core/file-error.js";
import type { Policy } from "../../policy/policy.js";
import { allRules, placeOf } from "../../policy/rule.js";
import { type CitedRule, cite, distinct } from "../cited-rule.js";
import { decideRequest, matchingRules, sameAnswer } from "../request.js";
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

/** Runs every YAML file in the policy folder's `tests`. A rule is covered when it has a part in some case's answer. */
export function runTables(policy: Policy, folder: string): TableResults {
  const covered = new Set<string>();
  const cases = readTables(join(folder, "tests"), policy).map(({ request, ...test }): CaseResult => {
    const actual = decideRequest(policy, request);
    for (const place of actual.rules) covered.add(place);
    // Without its allow, a request that needs a proof would be denied.
    const allows =
      actual.outcome === "needs" ? matchingRules(policy, request).filter(({ effect }) => effect === "allow") : [];
    for (const allow of allows) covered.add(placeOf(allow));
    const { expected } = test;
    const passed =
      typeof expected === "string"
        ? expected === actual.outcome
        : sameAnswer({ outcome: "needs", ...expected }, actual);
    return { ...test, passed, actual };
  });
  const rules = distinct(allRules(policy.source)).map(cite);
  const uncovered = rules.filter(({ place }) => !covered.has(place));
  const percent = rules.length === 0 ? 100 : Math.floor((1000 * (rules.length - uncovered.length)) / rules.length) / 10;
  return { cases, coverage: { rules: rules.length, percent, uncovered } };
}

function readTables(folder: string, policy: Policy): Case[] {
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
  // Editors and Kubernetes keep copies of their own under names that start with a dot.
  const files = names.filter((name) => /\.ya?ml$/i.test(name) && !/(?:^|[/\\])\./.test(name)).sort();
  if (files.length === 0) throw unusable(folder, "holds no .yaml files of expected decisions");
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
