/** JSON that travels as text, for callers and agents that send nothing else. */
import type { FieldViolation } from "../core/errors.js";
import { isJsonObject, type Json, measureJson } from "../core/json.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import { dataPart } from "./parts.js";
import { readValue } from "./proto-json-values.js";

/** Language models often put a Markdown fence around JSON, so one is allowed. */
function withoutFence(text: string): string {
  const trimmed = text.trim();
  const isFenced = trimmed.startsWith("```") && trimmed.endsWith("```");
  return isFenced ? trimmed.slice(3, -3).replace(/^json/i, "").trim() : trimmed;
}

/** Returns the violation for a text that starts like a JSON object, but is not valid JSON. */
export function brokenJsonIn(text = ""): FieldViolation | undefined {
  const json = withoutFence(text);
  try {
    if (json.startsWith("{")) JSON.parse(json);
    return undefined;
  } catch {
    return { field: "text", description: "starts like a JSON object, but is not valid JSON" };
  }
}

/** Returns the value of a text that is JSON, or undefined if it is not JSON that a data part could hold. */
export function jsonIn(text: string): Json | undefined {
  try {
    const value = JSON.parse(withoutFence(text));
    measureJson(value, "text");
    return readValue(value, "text") as Json;
  } catch {
    return undefined;
  }
}

/** Returns a data part for a text part that is a JSON object, and any other part unchanged. */
export function asDataPart(part: Part): Part {
  const { content, metadata } = part;
  const value = content?.$case === "text" && /^\s*[{`]/.test(content.value) ? jsonIn(content.value) : undefined;
  return isJsonObject(value) ? { ...dataPart(value), metadata } : part;
}

/** Applies `asDataPart` to each part. Returns the same message if that changes nothing. */
export function withJsonAsData(message: Message): Message {
  const parts = message.parts.map(asDataPart);
  return parts.every((part, index) => part === message.parts[index]) ? message : { ...message, parts };
}
