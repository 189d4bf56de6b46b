/** What a caller may answer a guarded agent with. An answer comes after the gates, so whatever is not declared is refused. */
import type { z } from "zod";
import type { FieldViolation } from "../core/errors.js";
import { isJsonObject, type Json } from "../core/json.js";
import { violationsOf } from "../core/violations.js";
import type { AnswerCheck } from "../runtime/delegation/answers.js";

/** A check that holds each answer, by itself, to `schema`. */
export function fitting(schema: z.ZodType): (value: Json) => FieldViolation[] {
  return (value) =>
    violationsOf(schema.safeParse(value).error?.issues ?? [], typeof value === "string" ? "text" : "data", []);
}

/** A check that takes only more of the input: text after text, or the `declared` fields, with the whole still valid. */
export function extending(input: z.ZodType, declared: readonly string[]): AnswerCheck {
  return (answer, whole) => {
    if (typeof answer === "string" && typeof whole !== "string")
      return [{ field: "text", description: "this skill takes data alone" }];
    const unknown = isJsonObject(answer) ? Object.keys(answer).find((field) => !declared.includes(field)) : undefined;
    if (unknown === undefined) return fitting(input)(whole);
    return [{ field: unknown.slice(0, 200), description: "is not a field of this skill's input" }];
  };
}
