import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { FieldViolation } from "./errors.js";

const maxViolations = 20;
const maxLength = 200;

export function keysOf({ path = [] }: StandardSchemaV1.Issue): PropertyKey[] {
  return path.map((key) => (typeof key === "object" ? key.key : key));
}

/**
 * Converts a schema's issues into field violations. `within` is put before each field's path, and `whole` is the field
 * name to use if the path is empty.
 */
export function violationsOf(
  issues: readonly StandardSchemaV1.Issue[],
  whole: string,
  within: readonly string[] = [whole],
): FieldViolation[] {
  return issues.slice(0, maxViolations).map((issue) => ({
    field: ([...within, ...keysOf(issue).map(String)].join(".") || whole).slice(0, maxLength),
    description: issue.message.slice(0, maxLength),
  }));
}

/** Formats one issue in a file or a definition as `path.to.key: message`. */
export function describeIssue({ path, message }: { path: readonly PropertyKey[]; message: string }): string {
  return path.length > 0 ? `${path.join(".")}: ${message}` : message;
}
