import { type Command, Option } from "commander";
import { jsonOption } from "../options.js";
import { example, exitCode, type JsonFlag, report } from "../output.js";
import { maxStepsOption } from "./options.js";
import { withProgress } from "./progress.js";

interface Flags extends JsonFlag {
  readonly dir: string;
  readonly config?: string;
  readonly markdown?: boolean;
  readonly failOnWidening?: boolean;
  readonly maxSteps: number;
}

export function addDiff(policy: Command): void {
  policy
    .command("diff")
    .description("say who gains and who loses access between two policies")
    .argument("<old>", "a policy folder, a configuration file, a git revision, or REVISION:path")
    .argument("<new>", "likewise")
    .option("--dir <path>", "where the policy is in a git revision", "policies")
    .option("-c, --config <file>", "the server's configuration, to count the stored tasks that the change affects")
    .option("--fail-on-widening", "exit 0 if access only narrows")
    .addOption(new Option("--markdown", "print Markdown, for a pull request").conflicts("json"))
    .addOption(jsonOption())
    .addOption(maxStepsOption())
    .addHelpText("after", example("warden policy diff main policies --markdown --fail-on-widening"))
    .action(async (old: string, proposed: string, flags: Flags) => {
      const { revisionAt } = await import("./revision.js");
      const { diffPolicies } = await import("../../review/diff.js");
      const { diffAsMarkdown, diffAsText } = await import("../../review/words/diff-words.js");
      const before = await revisionAt(old, flags.dir, flags.config);
      const after = await revisionAt(proposed, flags.dir, flags.config);
      const { maxSteps } = flags;
      const settings = before.settings && after.settings && ([before.settings, after.settings] as const);
      const compared = await withProgress("Comparing", (onProgress) =>
        diffPolicies(before.policy, after.policy, { maxSteps, onProgress, settings }),
      );
      const liveWork =
        flags.config === undefined
          ? undefined
          : await (await import("./live-work.js")).liveWorkOf(flags.config, before.policy, after.policy);
      const diff = { ...compared, liveWork };
      report(flags, diff, flags.markdown ? diffAsMarkdown : diffAsText);
      const fine = diff.verdict === "unchanged" || (diff.verdict === "narrowed" && flags.failOnWidening);
      if (!fine) process.exitCode = exitCode.finding;
    });
}
