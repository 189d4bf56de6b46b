import { writeFile } from "node:fs/promises";
import { type Command, Option } from "commander";
import { example, report, say } from "../output.js";
import { agentOption, folderCommand, maxStepsOption, type SourceFlags } from "./options.js";
import { withProgress } from "./progress.js";
import { unlessUndecided } from "./undecided.js";

interface Flags extends SourceFlags {
  readonly out?: string;
  readonly maxSteps: number;
}

export function addReport(policy: Command): void {
  folderCommand(policy, "report", "write one HTML page on who may do what, to sign off")
    .addOption(agentOption())
    .addOption(new Option("--out <file>", "where to write the page (default: standard output)").conflicts("json"))
    .addOption(maxStepsOption())
    .addHelpText("after", example("warden policy report --config warden.yaml --out review.html"))
    .action(async (dir: string | undefined, flags: Flags) => {
      const { sourcesOf } = await import("./sources.js");
      const { reviewOf } = await import("../../review/report/review.js");
      const { reportPage } = await import("../../review/report/page.js");
      const sources = await sourcesOf(dir, flags);
      const rules = await sources.policy();
      const agent = await sources.agent();
      const settings = await (await import("./revision.js")).settingsOnDisk(sources.folder, flags.config);
      const { maxSteps } = flags;
      const reviewing = withProgress("Reviewing", (onProgress) =>
        reviewOf(rules, agent, { maxSteps, onProgress }, settings),
      );
      const review = await unlessUndecided(flags, reviewing);
      if (!review) return;
      if (!flags.out) return report(flags, review, reportPage);
      await writeFile(flags.out, reportPage(review));
      say(`Wrote ${flags.out} for policy ${rules.hash}.`);
    });
}
