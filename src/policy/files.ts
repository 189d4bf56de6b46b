import { existsSync } from "node:fs";
import { join } from "node:path";
import { FileError, type Problem } from "../core/config/file-error.js";
import { readBytes } from "../core/config/text-file.js";
import { modelFiles } from "./models.js";
import { classificationsFile, rolesFile, ruleFiles } from "./rule.js";

/** The bytes of a policy's files, by name. */
export type PolicyFiles = ReadonlyMap<string, Buffer>;

export const requiredFiles: readonly string[] = [ruleFiles.skill, ruleFiles.data, rolesFile, classificationsFile];
export const policyFileNames: readonly string[] = [...requiredFiles, ...Object.values(modelFiles)];

/** The files could not be read. This says nothing about whether their content is valid. */
export class UnreadablePolicy extends FileError {}

const maxReadings = 5;

/**
 * Reads a consistent snapshot of the files. They may be replaced between the reads of two files, so it reads until two
 * passes agree.
 */
export function readPolicyFiles(folder: string): PolicyFiles {
  let previous = readOnce(folder);
  for (let reading = 1; reading < maxReadings; reading++) {
    const files = readOnce(folder);
    if (sameFiles(previous, files)) return files;
    previous = files;
  }
  throw new UnreadablePolicy([{ file: folder, message: "keeps changing while it is read" }]);
}

export function sameFiles(one: PolicyFiles, other: PolicyFiles): boolean {
  return one.size === other.size && [...one].every(([name, bytes]) => other.get(name)?.equals(bytes));
}

function readOnce(folder: string): PolicyFiles {
  if (!existsSync(folder)) throw new UnreadablePolicy([{ file: folder, message: "there is no such policy folder" }]);
  const files = new Map<string, Buffer>();
  const problems: Problem[] = [];
  for (const name of policyFileNames) {
    const path = join(folder, name);
    if (!requiredFiles.includes(name) && !existsSync(path)) continue;
    try {
      files.set(name, readBytes(path));
    } catch (error) {
      if (!(error instanceof FileError)) throw error;
      problems.push(...error.problems);
    }
  }
  if (problems.length > 0) throw new UnreadablePolicy(problems);
  return files;
}
