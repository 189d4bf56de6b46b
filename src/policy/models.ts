import type { Problem } from "../core/file-error.js";
import { packageFile } from "../core/manifest.js";
import { readText } from "../core/text-file.js";
import type { GateName } from "./rule.js";

export const modelFiles = { skill: "skills.conf", data: "data.conf" } as const;

export function shippedModel(gate: GateName): string {
  return readText(packageFile(`policies/${modelFiles[gate]}`));
}

/** Returns the non-empty lines of a model, without comments and white space. */
function statementsOf(model: string): { line: number; text: string }[] {
  return model
    .split(/\r\n?|\n/)
    .map((content, index) => ({ line: index + 1, text: content.replace(/[#;].*|\s/g, "") }))
    .filter(({ text }) => text !== "");
}

/**
 * Refuses a policy folder's copy of a model if it differs from the shipped model. The rule index and the review tools
 * are correct only for the shipped model.
 */
export function checkModel(gate: GateName, model: string, problems: Problem[]): void {
  const shipped = statementsOf(shippedModel(gate));
  const given = statementsOf(model);
  const changed = given.find(({ text }, at) => text !== shipped[at]?.text);
  if (!changed && given.length === shipped.length) return;
  const message = "differs from the model that ships with a2a-warden, which cannot be changed; delete this copy";
  problems.push({ file: modelFiles[gate], line: changed?.line, message });
}
