/** Prompts the user in the terminal for the input that a task is waiting for. */
import { createInterface } from "node:readline";
import type { Question } from "../../client/waits.js";
import { isJsonObject, type Json, type JsonObject, setKey } from "../../core/json.js";
import { printableLine } from "../../core/printable.js";

const member = (object: Json | undefined, key: string): Json | undefined =>
  isJsonObject(object) && Object.hasOwn(object, key) ? object[key] : undefined;

function schemaAt(schema: Json | undefined, field: string): Json | undefined {
  return field.split(".").reduce((at, key) => member(member(at, "properties"), key), schema);
}

/** Expands a missing object into the dotted paths of its required fields. */
function leavesOf(field: string, schema: Json | undefined): string[] {
  const required = member(schema, "required");
  if (!Array.isArray(required) || required.length === 0 || field.split(".").length > 8) return [field];
  return required.map(String).flatMap((key) => leavesOf(`${field}.${key}`, member(member(schema, "properties"), key)));
}

/** Returns the fields to prompt for. The list is empty if the answer is a single value. */
export function fieldsOf({ fields, schema }: Question): string[] {
  // "data" and "text" name the whole answer, unless the schema has such a field.
  const parts = fields.filter((field) => !["data", "text"].includes(field) || schemaAt(schema, field));
  return parts.flatMap((field) => leavesOf(field, schemaAt(schema, field)));
}

/** Builds a nested object from pairs of dotted path and value. */
export function answerOf(values: readonly (readonly [string, Json])[]): JsonObject {
  const answer: JsonObject = {};
  for (const [field, value] of values) {
    const keys = field.split(".");
    const last = keys.pop() as string;
    const parent = keys.reduce((object, key) => {
      if (!isJsonObject(member(object, key))) setKey(object, key, {});
      return object[key] as JsonObject;
    }, answer);
    setKey(parent, last, value);
  }
  return answer;
}

/**
 * Keeps typed input as a string unless the schema requires another type, so that a postcode does not become a number.
 */
function typedValue(text: string, schema: Json | undefined): Json {
  const options = member(schema, "anyOf");
  const types = (Array.isArray(options) ? options : [schema]).flatMap((option) => member(option, "type") ?? "string");
  if (types.includes("string")) return text;
  if (types.includes("boolean") && /^(y|yes|n|no)$/i.test(text)) return /^y/i.test(text);
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function labelOf(field: string, schema: Json | undefined): string {
  const choices = member(schema, "enum");
  const type = member(schema, "type");
  const hint = Array.isArray(choices) ? choices.join(", ") : type !== "string" && type;
  return printableLine(`${field}${hint ? ` (${hint})` : ""}: `);
}

/** Prompts for the answer to a question. Returns undefined if the user quits with Ctrl-C or Ctrl-D. */
export async function askPerson(question: Question): Promise<Json | undefined> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const lines = terminal[Symbol.asyncIterator]();
  const ask = async (field: string, schema: Json | undefined): Promise<Json | undefined> => {
    terminal.setPrompt(labelOf(field, schema));
    terminal.prompt();
    const { done, value } = await lines.next();
    return done ? undefined : typedValue(value, schema);
  };
  try {
    const fields = fieldsOf(question);
    // An agent that asks with data expects data, so JSON that is typed in is sent as that.
    const schema = question.schema ?? (question.data === undefined ? undefined : { type: "object" });
    if (fields.length === 0) return await ask("Answer", schema);
    const values: [string, Json][] = [];
    for (const field of fields) {
      const value = await ask(field, schemaAt(question.schema, field));
      if (value === undefined) return undefined;
      values.push([field, value]);
    }
    return answerOf(values);
  } finally {
    terminal.close();
  }
}
