/**
 * Keeps the values that an approver is shown and the skill runs on the same. A schema runs again whenever a task resumes,
 * and could give another value then: it may read the clock or a database, or have been changed.
 */
import { isDeepStrictEqual } from "node:util";
import { parse, stringify } from "devalue";
import { describeData } from "../core/plain-data.js";
import type { TaskLog } from "./log.js";

/** Undefined for a value that would not come back the same, such as an instance of a class. */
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
  log.note({ kind: "value", question, value, exact, encoded: exact ? undefined : encode(given), code });
}

/** The value to go on with, given what the schema has just made of the messages. */
export function settleValue(log: TaskLog, question: string, fresh: unknown, code: () => string): unknown {
  const kept = log.record.values.get(question);
  if (!kept) return fresh;
  // New code may need what only its own schema gives.
  if (kept.code === code() && kept.exact) return structuredClone(kept.value);
  if (kept.code === code() && kept.encoded) return parse(kept.encoded);
  keepValue(log, question, fresh, code());
  return fresh;
}
