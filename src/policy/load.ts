import { sourceOf } from "./examine.js";
import type { PolicyExpectations } from "./expectations.js";
import { type PolicyFiles, readPolicyFiles } from "./files.js";
import { Policy } from "./policy.js";

/** Rejects with a FileError that names every doubtful row. */
export async function loadPolicy(folder: string, expectations?: PolicyExpectations): Promise<Policy> {
  return policyFrom(readPolicyFiles(folder), folder, expectations);
}

/** `folder` names the files in an error. */
export async function policyFrom(files: PolicyFiles, folder: string, expected?: PolicyExpectations): Promise<Policy> {
  return Policy.of(sourceOf(files, folder, expected));
}
