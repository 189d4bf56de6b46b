/** Turns a caller's messages into the value that a schema asks for. */

import { isDeepStrictEqual } from "node:util";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { FieldViolation } from "../core/errors.js";
import { looseName } from "../core/field-name.js";
import { isJsonObject, type Json, type JsonObject, setKey } from "../core/json.js";
import { andThen, type MaybePromise } from "../core/maybe-promise.js";
import type { Schema } from "../core/schemas.js";
import { keysOf, violationsOf } from "../core/violations.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";
import { dataOf, textOf } from "../protocol/parts.js";
import { jsonSchemaOf } from "../skill/json-schema.js";

export type Reading =
  | { readonly kind: "value"; readonly value: unknown }
  /** `unread`: the caller's words were not taken as input. It names every field that they may have been meant for. */
  | { readonly kind: "missing"; readonly fields: readonly string[]; readonly unread?: readonly string[] }
  | { readonly kind: "invalid"; readonly violations: readonly FieldViolation[] };

const maxFieldsNamed = 20;

/** Later data adds to earlier data, field by field. The result shares nothing with either. */
function merge(earlier: Json | undefined, later: Json): Json {
  if (Array.isArray(later)) return later.map((item) => merge(undefined, item));
  if (!isJsonObject(later)) return later;
  const merged: JsonObject = isJsonObject(earlier) ? earlier : {};
  for (const key of Object.keys(later)) {
    setKey(merged, key, merge(Object.hasOwn(merged, key) ? merged[key] : undefined, later[key] as Json));
  }
  return merged;
}

function isAbsent(data: unknown, issue: StandardSchemaV1.Issue): boolean {
  const member = (value: unknown, key: PropertyKey): unknown =>
    Object.hasOwn(Object(value), key) ? Object(value)[key] : undefined;
  return keysOf(issue).reduce(member, data) === undefined;
}

/** Zod reports a union as one issue that holds each choice's. One choice that only lacks fields speaks for it. */
function unfolded(data: unknown, issue: StandardSchemaV1.Issue): readonly StandardSchemaV1.Issue[] {
  const { errors = [] } = issue as { errors?: StandardSchemaV1.Issue[][] };
  const choices = errors.map((issues) =>
    issues.map((each) => ({ ...each, path: [...keysOf(issue), ...keysOf(each)] })),
  );
  return choices.find((issues) => issues.length > 0 && issues.every((each) => isAbsent(data, each))) ?? [issue];
}

function validate(schema: Schema, data: unknown, whole: string): MaybePromise<Reading> {
  return andThen(schema["~standard"].validate(data), (result) => readingOf(result, data, whole));
}

function readingOf(result: StandardSchemaV1.Result<unknown>, data: unknown, whole: string): Reading {
  if (!result.issues) return { kind: "value", value: result.value };
  const issues = result.issues.flatMap((issue) => unfolded(data, issue));
  const wrong = issues.filter((issue) => !isAbsent(data, issue));
  if (wrong.length > 0) return { kind: "invalid", violations: violationsOf(wrong, whole, []) };
  return { kind: "missing", fields: [...new Set(violationsOf(issues, whole, []).map(({ field }) => field))] };
}

function dataIn(messages: readonly Message[]): Json | undefined {
  return messages.reduce<Json | undefined>((data, { parts }) => dataOf(parts).reduce(merge, data), undefined);
}

const textIn = (messages: readonly Message[]): string | undefined => textOf(messages.at(-1)?.parts ?? []);

/** What the caller gave, before any schema: the data of all the messages, or else the last one's text. */
export function givenIn(messages: readonly Message[] = []): Json | undefined {
  const data = dataIn(messages);
  return data === undefined ? textIn(messages) : data;
}

export interface ReadOptions {
  /** For the answer to a question: words that the schema does not take are refused, and not asked about. */
  readonly isAnswer?: boolean;
  /** The skill has run on these messages before, so it is too late to ask what their words meant. */
  readonly wasTaken?: boolean;
}

