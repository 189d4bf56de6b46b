/** How a step's result or error is recorded, and what the skill gets back from the record. */
import { parse, stringify } from "devalue";
import { messageOf } from "../../core/errors.js";
import type { Json } from "../../core/json.js";
import { copyData } from "../../core/plain-data.js";
import type { StepResult } from "../../task/entries.js";

const ownBytes = (view: ArrayBufferView): ArrayBuffer =>
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength).slice().buffer;

/** Throws `UnsupportedValue` for a value that would not come back the same. */
export function recordValue(value: unknown): StepResult {
  if (value === undefined) return {};
  let isJson = true;
  const data = copyData(value, (each, { copy, refuse }) => {
    isJson = false;
    if (each instanceof Map || each instanceof Set) {
      const copied =
        each instanceof Map
          ? new Map(Array.from(each, ([key, item]) => [copy(key), copy(item)]))
          : new Set(Array.from(each, copy));
      // Two keys that were different objects may have one JSON form.
      return copied.size === each.size ? copied : refuse();
    }
    if (Buffer.isBuffer(each) || each instanceof ArrayBuffer || each instanceof RegExp) return each;
    // A view is stored with its whole buffer, which may hold other data.
    if (ArrayBuffer.isView(each)) return Reflect.construct(each.constructor, [ownBytes(each)]);
    return ["undefined", "number", "bigint", "string"].includes(typeof each) ? each : refuse();
  });
  if (isJson) return { value: data as Json };
  return { encoded: stringify(data, { Buffer: (each) => Buffer.isBuffer(each) && [each.toString("base64")] }) };
}

export function recordError(error: unknown): StepResult {
  const { name, code } = Object(error) as { name?: unknown; code?: unknown };
  return {
    error: {
      name: typeof name === "string" ? name : "Error",
      message: messageOf(error),
      code: typeof code === "string" || typeof code === "number" ? code : undefined,
    },
  };
}

/** Reads the result from a `stepped` entry, which a record keeps as text. */
export function parseResult(entry: string): StepResult {
  return (JSON.parse(entry) as { result: StepResult }).result;
}

/**
 * Returns the recorded value or throws the recorded error. The first run also gets its result this way, so the skill
 * cannot depend on anything that a replay would lack.
 */
export function replayResult(result: StepResult, cause?: unknown): unknown {
  if ("encoded" in result) return parse(result.encoded, { Buffer: ([text]) => Buffer.from(text, "base64") });
  if (!("error" in result)) return result.value;
  const { name, message, code } = result.error;
  throw Object.assign(new Error(message, { cause }), { name }, code === undefined ? {} : { code });
}
