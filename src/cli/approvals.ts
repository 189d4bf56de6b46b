import type { Command } from "commander";
import { type CallerFlags, withCaller } from "./calling/flags.js";
import { example } from "./output.js";

const load = (): Promise<typeof import("./calling/approvals.js")> => import("./calling/approvals.js");

const verdicts = [
  ["approve", "give an approval; the task goes on by itself", "kept with the task"],
  ["reject", "refuse an approval, which ends the task", "shown to the requester"],
] as const;

export function addApprovals(program: Command): void {
  const approvals = program
    .command("approvals")
    .description("see and decide the requests that wait for your approval")
    .addHelpText("after", example("warden approvals list"));
  withCaller(approvals.command("list"))
    .description("show the open requests, with everything that an approval is bound to")
    .addHelpText("after", example("warden approvals list --json"))
    .action(async (flags: CallerFlags) => (await load()).list(flags));
  withCaller(
    approvals.command("download").option("--out <folder>", "where to save them (default: warden-files/REQUEST)"),
  )
    .description("save the files that a request shows")
    .argument("<id>", "the request")
    .addHelpText("after", example("warden approvals download REQUEST"))
    .action(async (id: string, flags: CallerFlags) =>
      (await import("./calling/approval-files.js")).download(id, flags),
    );
  for (const [verdict, description, reason] of verdicts) {
    withCaller(approvals.command(verdict).option("--reason <text>", reason))
      .description(description)
      .argument("<id>", "the request")
      .addHelpText("after", example(`warden approvals ${verdict} REQUEST --reason "Spoke to Sam"`))
      .action(async (id: string, flags: CallerFlags) => (await load()).decide(verdict, id, flags));
  }
}
