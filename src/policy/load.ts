import { sourceOf } from "./examine.js";
import type { PolicyExpectations } from "./expectations.js";
import { type PolicyFiles, readPolicyFiles } from "./files.js";
import { Policy } from "./policy.js";

/** Loads the policy in a folder. Rejects with a `FileError` that lists every invalid row. */
export async function loadPolicy(folder: string, expectations?: PolicyExpectations): Promise<Policy> {
  return policyFrom(readPolicyFiles(folder), folder, expectations);
}

/** Builds a policy from files that are already read. `folder` is used only for the paths in errors. */
export async function policyFrom(files: PolicyFiles, folder: string, expected?: PolicyExpectations): Promise<Policy> {
  return Policy.of(sourceOf(files, folder, expected));
}
