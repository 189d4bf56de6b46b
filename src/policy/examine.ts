import { join } from "node:path";
import { FileError, type Problem } from "../core/config/file-error.js";
import { checkExpectations, type PolicyExpectations } from "./expectations.js";
import type { PolicyFiles } from "./files.js";
import { parsePolicy } from "./parse.js";
import type { PolicySource } from "./rule.js";

/**
 * Parses a policy, or throws a `FileError` that lists every invalid row. `folder` is used only for the paths in errors.
 */
export function sourceOf(files: PolicyFiles, folder: string, expected?: PolicyExpectations): PolicySource {
  const { source, problems } = parseAndValidate(files, expected);
  if (problems.length > 0) throw new FileError(problems.map((one) => ({ ...one, file: join(folder, one.file) })));
  return source;
}

/** Returns the valid rows, and the problems of the other rows sorted by file and line. */
export function parseAndValidate(
  files: PolicyFiles,
  expected?: PolicyExpectations,
): { source: PolicySource; problems: Problem[] } {
  const problems: Problem[] = [];
  const source = parsePolicy(files, problems);
  if (expected) checkExpectations(source, expected, problems);
  return { source, problems: problems.sort(byPlace) };
}

export function byPlace(one: Problem, other: Problem): number {
  if (one.file !== other.file) return one.file < other.file ? -1 : 1;
  return (one.line ?? 0) - (other.line ?? 0);
}
