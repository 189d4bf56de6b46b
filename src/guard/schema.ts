/** A JSON Schema in a guard's file. */
import { z } from "zod";
import { messageOf } from "../core/errors.js";
import { isJsonObject, type JsonObject } from "../core/json.js";

/** Zod reads these only beside a `type`, and otherwise lets anything through. */
const typedKeyword =
  /^(required|pattern|format|items|contains|propertyNames|multipleOf)$|(properties|items|length|imum)$/i;
const schemaMaps = ["properties", "patternProperties", "$defs", "definitions"];
const combinators = ["allOf", "anyOf", "oneOf"];
const schemaLists = ["additionalProperties", "items", "prefixItems", "additionalItems", "contains", ...combinators];
const scalar = { type: ["string", "number", "boolean", "null"] };

const hasType = (schema: JsonObject, type: string): boolean => [schema.type].flat().includes(type);

/** Whether a schema refuses anything at all. */
const constrains = (schema: unknown): boolean =>
  schema === false ||
  (isJsonObject(schema) && ["type", "$ref", "enum", "const", "not", ...combinators].some((key) => key in schema));

/** What Zod would leave unchecked in this schema itself. */
function ownGap(schema: JsonObject): string | undefined {
  const typed = Object.keys(schema).find((key) => typedKeyword.test(key));
  const overriding = ["$ref", "enum", "const"].find((key) => key in schema);
  const [first, second] = combinators.filter((key) => key in schema);
  if (typed && overriding) return `${typed} beside ${overriding}`;
  if (typed && schema.type === undefined) return `${typed} with no type beside it`;
  if (first && "$ref" in schema) return `${first} beside $ref`;
  if (second && schema.type === undefined) return `${second} beside ${first} with no type`;
  if ("dependencies" in schema) return "dependencies";
  if (hasType(schema, "array") && !overriding && !("items" in schema || "prefixItems" in schema))
    return "an array with no items";
  const choices = ["anyOf", "oneOf"].flatMap((key) => schema[key] ?? []);
  return choices.every(constrains) ? undefined : "a choice that takes anything";
}

function gapsIn(schema: unknown): string[] {
  if (!isJsonObject(schema)) return [];
  const inner = [
    ...schemaMaps.flatMap((key) => Object.values(schema[key] ?? {})),
    ...schemaLists.flatMap((key) => schema[key]),
  ];
  return [...inner.map(gapsIn), ownGap(schema) ?? []].flat();
}

const mapValues = (object: unknown, change: (value: unknown) => unknown): object =>
  Object.fromEntries(Object.entries(object ?? {}).map(([key, value]) => [key, change(value)]));

/** The schema with every object and tuple closed to what it does not declare, unless it opens itself. */
function closed(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(closed);
  if (!isJsonObject(schema)) return schema;
  const result: Record<string, unknown> = { ...schema };
  for (const key of schemaMaps) if (key in schema) result[key] = mapValues(schema[key], closed);
  for (const key of schemaLists) if (key in schema) result[key] = closed(schema[key]);
  // Zod takes a field that any member of an allOf takes, so one that only describes would open the others.
  if (Array.isArray(result.allOf)) result.allOf = result.allOf.filter(constrains);
  if ("prefixItems" in schema) result.items ??= false;
  if (Array.isArray(schema.items)) result.additionalItems ??= false;
  if (!hasType(schema, "object")) return result;
  result.additionalProperties ??= false;
  // Zod requires only the fields that are under `properties`.
  const required = Array.isArray(schema.required) ? schema.required : [];
  const unlisted = required.map((field) => [field, result.additionalProperties || scalar]);
  result.properties = { ...Object.fromEntries(unlisted), ...(result.properties as object | undefined) };
  return result;
}

export interface GuardSchema {
  readonly source: Readonly<Record<string, unknown>>;
  readonly type: z.ZodType;
}

export const jsonSchema = z.record(z.string(), z.unknown()).transform((schema, context): GuardSchema => {
  const [gap] = gapsIn(schema);
  if (gap) context.addIssue(`has ${gap}, which would not be checked`);
  try {
    return { source: schema, type: z.fromJSONSchema(closed(schema) as typeof schema) };
  } catch (error) {
    context.addIssue(`is not a JSON Schema that can be checked (${messageOf(error)})`);
    return z.NEVER;
  }
});
