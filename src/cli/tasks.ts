import { type Command, InvalidArgumentError, Option } from "commander";
import type { TaskState } from "../gen/lf/a2a/v1/a2a.js";
import { State, stateName } from "../protocol/states.js";
import { withCaller } from "./calling/flags.js";
import type { OutcomeFlags } from "./calling/outcome.js";
import type { ListFlags } from "./calling/tasks.js";
import { addOperatorTasks } from "./operator.js";
import { example } from "./output.js";

const load = (): Promise<typeof import("./calling/tasks.js")> => import("./calling/tasks.js");
const stateWords = Object.values(State)
  .map((state) => stateName(state).replace(" ", "-"))
  .join(", ");

function parseState(text: string): TaskState {
  const name = text.toUpperCase().replace(/[ -]/g, "_");
  const state = Object.values(State).find((each) => each === name || each === `TASK_STATE_${name}`);
  if (!state) throw new InvalidArgumentError(`Give one of ${stateWords}.`);
  return state;
}

function parseLimit(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number above 0.");
  return Number(text);
}

export function addTasks(program: Command): void {
  const tasks = program
    .command("tasks")
    .description("list, read, follow, cancel, inspect and retry tasks")
    .addHelpText("after", example("warden tasks list --as sam"));
  const list = tasks
    .command("list")
    .description("list the tasks that this caller may see, the latest first")
    .option("--state <state>", `only these: ${stateWords}`, parseState)
    .option("--context <id>", "only those of this context")
    .addOption(
      new Option("--hand-offs", "only those that failed because another agent did not answer").conflicts("state"),
    )
    .option("--limit <count>", "at most this many", parseLimit, 50);
  withCaller(list)
    .addHelpText("after", example("warden tasks list --as sam --state input-required", "warden tasks list --hand-offs"))
    .action(async (flags: ListFlags) => (await load()).list(flags));

  const aboutOne = (name: string, description: string): Command =>
    tasks
      .command(name)
      .description(description)
      .argument("<id>", "the task")
      .option("--out <folder>", "where to save its files")
      .addHelpText("after", example(`warden tasks ${name} TASK --as sam`));
  withCaller(aboutOne("get", "show a task as it stands")).action(async (id: string, flags: OutcomeFlags) =>
    (await load()).getOrCancel("get", id, flags),
  );
  withCaller(aboutOne("watch", "follow a task until it ends")).action(async (id: string, flags: OutcomeFlags) =>
    (await load()).watch(id, flags),
  );
  withCaller(aboutOne("cancel", "cancel a task")).action(async (id: string, flags: OutcomeFlags) =>
    (await load()).getOrCancel("cancel", id, flags),
  );
  addOperatorTasks(tasks);
}
