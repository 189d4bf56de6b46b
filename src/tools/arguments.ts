/** Checks a model's arguments against a tool's JSON Schema, so that `targets` gets only what the schema describes. */
import { Validator } from "@cfworker/json-schema";
import { isJsonObject } from "../core/json.js";

const maxProblems = 20;

/** Fills in the defaults that the tool would use, because the gate has to judge them like any other argument. */
function withDefaults(schema: unknown, value: unknown): unknown {
  if (!isJsonObject(schema)) return value;
  // Many schemas give `null` as the default of a field that does not take it.
  if (value === undefined) return structuredClone(schema.default ?? undefined);
  if (Array.isArray(value)) return value.map((item) => withDefaults(schema.items, item));
  if (!isJsonObject(value) || !isJsonObject(schema.properties)) return value;
  const fields = Object.entries(schema.properties)
    .map(([name, field]) => [name, withDefaults(field, Object.hasOwn(value, name) ? value[name] : undefined)])
    .filter(([, filled]) => filled !== undefined);
  return { ...value, ...Object.fromEntries(fields) };
}

/**
 * Returns the arguments with the schema's defaults.
 *
 * @throws An error for the model to read, if they do not fit the schema.
 */
export function checkedArguments(schema: object, input: unknown): unknown {
  // The validator writes to its schema, which may be frozen or shared.
  const { valid, errors } = new Validator(JSON.parse(JSON.stringify(schema)), "2020-12", false).validate(input);
  if (valid) return withDefaults(schema, input);
  const problems = errors.slice(0, maxProblems).map(({ instanceLocation, error }) => `${instanceLocation}: ${error}`);
  throw new TypeError(`The arguments do not fit the tool's schema, so it did not run.\n${problems.join("\n")}`);
}
