/** Rebuilds the earlier turns of a context from the recorded steps of its tasks. */
import { buffer } from "node:stream/consumers";
import type { Attachment } from "../../protocol/attachment.js";
import { contentOf, isFile } from "../../protocol/parts.js";
import { State, stateName } from "../../protocol/states.js";
import type { ToolCall, ToolResult, Turn } from "../../skill/model-loop.js";
import { asModelText } from "../../skill/model-text.js";
import { attachmentsOf } from "../../task/attachments.js";
import type { StepResult } from "../../task/entries.js";
import { fullDetail, loadStepResults, loadTasks } from "../../task/loader.js";
import type { TaskRecord } from "../../task/record.js";
import { parseResult, replayResult } from "../run/step-result.js";
import { type RecordedAnswer, toolStepName } from "./model-steps.js";
import type { LoopParts } from "./parts.js";

/** In a task that does not fit whole, tool results up to this size are still kept. */
const smallResultBytes = 1024;

/** A model takes a file whole, so uploads are read into memory up to this total. Of larger ones it gets only the URL. */
const maxUploadBytes = 20 * 1024 * 1024;

/** `input` is the value that the gates saw. An earlier task's input is read from its message. */
export async function userTurn(
  { run }: LoopParts,
  task: TaskRecord,
  input = contentOf(task.firstMessage.parts.filter((part) => !isFile(part))),
): Promise<Turn> {
  const files: Attachment[] = [];
  let room = task === run.record ? maxUploadBytes : run.limits.conversationBytes;
  for (const file of attachmentsOf(run.store.files, task)) {
    const isRead = !file.bytes && file.size !== undefined && file.size <= room;
    if (isRead) {
      room -= file.size;
      run.journal.checkMemory(file.size);
      run.journal.loadedBytes += file.size;
    }
    files.push(isRead ? { ...file, stream: file.stream, bytes: await buffer(file.stream()) } : file);
  }
  return { role: "user", text: asModelText(input), files };
}

function bytesOf(turn: Turn): number {
  if (turn.role === "tool") return Buffer.byteLength(asModelText(turn.output));
  if (turn.role === "assistant") return Buffer.byteLength(turn.text + JSON.stringify(turn.calls));
  return turn.files.reduce((sum, { bytes }) => sum + (bytes?.length ?? 0), Buffer.byteLength(turn.text));
}

const totalBytes = (turns: readonly Turn[]): number => turns.reduce((sum, turn) => sum + bytesOf(turn), 0);

function shortened(turn: Turn): Turn {
  if (turn.role === "assistant" || bytesOf(turn) <= smallResultBytes) return turn;
  if (turn.role === "tool") return { ...turn, output: "The result is too large to show again.", isError: true };
  const notes = turn.files.map(({ filename }) => `[The file ${filename} is too large to show again.]`);
  return { ...turn, text: [turn.text, ...notes].join("\n"), files: [] };
}

/** No model has taken these files. A provider that refuses one of them would fail every later turn of the context. */
function withTextFilesOnly(turn: Turn): Turn {
  if (turn.role !== "user") return turn;
  const isSafe = ({ bytes, mediaType }: Attachment): boolean => !bytes || mediaType.startsWith("text/");
  const notes = turn.files.flatMap((file) => (isSafe(file) ? [] : `[The file ${file.filename} is not shown.]`));
  return { ...turn, text: [turn.text, ...notes].join("\n"), files: turn.files.filter(isSafe) };
}

