import { join } from "node:path";
import { type Command, Option } from "commander";
import { describeProblem } from "../../core/config/file-error.js";
import { type Finding, findingKinds } from "../../review/check/finding.js";
import { count } from "../../review/words/phrases.js";
import { example, exitCode, report } from "../output.js";
import { agentOption, folderCommand, type SourceFlags } from "./options.js";
import { withProgress } from "./progress.js";

interface Flags extends SourceFlags {
  readonly ignore?: readonly string[];
}

export function addCheck(policy: Command): void {
  folderCommand(policy, "check", "find errors, and rules that do not do what they seem to")
    .addOption(agentOption())
    .addOption(new Option("--ignore <kinds...>", "findings to leave out").choices(findingKinds))
    .addHelpText("after", example("warden policy check policies --agent agent.ts"))
    .action(async (dir: string | undefined, flags: Flags) => {
      const { sourcesOf } = await import("./sources.js");
      const { readPolicyFiles } = await import("../../policy/files.js");
      const { checkFiles } = await import("../../review/check/check.js");
      const sources = await sourcesOf(dir, flags);
      const { folder, expectations } = sources;
      const files = readPolicyFiles(folder);
      const agent = await sources.agent();
      const all = await withProgress("Checking", (onProgress) =>
        checkFiles(files, { agent, expectations, onProgress }),
      );
      const findings = all
        .filter(({ kind }) => !flags.ignore?.includes(kind))
        .map((finding) => ({ ...finding, file: join(folder, finding.file) }));
      report(flags, findings, asText);
      if (findings.length > 0) process.exitCode = exitCode.finding;
    });
}

function asText(findings: readonly Finding[]): string {
  if (findings.length === 0) return "No errors and no findings.";
  const errors = findings.filter(({ kind }) => kind === "error").length;
  return [
    ...findings.map((finding) => describeProblem({ ...finding, message: `${finding.kind}: ${finding.message}` })),
    `${count(errors, "error")}, ${count(findings.length - errors, "finding")}.`,
  ].join("\n");
}
