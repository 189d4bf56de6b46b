/** Checks the owner's answer to a callee's question, and decides which parts of it are passed to the callee. */
import { answerPart } from "../../client/messages.js";
import type { Question } from "../../client/waits.js";
import type { FieldViolation } from "../../core/errors.js";
import { looseName } from "../../core/field-name.js";
import { type Json, type JsonObject, pickKeys } from "../../core/json.js";
import type { Message, Part } from "../../gen/lf/a2a/v1/a2a.js";
import { brokenJsonIn, withJsonAsData } from "../../protocol/json-text.js";
import { dataOf, textOf } from "../../protocol/parts.js";
import { changedFields, givenIn } from "../../task/input.js";

/** Says what is wrong with an answer. `whole` is the input with every answer so far merged in. */
export type AnswerCheck = (answer: Json, whole: Json) => readonly FieldViolation[];

/** What a guard lets its caller answer with. `schema` is shown with a question that has none of its own. */
export interface AnswerRule {
  readonly check: AnswerCheck;
  readonly schema: JsonObject | undefined;
  /** The keys that the metadata of an answer may have, besides those of the question. */
  readonly metadata: readonly string[];
}

type Vetted = { readonly parts: Part[] } | { readonly refused: readonly FieldViolation[] };

/** `sent`: the first message, and then the answers before this one. */
export function vetAnswer(
  sent: readonly [Message, ...Message[]],
  answer: Message,
  question: Question,
  rule?: AnswerRule,
): Vetted {
  // The input has passed the gates as it is. An answer may add to it, but not redirect the callee. A callee may read
  // JSON text as data, so such text is held to the same rule.
  const asData = withJsonAsData(answer);
  const changed = changedFields(withJsonAsData(sent[0]), asData);
  if (changed.length > 0)
    return { refused: changed.map((field) => ({ field, description: "was given already, and cannot be changed" })) };
  if (!rule) {
    const marked = (part: Part): Part =>
      part.content?.$case === "data" && !part.metadata && question.metadata
        ? answerPart(question, part.content.value)
        : part;
    return { parts: (question.data === undefined ? answer : asData).parts.map(marked) };
  }
  const vetted = checked(sent.map(withJsonAsData), asData, question, rule);
  if (asData === answer || "parts" in vetted) return vetted;
  const asText = checked(sent, answer, question, rule);
  return "parts" in asText ? asText : vetted;
}

function checked(sent: readonly Message[], answer: Message, question: Question, rule: AnswerRule): Vetted {
  if (dataOf(answer.parts).length > 0 && textOf(answer.parts) !== undefined)
    return { refused: [{ field: "text", description: "cannot stand beside data" }] };
  const value = givenIn([answer]) ?? null;
  const refused = rule.check(value, givenIn([...sent, answer]) ?? null);
  if (refused.length > 0) {
    const broken = brokenJsonIn(textOf(answer.parts));
    return { refused: broken ? [broken, ...refused] : refused };
  }
  // Pass on only the checked value, and the metadata that the guard declares or the agent itself has used. The parts'
  // names are dropped, and so is a value that a later part replaced.
  const part = answerPart(question, value);
  // A key that names a field of the input keeps the agent's value, because the agent may read it as that field.
  const given = Object.keys(Object(dataOf(sent[0]?.parts ?? [])[0])).map(looseName);
  const asked = Object.keys(question.metadata ?? {}).filter((key) => !given.includes(looseName(key)));
  const own = pickKeys(answer.parts.at(-1)?.metadata, [...rule.metadata, ...asked]);
  return { parts: [own ? { ...part, metadata: { ...part.metadata, ...own } } : part] };
}