/** Returns what the task's model said and what its tools returned. It is empty if the task had no such loop. */
async function loopTurns({ run }: LoopParts, task: TaskRecord): Promise<Turn[]> {
  const modelSteps = [...task.steps].filter(([, { request, result }]) => request !== undefined && result);
  if (modelSteps.length === 0) return [];
  const large = task.unloadedBytes > 0 ? await loadStepResults(run, task) : undefined;
  const resultOf = (step: string): StepResult | undefined => {
    const stored = task.steps.get(step)?.result;
    return stored && parseResult((stored.json ?? large?.get(stored.seq)) as string);
  };
  // Providers refuse a conversation in which a call has no result, so a call that did not finish gets one too.
  const toolTurn = (call: ToolCall, step: string): Turn => {
    const result = resultOf(step);
    const failed = (output: string): Turn => ({ role: "tool", call, output, isError: true });
    if (!result) return failed(task.steps.has(step) ? "The outcome of the call is unknown." : "The tool did not run.");
    if ("error" in result) return failed(result.error.message);
    const { output, isError = false } = replayResult(result) as ToolResult;
    return { role: "tool", call, output, isError };
  };
  return modelSteps.flatMap(([name]): Turn[] => {
    const result = resultOf(name) as StepResult;
    const answer = "error" in result ? undefined : (replayResult(result) as RecordedAnswer);
    if (!answer?.shared || (answer.said.text === "" && answer.said.calls.length === 0)) return [];
    const results = answer.said.calls.map((call, index) => toolTurn(call, toolStepName(name, index)));
    return [{ role: "assistant", ...answer.said }, ...results];
  });
}

/** Returns the answer of a task that had no model's loop: its artifacts, or else its reply. */
function plainAnswer({ artifacts, status, state }: TaskRecord): Turn[] {
  const shown = Array.from(artifacts.byName.values(), ({ artifact }) => artifact.parts);
  if (shown.length === 0 && state === State.completed && status.message) shown.push(status.message.parts);
  const text = shown.map((parts) => asModelText(contentOf(parts))).join("\n");
  return text === "" ? [] : [{ role: "assistant", text, calls: [] }];
}

async function turnsOf(parts: LoopParts, task: TaskRecord): Promise<Turn[]> {
  const looped = await loopTurns(parts, task);
  const asked = await userTurn(parts, task);
  const turns = looped.length > 0 ? [asked, ...looped] : [withTextFilesOnly(asked), ...plainAnswer(task)];
  // Without this, a model would take a request that was canceled or rejected for one that it still has to carry out.
  const text = `[This request was not completed. Its task is ${stateName(task.state)}.]`;
  return task.state === State.completed ? turns : [...turns, { role: "assistant", text, calls: [] }];
}

/**
 * Returns the turns of the latest tasks that the owner may still read, as many as fit in `limits.conversationBytes`.
 * This task takes on the grants of exactly those tasks.
 */
export async function earlierTurns(parts: LoopParts): Promise<Turn[]> {
  const { run, permissions } = parts;
  // A message that names no context begins a new one.
  if (run.record.firstMessage.contextId === "") return [];
  const wanted = (await permissions.earlierTasks()).toReversed().map((id) => ({ id }));
  const turnsByTask = await run.journal.read(async () => {
    const found = new Map<TaskRecord, Turn[]>();
    let room = run.limits.conversationBytes;
    let loadedBytes = 0;
    const retried = new Set<string>();
    for await (const task of loadTasks(run, wanted, fullDetail)) {
      loadedBytes += task.heldBytes + task.unloadedBytes;
      if (loadedBytes > run.limits.recordBytes) break;
      run.journal.checkMemory(loadedBytes);
      // A retry has all the turns of the task that it continues.
      if (task.opened.retry) retried.add(task.opened.retry.of);
      if (retried.has(task.id)) continue;
      // A task that never ran has a message that the gates have not let through.
      if (task.targets === undefined || task.damaged) continue;
      const whole = await turnsOf(parts, task);
      const turns = totalBytes(whole) <= room ? whole : whole.map(shortened);
      room -= totalBytes(turns);
      if (room < 0) break;
      found.set(task, turns);
    }
    return found;
  });
  const readable = await permissions.takeIn([...turnsByTask.keys()].reverse());
  return readable.flatMap(({ other }) => turnsByTask.get(other) ?? []);
}
