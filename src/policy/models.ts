import type { Problem } from "../core/config/file-error.js";
import { readText } from "../core/config/text-file.js";
import { packageFile } from "../core/manifest.js";
import type { GateName } from "./rule.js";

export const modelFiles = { skill: "skills.conf", data: "data.conf" } as const;

export function shippedModel(gate: GateName): string {
  return readText(packageFile(`policies/${modelFiles[gate]}`));
}

/** The parts of a model that deal with conditions. A copy that lacks them is still accepted, since no copy is run. */
const aboutConditions = /,when$|&&\(!p\.when\|\|r\.held\.includes\(p\.eft\+""\+p\.when\)\)$/;

/** Returns the non-empty lines of a model, without comments, white space and the parts about conditions. */
function statementsOf(model: string): { line: number; text: string }[] {
  return model
    .split(/\r\n?|\n/)
    .map((content, index) => ({
      line: index + 1,
      text: content.replace(/[#;].*|\s/g, "").replace(aboutConditions, ""),
    }))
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
