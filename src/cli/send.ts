import type { Command } from "commander";
import { withCaller } from "./calling/flags.js";
import type { SendFlags } from "./calling/send.js";
import { collectRepeated } from "./options.js";
import { example } from "./output.js";

export function addSend(program: Command): void {
  const command = program
    .command("send")
    .description("send a message to an agent, and follow its task")
    .argument("[text...]", "the message's text")
    .option("--skill <id>", "the skill to run")
    .option("--data <json>", "the input as JSON, or @FILE")
    .option("--file <path>", "attach a file, and upload it if it is large; repeatable", collectRepeated)
    .option("--media-type <type>", "of the files, in place of what their extensions say")
    .option("--task <id>", "follow up on a task that waits")
    .option("--context <id>", "the context that the task belongs to")
    .option("--message-id <id>", "makes the command safe to repeat, at an agent that runs a message once")
    .option("--wait", "keep following the task while it waits for an approval")
    .option("--out <folder>", "where to save files (default: warden-files/TASK)");
  withCaller(command)
    .addHelpText(
      "after",
      example(
        `warden send --as sam --skill review-contract --data '{"contractId": "nda-northwind"}'`,
        "warden send --as sam --task TASK --scope contracts.confidential",
      ),
    )
    .action(async (words: string[], flags: SendFlags) => (await import("./calling/send.js")).send(words, flags));
}
