/**
 * Moves the files of one call. This task's files are uploaded to the callee, and the callee's are copied into this task.
 * So each file is behind the gates of the task that shows it, and a replay needs neither the callee nor a token.
 */
import { Readable } from "node:stream";
import type { CallOptions } from "../../client/connection.js";
import { bytesSource, type Outgoing, withFiles } from "../../client/files/attach.js";
import type { TaskEvent } from "../../client/task-fold.js";
import type { Artifact, Message, Part } from "../../gen/lf/a2a/v1/a2a.js";
import { pointingAt, type StoredFile, storedFileIn, urlOf } from "../../protocol/files.js";
import { isFile, mediaTypeOf } from "../../protocol/parts.js";
import { contentOfFile, heldFile } from "../../task/attachments.js";
import { storeFile } from "../run/file-writer.js";
import type { CallParts } from "./parts.js";
import type { RegisteredAgent } from "./registered-agents.js";

export class CallFiles {
  readonly #parts: CallParts;
  readonly #callee: RegisteredAgent;
  readonly #credentials: () => CallOptions;

  constructor(parts: CallParts, callee: RegisteredAgent, credentials: () => CallOptions) {
    this.#parts = parts;
    this.#callee = callee;
    this.#credentials = credentials;
  }

  /** Returns the message as the callee can read it. The files must be its last parts. */
  async send(message: Message): Promise<Message> {
    const { control, journal, limits } = this.#parts.run;
    const files = message.parts.filter(isFile).map((part) => this.#outgoing(part));
    if (files.length === 0) return message;
    await this.#refuseCalleesFiles(message);
    const beforeInlining = (bytes: number): void => {
      if (bytes > limits.recordBytes) {
        const problem = `The agent ${this.#callee.entry.name} takes no uploads, and the files are too large to send inline`;
        throw control.fail(`${problem} (limits.recordBytes is ${limits.recordBytes})`);
      }
      journal.checkMemory(bytes);
    };
    const rest = { ...message, parts: message.parts.filter((part) => !isFile(part)) };
    return withFiles(this.#callee.connection.files, rest, files, { ...this.#options(), beforeInlining });
  }

  /** Returns the event with this task's own copy in place of each of the callee's files. */
  async inEvent(event: TaskEvent): Promise<TaskEvent> {
    if (event.$case === "task")
      return { ...event, value: { ...event.value, artifacts: await this.inArtifacts(event.value.artifacts) } };
    if (event.$case !== "artifactUpdate" || !event.value.artifact) return event;
    const [artifact] = await this.inArtifacts([event.value.artifact]);
    return { ...event, value: { ...event.value, artifact } };
  }

  async inArtifacts(artifacts: readonly Artifact[]): Promise<Artifact[]> {
    const copied: Artifact[] = [];
    for (const artifact of artifacts) {
      const parts: Part[] = [];
      for (const part of artifact.parts) {
        const theirs = storedFileIn(part);
        parts.push(theirs ? await this.#copy(artifact.name || artifact.artifactId, part, theirs) : part);
      }
      copied.push({ ...artifact, parts });
    }
    return copied;
  }

  /**
   * The callee takes this server for the uploader of all that it has sent there, for whichever task. So a URL that names
   * one of the callee's files would get that file past the gates of the task that it came from.
   */
  async #refuseCalleesFiles({ parts }: Message): Promise<void> {
    const { control, record } = this.#parts.run;
    const { connection, entry } = this.#callee;
    for (const url of new Set(parts.flatMap((part) => (heldFile(record, part) ? [] : (urlOf(part) ?? []))))) {
      if (await connection.files.serves(url, this.#options()))
        throw control.fail(
          `A URL that names a file at the agent ${entry.name} is not passed on. Send the file itself.`,
        );
    }
  }

  #outgoing(part: Part): Outgoing {
    const { record, store } = this.#parts.run;
    const { filename, mediaType, content } = part;
    const held = heldFile(record, part);
    if (held) return { filename, mediaType, size: held.size, open: () => contentOfFile(store.files, held) };
    return content?.$case === "raw" ? bytesSource(part, content.value) : part;
  }

  async #copy(name: string, part: Part, theirs: StoredFile): Promise<Part> {
    const { run, steps } = this.#parts;
    const { files } = this.#callee.connection;
    const earlier = [...(run.record.files?.values() ?? [])].find(
      ({ from, sha256 }) => from === theirs.url && sha256 === theirs.sha256,
    );
    if (earlier) return pointingAt(part, earlier);
    if (!(await files.serves(theirs.url, this.#options()))) return part;
    const content = Readable.from(files.download(theirs, part.filename, this.#options()), { objectMode: false });
    const file = { name, mediaType: mediaTypeOf(part), size: theirs.size, from: theirs.url, content };
    return pointingAt(part, await storeFile(run, steps.frame, file));
  }

  #options(): CallOptions {
    return { ...this.#credentials(), signal: this.#parts.run.control.signal };
  }
}
