import type { StandardJSONSchemaV1 } from "@standard-schema/spec";
import { asJson, type JsonObject } from "../core/json.js";
import type { Schema } from "../core/schemas.js";

/** Returns the JSON Schema of the input or the output of `schema`, or undefined if its library cannot write one. */
export function jsonSchemaOf(schema: Schema, side: "input" | "output"): JsonObject | undefined {
  const { jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  try {
    return asJson(jsonSchema?.[side]({ target: "draft-2020-12" })) as JsonObject | undefined;
  } catch {
    // Transforms, dates and bytes have no JSON Schema. Such values are still validated.
    return undefined;
  }
}
