/** A form made from a JSON Schema. An object gets a control for each property, and anything else gets one text box. */

import { labelOf } from "../../console/html/fields.js";
import { type Content, type Html, html, visible } from "../../console/html/html.js";
import { field, select } from "../../console/html/layout.js";
import { invalidField } from "../../core/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../core/json.js";

interface Control {
  /** The name in the form, which cannot collide with the form's own fields. */
  readonly name: string;
  readonly key: string;
  readonly schema: JsonObject;
  readonly isRequired: boolean;
}

const hasFields = (schema: JsonObject | undefined): schema is JsonObject & { properties: JsonObject } =>
  isJsonObject(schema?.properties);

function controlsOf(schema: JsonObject | undefined): Control[] {
  if (!hasFields(schema))
    return [{ name: "field-0", key: "message", schema: schema ?? { type: "string" }, isRequired: true }];
  return Object.entries(schema.properties).map(([key, property], index) => ({
    name: `field-${index}`,
    key,
    schema: isJsonObject(property) ? property : {},
    isRequired: Array.isArray(schema.required) && schema.required.includes(key),
  }));
}

const isText = ({ type }: JsonObject): boolean => type === "string";
const textOf = (value: Json | undefined, schema: JsonObject): string =>
  value === undefined ? "" : isText(schema) ? String(value) : JSON.stringify(value);

function inputOf({ name, key, schema, isRequired }: Control, text: string): Html {
  const choices = schema.type === "boolean" ? [true, false] : schema.enum;
  if (Array.isArray(choices)) {
    const label = (choice: Json): string => (typeof choice === "boolean" ? (choice ? "Yes" : "No") : String(choice));
    const options = choices.map((choice) => [textOf(choice, schema), label(choice)] as const);
    return select(name, [["", isRequired ? "Choose…" : "Not set"], ...options], text);
  }
  const common = html`id="${name}" name="${name}"`;
  if (schema.type === "number" || schema.type === "integer")
    return html`<input ${common} type="number" step="${schema.type === "integer" ? 1 : "any"}" value="${text}">`;
  const isLong = Number(schema.maxLength) > 200 || key === "message" || key === "text";
  return isText(schema) && !isLong
    ? html`<input ${common} value="${text}">`
    : html`<textarea ${common} rows="4">${text}</textarea>`;
}

/** `typed` is the form as it was sent, when it is shown again. Before that, `example` fills it. */
export function schemaForm(
  schema: JsonObject | undefined,
  example: Json | undefined,
  typed?: URLSearchParams,
): Content {
  return controlsOf(schema).map((control) => {
    const { name, key, schema: own, isRequired } = control;
    const suggested = hasFields(schema) ? (isJsonObject(example) ? example[key] : undefined) : example;
    const text = typed?.get(name) ?? textOf(suggested ?? own.default, own);
    const isJson = !own.enum && !["string", "number", "integer", "boolean"].includes(String(own.type));
    const hint = [typeof own.description === "string" && own.description, isJson && "Write it as JSON."].filter(
      Boolean,
    );
    const label = html`${visible(typeof own.title === "string" ? own.title : labelOf(key))}${!isRequired && " (optional)"}`;
    return field(name, label, inputOf(control, text), hint.length > 0 && visible(hint.join(" ")));
  });
}

/** Reads the form. An empty control is left out, so that the skill's schema applies its default or asks for it. */
export function readSchemaForm(schema: JsonObject | undefined, form: URLSearchParams): Json {
  const entries = controlsOf(schema).flatMap(({ name, key, schema: own }): [string, Json][] => {
    const text = (form.get(name) ?? "").replaceAll("\r\n", "\n");
    if (text === "") return [];
    if (isText(own)) return [[key, text]];
    // A browser takes numbers that JSON does not, such as ".5".
    const isNumber = (own.type === "number" || own.type === "integer") && Number.isFinite(Number(text));
    try {
      return [[key, isNumber ? Number(text) : JSON.parse(text)]];
    } catch {
      throw invalidField(labelOf(key), "is not valid JSON");
    }
  });
  return hasFields(schema) ? Object.fromEntries(entries) : (entries[0]?.[1] ?? "");
}
