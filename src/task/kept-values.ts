/**
 * Ensures that the skill runs on the same values that an approver saw. A schema runs again whenever a task resumes, and
 * could then produce a different value: it may read the clock or a database, or its code may have changed.
 */
import { isDeepStrictEqual } from "node:util";
import { parse, stringify } from "devalue";
import { describeData } from "../core/plain-data.js";
import type { TaskLog } from "./log.js";

/** Returns undefined for a value that would not decode to an equal value, such as an instance of a class. */
function encode(value: unknown): string | undefined {
  try {
    const encoded = stringify(value);
    return isDeepStrictEqual(parse(encoded), value) ? encoded : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Records the value of the input or of an answer. If it differs from the recorded one, earlier approvals are void.
 * `code` is the skill's fingerprint.
 */
export function keepValue(log: TaskLog, question: string, given: unknown, code: string): void {
  const value = describeData(given);
  if (isDeepStrictEqual(log.record.values.get(question)?.value, value)) return;
  const exact = isDeepStrictEqual(value, given);
  log.addEntry({ kind: "value", question, value, exact, encoded: exact ? undefined : encode(given), code });
}

/**
 * Returns the value for the skill to use: the recorded one if it can be restored, and otherwise `fresh`, which the
 * schema has just produced.
 */
export function settleValue(log: TaskLog, question: string, fresh: unknown, code: () => string): unknown {
  const kept = log.record.values.get(question);
  if (!kept) return fresh;
  // Reuse the recorded value only if the skill's code is unchanged. New code may need fields that only its new schema
  // produces.
  if (kept.code === code() && kept.exact) return structuredClone(kept.value);
  if (kept.code === code() && kept.encoded) return parse(kept.encoded);
  keepValue(log, question, fresh, code());
  return fresh;
}
