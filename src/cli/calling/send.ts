import { hasReason } from "../../client/call-error.js";
import { skillsOf } from "../../client/card/discovery.js";
import { outgoing, withFiles } from "../../client/files/attach.js";
import { answerPart, userMessage } from "../../client/messages.js";
import { type FollowOptions, RemoteTask } from "../../client/remote-task.js";
import { awaitsApproval, questionOf } from "../../client/waits.js";
import { readText } from "../../core/config/text-file.js";
import { messageOf } from "../../core/errors.js";
import type { Json } from "../../core/json.js";
import type { Part } from "../../gen/lf/a2a/v1/a2a.js";
import { dataPart, fitsModes, mediaType, textPart } from "../../protocol/parts.js";
import { State } from "../../protocol/states.js";
import { UsageError, warn } from "../output.js";
import { askPerson } from "./answers.js";
import { type Connected, withConnection } from "./caller.js";
import { hangingIndent } from "./layout.js";
import { followToEnd, type OutcomeFlags, showEvents } from "./outcome.js";
import { endProgress, showProgress } from "./progress.js";

export interface SendFlags extends OutcomeFlags {
  readonly skill?: string;
  readonly data?: string;
  readonly file?: readonly string[];
  readonly mediaType?: string;
  readonly task?: string;
  readonly context?: string;
  readonly messageId?: string;
  readonly wait?: boolean;
}

function rejectUnsafeNumber(key: string, value: unknown): unknown {
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER)
    throw new Error(`the number at "${key}" is too large to be sent exactly; put it in quotes`);
  return value;
}

function dataOf(given: string): Json {
  const text = given.startsWith("@") ? readText(given.slice(1)) : given;
  try {
    return JSON.parse(text, rejectUnsafeNumber);
  } catch (error) {
    throw new UsageError(`--data is not usable JSON: ${messageOf(error)}`);
  }
}

function partsOf(words: readonly string[], { data }: SendFlags): Part[] {
  return [
    ...(words.length > 0 ? [textPart(words.join(" "))] : []),
    ...(data === undefined ? [] : [dataPart(dataOf(data))]),
  ];
}

async function answerQuestions(remote: RemoteTask, flags: SendFlags, options: FollowOptions): Promise<void> {
  while (!remote.reply && remote.task?.status.state === State.inputRequired) {
    const question = questionOf(remote.task);
    const answer = await askPerson(question);
    if (answer === undefined) return warn("");
    await showEvents(remote.send(userMessage([answerPart(question, answer)]), options), flags).catch((error) => {
      if (!hasReason(error, "INVALID_ARGUMENT")) throw error;
      warn(`That answer was not taken (${hangingIndent(error.message)})`);
    });
  }
}

export async function send(words: readonly string[], flags: SendFlags): Promise<void> {
  const { skill, task, context: contextId, messageId } = flags;
  const parts = partsOf(words, flags);
  const files = (flags.file ?? []).map((path) => outgoing({ path, mediaType: flags.mediaType }));
  const isEmpty = parts.length === 0 && files.length === 0;
  if (isEmpty && skill === undefined && task === undefined)
    throw new UsageError("There is nothing to send. Give text, --data, --file or --skill.");

  await withConnection(flags, async (connected) => {
    const remote = new RemoteTask(connected.connection, task);
    const options = { ...connected.options, waitsThrough: flags.wait ? awaitsApproval : undefined };
    const given = isEmpty ? [await emptyPart(connected, flags)] : await asAnswer(parts, connected, flags);
    const bare = userMessage(given, {
      skill,
      contextId,
      messageId,
    });
    const sending = { ...connected.options, onProgress: showProgress };
    const message = await withFiles(connected.connection.files, bare, files, sending).finally(endProgress);
    await followToEnd(connected, remote, flags, async () => {
      await showEvents(remote.send(message, options), flags);
      if (process.stdin.isTTY && process.stderr.isTTY && !flags.json) await answerQuestions(remote, flags, options);
    });
  });
}

/** Data that answers a question takes the metadata of the part that asked it. An a2a-warden server adds that itself. */
async function asAnswer(parts: Part[], { connection, options }: Connected, { task, data }: SendFlags): Promise<Part[]> {
  if (task === undefined || data === undefined || (await connection.describe()).conventions) return parts;
  const question = questionOf(await connection.get({ id: task }, options));
  return parts.map((part) => (part.content?.$case === "data" ? answerPart(question, part.content.value) : part));
}

/**
 * A message must have a part. Sending an empty part of a kind that the skill accepts makes the skill ask for its input.
 */
async function emptyPart({ connection, options }: Connected, { skill, task }: SendFlags): Promise<Part> {
  if (task !== undefined) {
    const { status } = await connection.get({ id: task, historyLength: 0 }, options);
    if (status?.state === State.inputRequired)
      throw new UsageError("The task waits for an answer. Give text or --data.");
    return textPart("Go on.");
  }
  const modes = skillsOf((await connection.describe()).card).find(({ id }) => id === skill)?.inputModes;
  return modes && !fitsModes(mediaType.text, modes) ? dataPart({}) : textPart("");
}
