/** The output handling that `send`, `tasks watch` and `tasks get` share. */
import { join } from "node:path";
import { replyArtifact } from "../../client/messages.js";
import type { RemoteTask } from "../../client/remote-task.js";
import type { TaskEvent } from "../../client/task-fold.js";
import type { Artifact, Message, Task } from "../../gen/lf/a2a/v1/a2a.js";
import { jsonCodec } from "../../protocol/proto-json.js";
import { isTerminal, State } from "../../protocol/states.js";
import { exitCode, sayJson, warn } from "../output.js";
import type { Connected } from "./caller.js";
import { filesOf, safeName, saveFiles, storedFilesOf } from "./files.js";
import type { CallerFlags } from "./flags.js";
import { commandLine, nextStep } from "./next-step.js";
import { Transcript } from "./transcript.js";

export interface OutcomeFlags extends CallerFlags {
  readonly out?: string;
}

type Outcome = Pick<RemoteTask, "task" | "reply">;

export const taskCodec = jsonCodec<Task>("lf.a2a.v1.Task");
export const messageCodec = jsonCodec<Message>("lf.a2a.v1.Message");

export async function showEvents(
  events: AsyncIterable<TaskEvent> | Iterable<TaskEvent>,
  flags: CallerFlags,
): Promise<void> {
  const transcript = new Transcript();
  try {
    for await (const event of events) if (!flags.json) transcript.show(event);
  } finally {
    transcript.endLine();
  }
}

async function saveOutcomeFiles(
  connected: Connected,
  { task, reply }: Outcome,
  flags: OutcomeFlags,
  byDefault: boolean,
): Promise<void> {
  const ended = task && !reply && isTerminal(task.status.state) ? task : undefined;
  const closing = reply ?? (ended?.artifacts.some(({ name }) => name === "reply") ? undefined : ended?.status.message);
  const artifacts: Artifact[] = [...(ended?.artifacts ?? []), ...(closing ? [replyArtifact(closing)] : [])];
  const files = [...artifacts.flatMap(filesOf), ...(await storedFilesOf(connected, artifacts))];
  if (files.length === 0 || (flags.json && flags.out === undefined)) return;
  if (flags.out === undefined && !byDefault) {
    warn(`To save ${files.map(({ name }) => name).join(", ")}, add --out FOLDER.`);
    return;
  }
  // Avoid the current folder, where a file with the right name could be loaded as configuration or code.
  const folder = flags.out ?? join("warden-files", safeName(task?.id ?? reply?.messageId ?? ""));
  await saveFiles(folder, files);
}

/** Prints the JSON if it is asked for, saves files, and says what to run next. */
export async function conclude(
  connected: Connected,
  outcome: Outcome,
  flags: OutcomeFlags,
  savesByDefault: boolean,
): Promise<void> {
  const { task, reply } = outcome;
  if (flags.json) sayJson(reply ? messageCodec.toJson(reply) : taskCodec.toJson(task as Task));
  await saveOutcomeFiles(connected, outcome, flags, savesByDefault);
  for (const line of task && !reply ? nextStep(task, flags) : []) warn(line);
}

/** Runs `follow`, and sets the exit code by how the task ends. */
export async function followToEnd(
  connected: Connected,
  remote: RemoteTask,
  flags: OutcomeFlags,
  follow: () => Promise<void>,
): Promise<void> {
  try {
    await follow();
  } catch (error) {
    if (remote.task) warn(`To find the task again:\n${commandLine(flags, ["tasks", "watch", remote.task.id])}`);
    throw error;
  }
  await conclude(connected, remote, flags, true);
  if (!remote.reply && remote.task?.status.state !== State.completed) process.exitCode = exitCode.finding;
}
