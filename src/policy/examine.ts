import { join } from "node:path";
import { FileError, type Problem } from "../core/file-error.js";
import { checkExpectations, type PolicyExpectations } from "./expectations.js";
import type { PolicyFiles } from "./files.js";
import { parsePolicy } from "./parse.js";
import type { PolicySource } from "./rule.js";

/** Throws a FileError that names every doubtful row. `folder` names the files in it. */
export function sourceOf(files: PolicyFiles, folder: string, expected?: PolicyExpectations): PolicySource {
  const { source, problems } = examinePolicy(files, expected);
  if (problems.length > 0) throw new FileError(problems.map((one) => ({ ...one, file: join(folder, one.file) })));
  return source;
}

/** The sound rows, and the problems of the others in the order of the files. */
export function examinePolicy(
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
