/** Converts a JSON Schema in a guard file to a Zod schema, and refuses constructs that Zod would not enforce. */

import { z } from "zod";
import { messageOf } from "../core/errors.js";
import { isJsonObject, type JsonObject } from "../core/json.js";
import { mapValues } from "../core/map-values.js";

/** Zod enforces these keywords only if the schema also has a `type`. Otherwise it accepts any value. */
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

/** Describes a construct in this schema that Zod would not enforce, if there is one. Subschemas are not searched. */
function ownUncheckedPart(schema: JsonObject): string | undefined {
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

function uncheckedPartsIn(schema: unknown): string[] {
  if (!isJsonObject(schema)) return [];
  const inner = [
    ...schemaMaps.flatMap((key) => Object.values(schema[key] ?? {})),
    ...schemaLists.flatMap((key) => schema[key]),
  ];
  return [...inner.map(uncheckedPartsIn), ownUncheckedPart(schema) ?? []].flat();
}

/** Makes every object and tuple refuse undeclared members, unless the schema explicitly allows them. */
function closeSchema(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(closeSchema);
  if (!isJsonObject(schema)) return schema;
  const result: Record<string, unknown> = { ...schema };
  for (const key of schemaMaps)
    if (key in schema) result[key] = mapValues((schema[key] ?? {}) as JsonObject, closeSchema);
  for (const key of schemaLists) if (key in schema) result[key] = closeSchema(schema[key]);
  // Zod accepts a field if any member of an `allOf` accepts it, so a member without constraints would accept all.
  if (Array.isArray(result.allOf)) result.allOf = result.allOf.filter(constrains);
  if ("prefixItems" in schema) result.items ??= false;
  if (Array.isArray(schema.items)) result.additionalItems ??= false;
  if (!hasType(schema, "object")) return result;
  result.additionalProperties ??= false;
  // Zod enforces `required` only for the fields under `properties`, so the other required fields are added there.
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
  const [unchecked] = uncheckedPartsIn(schema);
  if (unchecked) context.addIssue(`has ${unchecked}, which would not be checked`);
  try {
    return { source: schema, type: z.fromJSONSchema(closeSchema(schema) as typeof schema) };
  } catch (error) {
    context.addIssue(`is not a JSON Schema that can be checked (${messageOf(error)})`);
    return z.NEVER;
  }
});
