/** A JSON Schema in a guard's file. */
import { z } from "zod";
import { messageOf } from "../core/errors.js";
import { isJsonObject } from "../core/json.js";

/** Zod reads these only beside a `type`, and otherwise lets anything through. */
const typedKeyword =
  /^(required|pattern|format|items|contains|propertyNames|multipleOf)$|(properties|items|length|imum)$/i;
const schemaMaps = ["properties", "patternProperties", "$defs", "definitions"];
const schemaLists = ["additionalProperties", "items", "prefixItems", "contains", "allOf", "anyOf", "oneOf"];

function uncheckedKeywords(schema: unknown): string[] {
  if (!isJsonObject(schema)) return [];
  const own = schema.type === undefined ? Object.keys(schema).filter((key) => typedKeyword.test(key)) : [];
  const inner = [
    ...schemaMaps.flatMap((key) => Object.values(schema[key] ?? {})),
    ...schemaLists.flatMap((key) => schema[key]),
  ];
  return own.concat(inner.flatMap(uncheckedKeywords));
}

const mapValues = (object: unknown, change: (value: unknown) => unknown): object =>
  Object.fromEntries(Object.entries(object ?? {}).map(([key, value]) => [key, change(value)]));

/** The schema with every object closed to the fields that it does not declare, unless it sets `additionalProperties` itself. */
function closed(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(closed);
  if (!isJsonObject(schema)) return schema;
  const result: Record<string, unknown> = { ...schema };
  for (const key of schemaMaps) if (key in schema) result[key] = mapValues(schema[key], closed);
  for (const key of schemaLists) if (key in schema) result[key] = closed(schema[key]);
  if (![schema.type].flat().includes("object")) return result;
  result.additionalProperties ??= false;
  // Zod requires only the fields that are under `properties`.
  const required = Array.isArray(schema.required) ? schema.required : [];
  const unlisted = required.map((field) => [field, result.additionalProperties || true]);
  result.properties = { ...Object.fromEntries(unlisted), ...(result.properties as object | undefined) };
  return result;
}

export interface GuardSchema {
  readonly source: Readonly<Record<string, unknown>>;
  readonly type: z.ZodType;
}

export const jsonSchema = z.record(z.string(), z.unknown()).transform((schema, context): GuardSchema => {
  const [unchecked] = uncheckedKeywords(schema);
  if (unchecked) context.addIssue(`has ${unchecked} with no type beside it, which would not be checked`);
  try {
    return { source: schema, type: z.fromJSONSchema(closed(schema) as typeof schema) };
  } catch (error) {
    context.addIssue(`is not a JSON Schema that can be checked (${messageOf(error)})`);
    return z.NEVER;
  }
});
