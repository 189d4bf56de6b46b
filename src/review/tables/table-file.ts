/** Reads a YAML table of expected decisions for `warden policy test`. */
import { z } from "zod";
import { isApproval } from "../../core/decision.js";
import { FileError, type Problem } from "../../core/file-error.js";
import { printableLine } from "../../core/printable.js";
import { yamlText } from "../../core/settings.js";
import { readYaml } from "../../core/yaml-file.js";
import type { Policy } from "../../policy/policy.js";
import { type Kind, ofKind } from "../../policy/values.js";
import type { ReviewRequest, ReviewSubject } from "../request.js";

const text = yamlText.min(1);
// Patterns are refused: a case for "review-*" would test one skill with that literal name, not all that match.
const exact = text.regex(/^[^*]*$/, "must be one exact value, with no *");
const named = (...kinds: Kind[]): z.ZodType<string> => exact.superRefine(ofKind(...kinds));
const proofs = z.array(named("scope", "acr", "approval"));

const expectation = z.union([z.enum(["allow", "needs", "deny"]), z.strictObject({ needs: proofs.min(1) })], {
  error: "must be allow, deny, needs, or { needs: [proofs] }",
});
const caller = z.strictObject({
  tenant: exact,
  workload: named("workload").optional(),
  user: named("user").optional(),
  groups: z.array(named("group")).default([]),
  proofs: proofs.default([]),
});
const tableSchema = z.strictObject({
  callers: z.record(z.string(), caller).refine((all) => Object.keys(all).length > 0, "must name a caller"),
  skills: z.array(exact).default([]),
  targets: z.record(z.string(), z.strictObject({ resource: text, action: text, classification: text })).default({}),
  expect: z.record(z.string(), z.record(z.string(), expectation).nullable()).nullish(),
});

export type Expectation = z.infer<typeof expectation>;

/** One cell of a table. */
export interface Case {
  readonly file: string;
  readonly line: number;
  readonly name: string;
  readonly request: ReviewRequest;
  readonly expected: Expectation;
}

/** Returns a case for every caller with every skill and target. A case that the file does not list expects a denial. */
export function readTable(file: string, policy: Policy): Case[] {
  const { value, lineOf } = readYaml(file, tableSchema);
  const problems: Problem[] = [];
  const refuse = (path: string[], message: string): void =>
    void problems.push({ file, line: lineOf(path), message: printableLine(message) });

  const questions = new Map<string, ReviewSubject>(value.skills.map((skill) => [skill, { skill }]));
  for (const [name, target] of Object.entries(value.targets)) {
    if (questions.has(name)) refuse(["targets", name], `"${name}" is also a skill; give the target another name`);
    // An invalid target is denied to everyone, so a typo in it would make every unlisted case pass.
    const fault = policy.dataQuery(target);
    if (typeof fault === "string") refuse(["targets", name], `targets.${name}: ${fault}`);
    questions.set(name, { target });
  }
  if (questions.size === 0) refuse([], "has neither skills nor targets, so it tests nothing");

  const expected = new Map(
    Object.entries(value.expect ?? {}).map(([who, row]) => [who, new Map(Object.entries(row ?? {}))]),
  );
  for (const [who, row] of expected) {
    if (!Object.hasOwn(value.callers, who)) refuse(["expect", who], `"${who}" is not among the callers`);
    for (const what of row.keys()) {
      if (!questions.has(what)) refuse(["expect", who, what], `"${what}" is not among the skills or targets`);
    }
  }
  if (problems.length > 0) throw new FileError(problems);

  return Object.entries(value.callers).flatMap(([who, { proofs, ...names }]) => {
    const caller = { ...names, proofs: proofs.filter((proof) => !isApproval(proof)), actors: [] };
    const approvals = proofs.filter(isApproval);
    const row = expected.get(who);
    const rowLine = lineOf([row ? "expect" : "callers", who]);
    return [...questions].map(([what, asked]) => ({
      file,
      line: row?.has(what) ? lineOf(["expect", who, what]) : rowLine,
      name: `${who} × ${what}`,
      request: { ...asked, caller, approvals },
      expected: row?.get(what) ?? "deny",
    }));
  });
}
