import type { Command } from "commander";
import { valueError } from "../../policy/values.js";
import type { Focus } from "../../review/who-can.js";
import { example, report, UsageError } from "../output.js";
import { callerFrom, circumstancesFrom } from "./caller.js";
import { folderCommand, maxStepsOption, type RequestFlags, type SourceFlags, withRequestOptions } from "./options.js";
import { withProgress } from "./progress.js";
import { unlessUndecided } from "./undecided.js";

interface Flags extends SourceFlags, RequestFlags {
  readonly maxSteps: number;
}

export function addWhoCan(policy: Command): void {
  withRequestOptions(
    folderCommand(policy, "who-can", "list who may reach a skill or resource, or all that a caller may"),
  )
    .addOption(maxStepsOption())
    .addHelpText(
      "after",
      example(
        "warden policy who-can --skill review-contract",
        "warden policy who-can --resource 'contracts/*' --classification restricted",
        "warden policy who-can --tenant acme --user corp/sam --group corp/sales",
      ),
    )
    .action(async (dir: string | undefined, flags: Flags) => {
      const { sourcesOf } = await import("./sources.js");
      const { whoCan } = await import("../../review/who-can.js");
      const { accessAsText } = await import("../../review/words/reach-words.js");
      const rules = await (await sourcesOf(dir, flags)).policy();
      const focus = focusOf(flags, rules.classifications);
      const { maxSteps } = flags;
      const searching = withProgress("Searching", (onProgress) => whoCan(rules, focus, { maxSteps, onProgress }));
      const reach = await unlessUndecided(flags, searching);
      if (reach) report(flags, reach, accessAsText);
    });
}

/** Validates the flags, because a typo would otherwise get the falsely reassuring answer that nobody has access. */
function focusOf(flags: Flags, classifications: readonly string[]): Focus {
  const { tenant, skill, resource, action, classification } = flags;
  for (const column of ["tenant", "skill", "resource", "action"] as const) {
    const fault = flags[column] !== undefined && valueError(column, flags[column]);
    if (fault) throw new UsageError(`--${fault}`);
  }
  if (classification !== undefined && !classifications.includes(classification)) {
    throw new UsageError(`--classification "${classification}" is not one of ${classifications.join(", ")}`);
  }
  const aboutData = (resource ?? action ?? classification) !== undefined;
  if (aboutData && skill !== undefined)
    throw new UsageError("Ask about a skill or about data: the two gates are separate.");
  const gate = aboutData ? "data" : skill === undefined ? undefined : "skill";
  const aboutCaller = (flags.workload ?? flags.user ?? flags.group ?? flags.claim ?? flags.proof) !== undefined;
  return {
    gate,
    object: skill ?? resource,
    action,
    classification,
    tenant,
    ...circumstancesFrom(flags, classifications),
    ...(aboutCaller && callerFrom(flags)),
  };
}