/** Without a schema the value is the last message's text. With one, defaults never stand in for words that were not read. */
export function readInput(
  schema: Schema | undefined,
  messages: readonly Message[],
  options: ReadOptions = {},
): MaybePromise<Reading> {
  const text = textIn(messages);
  if (!schema) return { kind: "value", value: text ?? "" };
  const data = dataIn(messages);
  const hasWords = !options.wasTaken && text !== undefined && text.trim() !== "";
  if (data === undefined) return readWithoutData(schema, text, hasWords, options);
  const reading = validate(schema, data, "data");
  if (!hasWords) return reading;
  // A skill can read the words of its first message by itself, but those of a later one reach nobody.
  const reachesSkill = messages.length === 1 && !options.isAnswer;
  return andThen(reading, (result) =>
    reachesSkill && usesAny(result, data) ? result : unlessDefaulted(result, schema, data),
  );
}

/** The schema is offered the text. If it wants fields instead, it says which. */
async function readWithoutData(
  schema: Schema,
  text: string | undefined,
  hasWords: boolean,
  { isAnswer }: ReadOptions,
): Promise<Reading> {
  const worded = text === undefined ? undefined : await validate(schema, text, "text");
  if (worded?.kind === "value") return worded;
  const empty = await validate(schema, {}, "data");
  const takesFields =
    empty.kind === "missing" || (empty.kind === "value" && typeof empty.value === "object" && !(worded && isAnswer));
  if (!takesFields) return worded ?? { kind: "missing", fields: ["data"] };
  const known = fieldsOf(schema);
  // Words cannot have been meant for a schema that has no field at all.
  if (!hasWords || (empty.kind === "value" && known?.length === 0)) return empty;
  const required = empty.kind === "missing" ? empty.fields : [];
  const all = [
    ...new Set([...required, ...(known ?? []), ...(empty.kind === "value" ? filledIn({}, empty.value) : [])]),
  ];
  const unread = all.length > 0 ? all : ["data"];
  return { kind: "missing", fields: required.length > 0 ? required : unread, unread };
}

/** Whether the caller's data gave any of the value's fields, so that it is not made of defaults alone. */
function usesAny(reading: Reading, data: Json): boolean {
  if (reading.kind !== "value" || !isJsonObject(data)) return true;
  return Object.keys(data).some((field) => Object.hasOwn(Object(reading.value), field));
}

/** Asks about the fields that the schema filled in, since the caller's words may have been meant for one of them. */
function unlessDefaulted(reading: Reading, schema: Schema, data: Json): Reading {
  if (reading.kind === "missing") {
    const open = (fieldsOf(schema) ?? []).filter((field) => !Object.hasOwn(Object(data), field));
    return { ...reading, unread: [...new Set([...reading.fields, ...open])].slice(0, maxFieldsNamed) };
  }
  if (reading.kind !== "value") return reading;
  const filled = filledIn(data, reading.value);
  const known = filled.length > 0 ? fieldsOf(schema) : undefined;
  // A transform may add fields that no caller could have given.
  const fields = filled.filter((field) => known?.includes(field.replace(/\..*/s, "")) ?? true);
  const named = fields.slice(0, maxFieldsNamed);
  return named.length > 0 ? { kind: "missing", fields: named, unread: named } : reading;
}

/** The fields that a schema takes. Undefined if it does not say, or takes any. */
function fieldsOf(schema: Schema): string[] | undefined {
  const { type, properties = {}, additionalProperties } = jsonSchemaOf(schema, "input") ?? {};
  const fields = Object.keys(properties ?? {});
  return type === "object" && (fields.length > 0 || !additionalProperties) ? fields : undefined;
}

/** The paths of the fields that `value` has and `given` did not. */
function filledIn(given: unknown, value: unknown, path = ""): string[] {
  if (typeof given !== "object" || given === null || typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, member]) => {
    if (Object.hasOwn(given, key)) return filledIn((given as JsonObject)[key], member, `${path}${key}.`);
    return member === undefined ? [] : [path + key];
  });
}

/** The fields of `first`'s data that `later`'s would overwrite, under their own names or another spelling. */
export function changedFields(first: Message, later: Message): string[] {
  const differences = (before: Json | undefined, after: Json | undefined, path: string[]): string[] => {
    if (before === undefined || isDeepStrictEqual(before, after)) return [];
    if (!isJsonObject(before) || !isJsonObject(after)) return [path.join(".") || "data"];
    const given = new Set(Object.keys(before).map(looseName));
    return Object.keys(after).flatMap((key) => {
      if (Object.hasOwn(before, key)) return differences(before[key], after[key], [...path, key]);
      return given.has(looseName(key)) ? [[...path, key].join(".")] : [];
    });
  };
  return dataOf(later.parts).flatMap((data) => differences(dataOf(first.parts)[0], data, []));
}
