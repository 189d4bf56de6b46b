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
import { brokenJsonIn, withJsonAsData } from "../protocol/json-text.js";
import { dataOf, textOf } from "../protocol/parts.js";
import { jsonSchemaOf } from "../skill/json-schema.js";

export type Reading =
  | { readonly kind: "value"; readonly value: unknown }
  /**
   * `unread` is set if the caller's text was not used as input. It lists every field that the text may have been meant
   * for.
   */
  | { readonly kind: "missing"; readonly fields: readonly string[]; readonly unread?: readonly string[] }
  | { readonly kind: "invalid"; readonly violations: readonly FieldViolation[] };

const maxFieldsNamed = 20;

/**
 * Merges `later` into `earlier`, field by field. It modifies `earlier` if both are objects, and copies whatever it
 * takes from `later`.
 */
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

/**
 * Zod reports a failed union as one issue that contains the issues of each option. If one option failed only because
 * fields are missing, returns that option's issues instead.
 */
function expandUnionIssue(data: unknown, issue: StandardSchemaV1.Issue): readonly StandardSchemaV1.Issue[] {
  const { errors = [] } = issue as { errors?: StandardSchemaV1.Issue[][] };
  const choices = errors.map((issues) =>
    issues.map((each) => ({ ...each, path: [...keysOf(issue), ...keysOf(each)] })),
  );
  return choices.find((issues) => issues.length > 0 && issues.every((each) => isAbsent(data, each))) ?? [issue];
}

function validate(schema: Schema, data: unknown, rootName: string): MaybePromise<Reading> {
  return andThen(schema["~standard"].validate(data), (result) => readingOf(result, data, rootName));
}

function readingOf(result: StandardSchemaV1.Result<unknown>, data: unknown, rootName: string): Reading {
  if (!result.issues) return { kind: "value", value: result.value };
  const issues = result.issues.flatMap((issue) => expandUnionIssue(data, issue));
  const wrong = issues.filter((issue) => !isAbsent(data, issue));
  if (wrong.length > 0) return { kind: "invalid", violations: violationsOf(wrong, rootName, []) };
  return { kind: "missing", fields: [...new Set(violationsOf(issues, rootName, []).map(({ field }) => field))] };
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
  /**
   * True for the answer to a question. Text that the schema does not accept is then refused, with no request for
   * fields.
   */
  readonly isAnswer?: boolean;
  /** True if the skill has already run on these messages. It is then too late to ask what their text meant. */
  readonly wasTaken?: boolean;
}

/**
 * Reads a value from the messages. Without a schema, the value is the last message's text. With a schema, text that is a
 * JSON object counts as data. Other text that was not used leads to a request for the fields, so that defaults never
 * silently replace what the caller wrote.
 */
export function readInput(
  schema: Schema | undefined,
  messages: readonly Message[],
  options: ReadOptions = {},
): MaybePromise<Reading> {
  if (!schema) return { kind: "value", value: textIn(messages) ?? "" };
  const asData = messages.map(withJsonAsData);
  const reading = readWithSchema(schema, asData, options);
  if (asData.at(-1) === messages.at(-1) || dataIn(messages) !== undefined) return reading;
  // A schema that takes a string, and not this object, gets the text as it was written.
  return Promise.resolve(reading).then(async (result) => {
    const asText = result.kind === "value" ? result : await validate(schema, textIn(messages), "text");
    return asText.kind === "value" ? asText : result;
  });
}

function readWithSchema(schema: Schema, messages: readonly Message[], options: ReadOptions): MaybePromise<Reading> {
  const text = textIn(messages);
  const data = dataIn(messages);
  const hasText = !options.wasTaken && text !== undefined && text.trim() !== "";
  if (data === undefined) return readWithoutData(schema, text, hasText, options);
  const reading = validate(schema, data, "data");
  if (!hasText) return reading;
  // A skill can read the text of its first message itself, but it never sees the text of a later message.
  const reachesSkill = messages.length === 1 && !options.isAnswer;
  return andThen(reading, (result) =>
    reachesSkill && usesCallerData(result, data) ? result : requestDefaultedFields(result, schema, data),
  );
}

/** Validates the text against the schema. If the schema expects an object instead, reports which fields are missing. */
async function readWithoutData(
  schema: Schema,
  text: string | undefined,
  hasText: boolean,
  { isAnswer }: ReadOptions,
): Promise<Reading> {
  const fromText = text === undefined ? undefined : await validate(schema, text, "text");
  if (fromText?.kind === "value") return fromText;
  const empty = await validate(schema, {}, "data");
  const takesFields =
    empty.kind === "missing" || (empty.kind === "value" && typeof empty.value === "object" && !(fromText && isAnswer));
  const broken = !takesFields && brokenJsonIn(text);
  if (broken && fromText?.kind === "invalid") return { kind: "invalid", violations: [broken, ...fromText.violations] };
  if (!takesFields) return fromText ?? { kind: "missing", fields: ["data"] };
  const known = fieldsOf(schema);
  // If the schema has no fields, the text cannot have been meant for one.
  if (!hasText || (empty.kind === "value" && known?.length === 0)) return empty;
  const required = empty.kind === "missing" ? empty.fields : [];
  const all = [
    ...new Set([...required, ...(known ?? []), ...(empty.kind === "value" ? addedFields({}, empty.value) : [])]),
  ];
  const unread = all.length > 0 ? all : ["data"];
  return { kind: "missing", fields: required.length > 0 ? required : unread, unread };
}

/** Whether the caller's data gave any of the value's fields, so that it is not made of defaults alone. */
function usesCallerData(reading: Reading, data: Json): boolean {
  if (reading.kind !== "value" || !isJsonObject(data)) return true;
  return Object.keys(data).some((field) => Object.hasOwn(Object(reading.value), field));
}

/**
 * Reports the fields that the schema filled with defaults as missing, because the caller's text may have been meant for
 * one of them.
 */
function requestDefaultedFields(reading: Reading, schema: Schema, data: Json): Reading {
  if (reading.kind === "missing") {
    const open = (fieldsOf(schema) ?? []).filter((field) => !Object.hasOwn(Object(data), field));
    return { ...reading, unread: [...new Set([...reading.fields, ...open])].slice(0, maxFieldsNamed) };
  }
  if (reading.kind !== "value") return reading;
  const filled = addedFields(data, reading.value);
  const known = filled.length > 0 ? fieldsOf(schema) : undefined;
  // A transform may add fields that no caller could have given.
  const fields = filled.filter((field) => known?.includes(field.replace(/\..*/s, "")) ?? true);
  const named = fields.slice(0, maxFieldsNamed);
  return named.length > 0 ? { kind: "missing", fields: named, unread: named } : reading;
}

/** Returns the names of a schema's fields, or undefined if the schema does not list them or accepts any field. */
function fieldsOf(schema: Schema): string[] | undefined {
  const { type, properties = {}, additionalProperties } = jsonSchemaOf(schema, "input") ?? {};
  const fields = Object.keys(properties ?? {});
  return type === "object" && (fields.length > 0 || !additionalProperties) ? fields : undefined;
}

/** The paths of the fields that `value` has and `given` did not. */
function addedFields(given: unknown, value: unknown, path = ""): string[] {
  if (typeof given !== "object" || given === null || typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, member]) => {
    if (Object.hasOwn(given, key)) return addedFields((given as JsonObject)[key], member, `${path}${key}.`);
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
