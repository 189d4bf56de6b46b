/** Reads a YAML table of expected decisions for `warden policy test`. */

import { z } from "zod";
import type { AttributeValue } from "../../core/attributes.js";
import { FileError, type Problem } from "../../core/config/file-error.js";
import { yamlText } from "../../core/config/settings.js";
import { readYaml } from "../../core/config/yaml-file.js";
import { isApproval } from "../../core/decision.js";
import { printableLine } from "../../core/printable.js";
import { parseTime } from "../../policy/parse-when.js";
import type { Policy } from "../../policy/policy.js";
import { type Kind, ofKind, proofError } from "../../policy/values.js";
import { heldItemsOf } from "../held-items.js";
import type { ReviewRequest, ReviewSubject } from "../request.js";

const text = yamlText.min(1);
// Patterns are refused: a case for "review-*" would test one skill with that literal name, not all that match.
const exact = text.regex(/^[^*]*$/, "must be one exact value, with no *");
const named = (...kinds: Kind[]): z.ZodType<string> => exact.superRefine(ofKind(...kinds));
const proofs = z.array(
  text.superRefine((proof, context) => {
    const error = proofError(proof, ["scope", "acr", "approval", "confirmation"]);
    if (error) context.addIssue(`"${proof}" ${error}`);
  }),
);
// Any value is taken, so that a table can test what a list or a missing value leads to.
const attributes = z.record(z.string(), z.custom<AttributeValue>()).optional();
const time = text
  .refine((value) => parseTime(value) !== undefined, "must be a date, or a time with its zone")
  .optional();
const target = z.strictObject({
  resource: text,
  action: text,
  classification: text,
  attributes,
  holds: z.array(exact).optional(),
  at: time,
});

const expectation = z.union([z.enum(["allow", "needs", "deny"]), z.strictObject({ needs: proofs.min(1) })], {
  error: "must be allow, deny, needs, or { needs: [proofs] }",
});
const caller = z.strictObject({
  tenant: exact,
  workload: named("workload").optional(),
  user: named("user").optional(),
  groups: z.array(named("group")).default([]),
  proofs: proofs.default([]),
  claims: attributes,
  at: time,
});
const tableSchema = z.strictObject({
  callers: z.record(z.string(), caller).refine((all) => Object.keys(all).length > 0, "must name a caller"),
  skills: z.array(exact).default([]),
  targets: z.record(z.string(), target).default({}),
  approvals: z.record(z.string(), text).default({}),
  at: time,
  expect: z.record(z.string(), z.record(z.string(), expectation).nullable()).nullish(),
});

export type Expectation = z.infer<typeof expectation>;

type Question = ReviewSubject & Pick<ReviewRequest, "holds" | "time"> & Pick<Case, "asApprover">;

/** One cell of a table. */
export interface Case {
  readonly file: string;
  readonly line: number;
  readonly name: string;
  readonly request: ReviewRequest;
  /** Set if the case asks whether the caller may approve the request, rather than make it. */
  readonly asApprover?: true;
  readonly expected: Expectation;
}

/** Returns a case for every caller with every skill and target. A case that the file does not list expects a denial. */
export function readTable(file: string, policy: Policy): Case[] {
  const { value, lineOf } = readYaml(file, tableSchema);
  const problems: Problem[] = [];
  const refuse = (path: string[], message: string): void =>
    void problems.push({ file, line: lineOf(path), message: printableLine(message) });

  const questions = new Map<string, Question>(value.skills.map((skill) => [skill, { skill }]));
  for (const [name, { holds, at, ...target }] of Object.entries(value.targets)) {
    if (questions.has(name)) refuse(["targets", name], `"${name}" is also a skill; give the target another name`);
    // An invalid target is denied to everyone, so a typo in it would make every unlisted case pass.
    const fault = policy.dataQuery(target);
    if (typeof fault === "string") refuse(["targets", name], `targets.${name}: ${fault}`);
    const held = holds && heldItemsOf(holds, policy.classifications);
    if (typeof held === "string") refuse(["targets", name, "holds"], `targets.${name}.holds: ${held}`);
    questions.set(name, { target, ...(typeof held === "object" && { holds: held }), ...(at && { time: at }) });
  }
  for (const [name, of] of Object.entries(value.approvals)) {
    const request = questions.get(of);
    if (questions.has(name))
      refuse(["approvals", name], `"${name}" is also a skill or a target; give the approval another name`);
    if (request) questions.set(name, { ...request, asApprover: true });
    else refuse(["approvals", name], `"${of}" is not among the skills or targets`);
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

  return Object.entries(value.callers).flatMap(([who, { proofs, at = value.at, ...names }]) => {
    const caller = { ...names, proofs: proofs.filter((proof) => !isApproval(proof)), actors: [] };
    const approvals = proofs.filter(isApproval);
    const row = expected.get(who);
    const rowLine = lineOf([row ? "expect" : "callers", who]);
    return [...questions].map(([what, { asApprover, ...asked }]) => ({
      file,
      line: row?.has(what) ? lineOf(["expect", who, what]) : rowLine,
      name: `${who} × ${what}`,
      request: { time: at, ...asked, caller, approvals },
      ...(asApprover && { asApprover }),
      expected: row?.get(what) ?? "deny",
    }));
  });
}
