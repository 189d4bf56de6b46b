/**
 * Keeps the values that an approver is shown and the skill runs on the same. A schema runs again whenever a task resumes,
 * and could give another value then: it may read the clock or a database, or have been changed.
 */
import { isDeepStrictEqual } from "node:util";
import { describeData } from "../core/plain-data.js";
import type { TaskLog } from "./task-log.js";

/** Records the value of the input or of an answer. If it differs from the recorded one, earlier approvals are void. */
export function keepValue(log: TaskLog, question: string, given: unknown): void {
  const value = describeData(given);
  if (isDeepStrictEqual(log.record.values.get(question)?.value, value)) return;
  log.note({ kind: "value", question, value, exact: isDeepStrictEqual(value, given) });
}

/** The value to go on with, given what the schema has just made of the messages. `code` is the skill's fingerprint. */
export function settleValue(log: TaskLog, question: string, fresh: unknown, code: () => string): unknown {
  const kept = log.record.values.get(question);
  if (!kept) return fresh;
  // New code may need what only its own schema gives.
  if (kept.exact && log.record.opened.code === code()) return structuredClone(kept.value);
  keepValue(log, question, fresh);
  return fresh;
}
