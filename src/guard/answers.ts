/**
 * Validates a caller's answers to a guarded agent's questions. An answer arrives after the gates have run, so anything
 * that the guard file does not declare is refused.
 */
import type { z } from "zod";
import type { FieldViolation } from "../core/errors.js";
import { isJsonObject, type Json } from "../core/json.js";
import { violationsOf } from "../core/violations.js";
import type { AnswerCheck } from "../runtime/delegation/answers.js";

/** Returns a check that validates each answer on its own against `schema`. */
export function schemaCheck(schema: z.ZodType): (value: Json) => FieldViolation[] {
  return (value) =>
    violationsOf(schema.safeParse(value).error?.issues ?? [], typeof value === "string" ? "text" : "data", []);
}

/**
 * Returns a check that accepts only additions to the input: more text for a text input, or `declared` fields. The
 * combined input must still be valid.
 */
export function inputExtensionCheck(input: z.ZodType, declared: readonly string[]): AnswerCheck {
  return (answer, whole) => {
    if (typeof answer === "string" && typeof whole !== "string")
      return [{ field: "text", description: "this skill takes data alone" }];
    const unknown = isJsonObject(answer) ? Object.keys(answer).find((field) => !declared.includes(field)) : undefined;
    if (unknown === undefined) return schemaCheck(input)(whole);
    return [{ field: unknown.slice(0, 200), description: "is not a field of this skill's input" }];
  };
}
