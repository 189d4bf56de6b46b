/** Checks the owner's answer to a callee's question, and decides which parts of it are passed to the callee. */
import { inputPart } from "../../client/messages.js";
import type { FieldViolation } from "../../core/errors.js";
import type { Json, JsonObject } from "../../core/json.js";
import type { Message, Part } from "../../gen/lf/a2a/v1/a2a.js";
import { dataOf, textOf } from "../../protocol/parts.js";
import { changedFields, givenIn } from "../../task/input.js";

/** Says what is wrong with an answer. `whole` is the input with every answer so far merged in. */
export type AnswerCheck = (answer: Json, whole: Json) => readonly FieldViolation[];

/** What a guard lets its caller answer with. `schema` is shown with a question that has none of its own. */
export interface AnswerRule {
  readonly check: AnswerCheck;
  readonly schema: JsonObject | undefined;
}

type Vetted = { readonly parts: Part[] } | { readonly refused: readonly FieldViolation[] };

/** `sent`: the first message, and then the answers before this one. */
export function vetAnswer(sent: readonly [Message, ...Message[]], answer: Message, check?: AnswerCheck): Vetted {
  // The input has passed the gates as it is. An answer may add to it, but not redirect the callee.
  const changed = changedFields(sent[0], answer);
  if (changed.length > 0)
    return { refused: changed.map((field) => ({ field, description: "was given already, and cannot be changed" })) };
  if (!check) return { parts: answer.parts };
  if (dataOf(answer.parts).length > 0 && textOf(answer.parts) !== undefined)
    return { refused: [{ field: "text", description: "cannot stand beside data" }] };
  const value = givenIn([answer]) ?? null;
  const refused = check(value, givenIn([...sent, answer]) ?? null);
  // Pass on only the checked value. The parts' names and metadata are dropped, and so is a value that a later part
  // replaced.
  return refused.length > 0 ? { refused } : { parts: [inputPart(value)] };
}
