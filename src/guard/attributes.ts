/** The attributes of a guard's targets. Each is a constant, or is taken from the input as `{field}`. */

import { z } from "zod";
import { type Attributes, type AttributeType, attributeName, valueIn } from "../core/attributes.js";
import type { Target } from "../core/decision.js";
import { mapValues } from "../core/map-values.js";
import type { GuardSchema } from "./schema.js";

export const placeholder = /\{(\w+)\}/g;
const wholeField = /^\{(\w+)\}$/;

/** The fields of the input that a text names as `{field}`, in order. */
export const fieldsIn = (text: string): string[] =>
  Array.from(text.matchAll(placeholder), ([, field]) => field as string);

export const hasStrayBrace = (text: string): boolean => /[{}]/.test(text.replace(placeholder, ""));

const template = z
  .union([z.string(), z.number(), z.boolean()], { error: 'must be a constant, or a field in quotes, as in "{amount}"' })
  .refine((value) => !hasStrayBrace(String(value)), "names a field of the input as {field}");

export const attributeTemplates = z.record(z.string().regex(attributeName), template);

const templatesOf = (targets: readonly Target[]): [string, unknown][] =>
  targets.flatMap(({ attributes = {} }) => Object.entries(attributes));

/** The fields of the input that the attributes are taken from. */
export function attributeFields(targets: readonly Target[]): string[] {
  return templatesOf(targets).flatMap(([, value]) => fieldsIn(String(value)));
}

/** A field that stands alone keeps its type. If a field is missing or is a list, so is the attribute. */
export function fillAttributes(templates: Attributes, input: unknown): Attributes {
  const fill = (value: Attributes[string]): Attributes[string] => {
    if (typeof value !== "string") return value;
    const fields = fieldsIn(value).map((field) => valueIn(input as Attributes, field));
    if (wholeField.test(value)) return fields[0];
    return fields.includes(null) ? null : value.replace(placeholder, () => String(fields.shift()));
  };
  return mapValues(templates, fill);
}

/** Returns the attributes' types for `warden policy check`, or undefined if the input's schema does not tell them all. */
export function attributeTypes(
  targets: readonly Target[],
  input: GuardSchema["source"] | undefined,
): Record<string, AttributeType> | undefined {
  const properties = input?.properties as Record<string, { type?: unknown } | undefined> | undefined;
  const types = templatesOf(targets).map(([name, value]) => {
    const field = wholeField.exec(String(value))?.[1];
    const type = field && input ? properties?.[field]?.type : typeof value;
    return [name, type === "integer" ? "number" : type];
  });
  const isKnown = types.every(([, type]) => type === "string" || type === "number" || type === "boolean");
  return isKnown ? Object.fromEntries(types) : undefined;
}
