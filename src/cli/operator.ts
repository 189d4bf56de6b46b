/** The commands that work on the store itself, for whoever runs the server. */

import { type Command, InvalidArgumentError, Option } from "commander";
import type { EraseFlags, RetryFlags, StoreFlags } from "./operator-actions.js";
import { collectRepeated, configOption, jsonOption, parseId } from "./options.js";
import { example } from "./output.js";

const load = (): Promise<typeof import("./operator-actions.js")> => import("./operator-actions.js");

const onStore = (command: Command): Command => command.addOption(configOption()).addOption(jsonOption());

export function addOperatorTasks(tasks: Command): void {
  onStore(tasks.command("inspect"))
    .description("for operators: show a task's timeline from the store, with no content")
    .argument("<id>", "the task", parseId)
    .addHelpText("after", example("warden tasks inspect TASK --config warden.yaml"))
    .action(async (id: string, flags: StoreFlags) => (await load()).inspect(id, flags));
  onStore(tasks.command("retry"))
    .description("for operators: continue a failed task as a new one, which reuses its finished steps")
    .argument("<id>", "the failed task", parseId)
    .option("--redo <step>", "run this step again though it is not repeatable; may be repeated", collectRepeated)
    .addHelpText("after", example("warden tasks retry TASK --config warden.yaml --redo send-invoice"))
    .action(async (id: string, flags: RetryFlags) => (await load()).retry(id, flags));
}

/** Otherwise the last value would win, and the operator would believe that the others had been erased too. */
function onlyOnce(value: string, earlier: string | undefined): string {
  if (earlier !== undefined)
    throw new InvalidArgumentError("Give it once, and run the command again for each other value.");
  return value.trim();
}

export function addErase(program: Command): void {
  onStore(program.command("erase"))
    .description("list, and with --yes delete, every task of a user or every task that held some data")
    .addOption(
      new Option("--user <name>", "the tasks of this user, such as corp/sam").argParser(onlyOnce).conflicts("resource"),
    )
    .option("--resource <pattern>", "the tasks that held this data, such as customers/42 or customers/42/*", onlyOnce)
    .option("--tenant <name>", "only in this tenant", onlyOnce)
    .option("--yes", "cancel and delete the tasks; this cannot be undone")
    .addHelpText(
      "after",
      example("warden erase --user corp/sam", "warden erase --resource customers/42 --tenant acme --yes"),
    )
    .action(async (flags: EraseFlags) => (await load()).eraseTasks(flags));
}
