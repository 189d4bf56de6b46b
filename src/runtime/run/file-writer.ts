/** Stores the files that a run writes or gets from another agent. */
import { addAbortSignal, Readable } from "node:stream";
import { hasReason } from "../../client/call-error.js";
import type { StoredFile } from "../../protocol/files.js";
import type { FileContent } from "../../skill/task.js";
import { FileLimitError } from "../../store/files/quota.js";
import { holdFile } from "../uploads.js";
import type { StepState } from "./control.js";
import type { RunParts } from "./parts.js";

export type FileParts = Pick<RunParts, "control" | "limits" | "log" | "record" | "store">;

export interface FileToStore {
  /** The name of the artifact, for error messages. */
  readonly name: string;
  readonly mediaType: string;
  readonly content: Readable;
  readonly size?: number;
  /** Its URL at the agent that it is copied from. */
  readonly from?: string;
}

/**
 * Opens what a skill gave to `task.file`. A stream may fail before anything reads it, as when its file is missing. That
 * error is kept for the reader, so that it does not count as an uncaught exception.
 */
export function openContent(content: FileContent): Readable {
  const isWhole = typeof content === "string" || content instanceof Uint8Array;
  const stream =
    content instanceof Readable ? content : Readable.from(isWhole ? [content] : content, { highWaterMark: 1 });
  return stream.on("error", () => {});
}

/** Stores a file as a part of the task. `step` is the step that writes it, if one does. */
export async function storeFile(run: FileParts, step: StepState | undefined, file: FileToStore): Promise<StoredFile> {
  const { control, log, store } = run;
  const { name, mediaType, size, from } = file;
  // An abort destroys the stream with an error, perhaps before anything reads it.
  file.content.on("error", () => {});
  let sourceFailed = false;
  async function* content(): AsyncGenerator<Uint8Array> {
    // The first half of a UTF-16 surrogate pair cannot be encoded without the second.
    let highSurrogate = "";
    try {
      for await (const piece of addAbortSignal(control.signal, file.content)) {
        control.checkMayContinue(step);
        if (typeof piece === "string") {
          const text: string = highSurrogate + piece;
          highSurrogate = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
          yield Buffer.from(text.slice(0, text.length - highSurrogate.length));
        } else if (piece instanceof Uint8Array) yield piece;
        else throw control.fail(`The stream of the file "${name}" gave something other than bytes or text`);
      }
    } catch (error) {
      sourceFailed = true;
      throw error;
    }
    if (highSurrogate) yield Buffer.from(highSurrogate);
  }
  try {
    const owned = { owner: log.owner, taskId: run.record.id, mediaType, size, content: content() };
    const stored = await store.files.write(owned, run.limits);
    control.checkMayContinue(step);
    holdFile(store.files, log, stored, from);
    return stored;
  } catch (error) {
    control.checkMayContinue(step);
    if (error instanceof FileLimitError) throw control.fail(`"${name}" cannot be stored. ${error.message}`);
    if (!sourceFailed && hasReason(error, "UNAVAILABLE")) throw control.fail(`"${name}" could not be stored`, error);
    throw error;
  } finally {
    file.content.destroy();
  }
}
