/** Formats the result of `warden policy test` as text or JUnit XML. */
import { groupBy } from "../../core/get-or-add.js";
import { printableLine } from "../../core/printable.js";
import type { CaseResult, Coverage, TableResults } from "../tables/run-tables.js";
import { escapeMarkup } from "./markup.js";
import { count, Phrases } from "./phrases.js";

function failureOf({ expected, actual }: CaseResult): string {
  const say = new Phrases();
  const access =
    typeof expected === "string" ? { outcome: expected, needs: [] } : { outcome: "needs" as const, ...expected };
  return `${say.decision(actual)}; expected: ${say.access(access)}`;
}

function coverageOf({ percent, rules, uncovered }: Coverage, threshold: number): string {
  const short = percent < threshold ? `, below the ${threshold}% asked for` : "";
  return `Rule coverage ${percent}% (${rules - uncovered.length} of ${rules})${short}.`;
}

export function tablesAsText({ cases, coverage }: TableResults, threshold: number): string {
  const failed = cases.filter(({ passed }) => !passed);
  return [
    ...failed.map((result) => printableLine(`${result.file}:${result.line}: ${result.name}: ${failureOf(result)}`)),
    ...coverage.uncovered.map(({ place, text }) => `not covered: ${place}  ${text}`),
    `${count(cases.length, "case")}, ${failed.length} failed. ${coverageOf(coverage, threshold)}`,
  ].join("\n");
}

/** The coverage threshold is reported as a test case, so that a build that fails on coverage shows the reason. */
export function tablesAsJUnit({ cases, coverage }: TableResults, threshold: number): string {
  const all = cases.map((result) => ({ ...result, failure: result.passed ? undefined : failureOf(result) }));
  const shortfall = [coverageOf(coverage, threshold), ...coverage.uncovered.map(({ place }) => place)].join(" ");
  const gate = {
    file: "coverage",
    name: "rule coverage",
    failure: coverage.percent < threshold ? shortfall : undefined,
  };
  const tests: { file: string; name: string; failure?: string }[] = threshold > 0 ? [...all, gate] : all;
  const totals = (some: typeof tests): string =>
    `tests="${some.length}" failures="${some.filter(({ failure }) => failure).length}"`;
  const suites = [...groupBy(tests, ({ file }) => escapeMarkup(file))].flatMap(([file, own]) => [
    `  <testsuite name="${file}" ${totals(own)}>`,
    ...own.map(({ name, failure }) => {
      const inner = failure ? `<failure message="${escapeMarkup(failure)}"/>` : "";
      return `    <testcase classname="${file}" name="${escapeMarkup(name)}">${inner}</testcase>`;
    }),
    "  </testsuite>",
  ]);
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites name="policy" ${totals(tests)}>`,
    ...suites,
    "</testsuites>\n",
  ].join("\n");
}
