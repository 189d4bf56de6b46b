/** What a run shows its caller: progress, artifacts and replies. */

import mime from "mime";
import { describeViolations, messageOf } from "../../core/errors.js";
import { andThen, type MaybePromise } from "../../core/maybe-promise.js";
import { UnsupportedValue } from "../../core/plain-data.js";
import type { Schema } from "../../core/schemas.js";
import { violationsOf } from "../../core/violations.js";
import type { Artifact, Message, Part } from "../../gen/lf/a2a/v1/a2a.js";
import type { Chunk } from "../../gen/warden/store/v1/events.js";
import { pointingAt } from "../../protocol/files.js";
import {
  agentMessage,
  fitsModes,
  measureMessage,
  mediaType,
  mediaTypeOf,
  needsDataAsText,
  notice,
  partValue,
  textPart,
} from "../../protocol/parts.js";
import { State } from "../../protocol/states.js";
import type { ArtifactOptions, FileContent } from "../../skill/task.js";
import { measureChunk } from "../../task/artifact-record.js";
import { heldFile } from "../../task/attachments.js";
import { partOf } from "../../task/content.js";
import { changeState } from "../../task/lifecycle.js";
import { partsOf } from "./artifact-stream.js";
import { openContent, storeFile } from "./file-writer.js";
import type { RunParts } from "./parts.js";
import type { Steps } from "./steps.js";

type Parts = Pick<RunParts, "control" | "journal" | "limits" | "log" | "record" | "skill" | "store">;

export function brokenSchema(artifact: string): string {
  return `The artifact "${artifact}" breaks its schema`;
}

export class Output {
  readonly #run: Parts;
  readonly #steps: Steps;
  /**
   * For each artifact, the event numbers of the writes that earlier runs finished outside steps. This run skips those
   * writes. Each list is reversed, so the next write to skip is last.
   */
  readonly #writesToSkip: Map<string, number[]>;
  readonly #streaming = new Set<string>();

  constructor(run: Parts, steps: Steps) {
    this.#run = run;
    this.#steps = steps;
    this.#writesToSkip = new Map(Array.from(run.record.artifacts.writes, ([name, ends]) => [name, ends.toReversed()]));
  }

  async status(text: string): Promise<void> {
    const run = this.#run;
    const { frame } = this.#steps;
    run.control.checkMayBegin(frame);
    if (!frame && ++run.journal.progressReports <= run.record.progress) return;
    changeState(run.log, State.working, this.checked(notice(String(text))));
    await this.#run.journal.keepUp();
  }

  /** Fails the task unless there is room for the message, in the status and in the history. */
  checked(message: Message): Message {
    this.#checkRoom(() => 2 * measureMessage(message));
    return message;
  }

  /**
   * Builds the reply message. If the task had to wait, its caller has seen a task and expects an artifact, so the reply
   * is written as an artifact too.
   */
  reply(content: unknown): Message | undefined {
    this.#run.control.checkMayBegin(undefined);
    const parts = [this.#part("reply", content, {})];
    if (!this.#run.record.direct)
      this.#add({
        artifact: { artifactId: "reply", name: "reply", description: "", parts, extensions: [] },
        append: false,
        last: true,
        step: "",
      });
    return this.checked(agentMessage(parts));
  }

  /** Checks that the artifact may be written now. If an earlier run finished this write, returns that event's number. */
  #begin(name: string): number | undefined {
    const { control } = this.#run;
    const { frame } = this.#steps;
    control.checkMayBegin(frame);
    if (typeof name !== "string" || name === "") throw control.fail("An artifact needs a name");
    if (this.#streaming.has(name)) throw control.fail(`The artifact "${name}" is written twice at once`);
    return frame ? undefined : this.#writesToSkip.get(name)?.pop();
  }

  /** Returns the function that builds the artifact's chunks. */
  #chunksOf(name: string, options: ArtifactOptions): (parts: Part[], append: boolean, last: boolean) => Chunk {
    const step = this.#steps.frame?.name ?? "";
    return (parts, append, last) => ({
      artifact: {
        artifactId: name,
        name,
        description: append ? "" : String(options.description ?? ""),
        parts,
        extensions: [],
      },
      append,
      last,
      step,
    });
  }

  /** Stores a file, and then writes the artifact that points to it. Until then, a crash leaves no trace in the log. */
  async file(name: string, given: FileContent, options: ArtifactOptions = {}): Promise<void> {
    const run = this.#run;
    const { frame } = this.#steps;
    const content = openContent(given);
    try {
      const writtenAt = this.#begin(name);
      if (writtenAt !== undefined) return await this.#skip(name, content, writtenAt);
      const type = options.mediaType ?? mime.getType(options.filename ?? "") ?? mediaType.bytes;
      const part = this.#part(name, new Uint8Array(), { ...options, mediaType: type });
      const chunk = this.#chunksOf(name, options);
      this.#streaming.add(name);
      const write = async (): Promise<void> => {
        const file = await storeFile(run, frame, { name, mediaType: mediaTypeOf(part), content });
        if (Object.hasOwn(run.skill.artifacts, name)) await this.#validated(name, file.url);
        await this.chunk(chunk([pointingAt(part, file)], false, true));
      };
      await run.control.track(frame, write).finally(() => this.#streaming.delete(name));
    } finally {
      content.destroy();
    }
  }

  async artifact(name: string, content: unknown, options: ArtifactOptions = {}): Promise<void> {
    const run = this.#run;
    const { frame } = this.#steps;
    const writtenAt = this.#begin(name);
    if (writtenAt !== undefined) return this.#skip(name, content, writtenAt);
    const chunk = this.#chunksOf(name, options);
    if (Symbol.asyncIterator in Object(content)) {
      return run.control.track(frame, () => this.#stream(name, content as AsyncIterable<unknown>, options, chunk));
    }
    const write = (value: unknown): void => this.#add(chunk([this.#part(name, value, options)], false, true));
    const valid = Object.hasOwn(run.skill.artifacts, name) ? this.#validated(name, content) : { value: content };
    if (valid instanceof Promise) await run.control.track(frame, () => valid.then(({ value }) => write(value)));
    else write(valid.value);
    return this.#run.journal.keepUp();
  }

  /** Writes a chunk that is already built, in the media types that the caller accepts. */
  chunk(chunk: Chunk): Promise<void> | undefined {
    const artifact = chunk.artifact as Artifact;
    const parts = artifact.parts.map((part, index) =>
      this.#asAccepted(artifact.artifactId, part, chunk.append || index > 0 ? "\n" : ""),
    );
    // The first content of an artifact is shown at once, and so is its end.
    const isMiddle = chunk.append && !chunk.last && this.#hasContent(artifact.artifactId);
    this.#add({ ...chunk, artifact: { ...artifact, parts } });
    return this.#run.journal.keepUp(isMiddle);
  }

  /** A model's stream may begin with empty texts. Only the first few parts are looked at, so that this stays quick. */
  #hasContent(name: string): boolean {
    const { parts = [] } = this.#run.record.artifacts.byName.get(name)?.artifact ?? {};
    return parts.length > 16 || parts.some(({ content }) => content?.value !== "");
  }

  async #stream(
    name: string,
    pieces: AsyncIterable<unknown>,
    options: ArtifactOptions,
    chunk: (parts: Part[], append: boolean, last: boolean) => Chunk,
  ): Promise<void> {
    const { artifacts, artifactSchemas } = this.#run.skill;
    const schema = Object.hasOwn(artifacts, name) ? artifacts[name] : undefined;
    const type = artifactSchemas[name]?.type;
    const declared = schema && {
      schema,
      isList: type === undefined ? undefined : type === "array",
      check: async (whole: unknown) => (await this.#validated(name, whole)).value,
    };
    this.#streaming.add(name);
    const parts = await partsOf(pieces, options, declared);
    let items = 0;
    // The items of a stream of data make one JSON array, when they are sent as text.
    const asItem = (part: Part): Part =>
      this.#becomesText(part) ? this.#asAccepted(name, part, items++ === 0 ? "[" : ",") : part;
    try {
      for (let append = false; ; append = true) {
        const { done = false, value } = await parts.next().catch((error) => {
          throw this.#unsendable(name, error);
        });
        this.#run.control.checkMayContinue(this.#steps.frame);
        const written = [value].flat().map(asItem);
        if (done && items > 0) written.push(textPart("]"));
        await this.chunk(chunk(written, append, done));
        if (done) return;
      }
    } finally {
      this.#streaming.delete(name);
      await parts.return([]);
    }
  }

  /**
   * Records that an approval is being used. The source of any artifact that is being streamed may be what uses it, so a
   * replay must run those sources again (see `#skip`).
   */
  noteApprovalUsed(): void {
    const { log, record } = this.#run;
    if (this.#steps.frame) return;
    for (const artifact of this.#streaming)
      if (!record.artifacts.rerun.has(artifact)) log.addEntry({ kind: "rerun", artifact });
  }

  /**
   * Skips a write that an earlier run finished. If the stream's source used an approval, the source is run again and
   * its output is discarded. Identical requests are distinguished only by their order, so without this the skill's next
   * request would take the position of the source's request and reuse its approval.
   */
  async #skip(name: string, content: unknown, writtenAt: number): Promise<void> {
    const run = this.#run;
    if (!(Symbol.asyncIterator in Object(content))) return;
    if (!run.record.artifacts.rerun.has(name)) return this.#steps.fit?.skippedStream(writtenAt);
    await run.control.track(undefined, async () => {
      for await (const _ of content as AsyncIterable<unknown>) run.control.checkMayContinue(undefined);
    });
  }

  #validated(name: string, content: unknown): MaybePromise<{ readonly value: unknown }> {
    return andThen((this.#run.skill.artifacts[name] as Schema)["~standard"].validate(content), (result) => {
      this.#run.control.checkMayContinue(this.#steps.frame);
      if (!result.issues) return result;
      throw this.#run.control.fail(
        brokenSchema(name),
        new Error(describeViolations(violationsOf(result.issues, name))),
      );
    });
  }

  #part(name: string, content: unknown, options: ArtifactOptions): Part {
    try {
      return this.#asAccepted(name, partOf(content, options));
    } catch (error) {
      throw this.#unsendable(name, error);
    }
  }

  /**
   * For a value that JSON cannot represent, fails the task with a message that names the artifact. Returns any other
   * error unchanged.
   */
  #unsendable(name: string, error: unknown): unknown {
    if (!(error instanceof UnsupportedValue) || !this.#run.control.mayContinue(this.#steps.frame)) return error;
    return this.#run.control.fail(`The artifact "${name}" holds ${error.kind}, which JSON cannot hold`, error);
  }

  #becomesText({ content }: Part): boolean {
    return content?.$case === "data" && needsDataAsText(this.#run.record.opened.accepts);
  }

  /** Checks the part's media type. Data for a caller who accepts only text becomes JSON text, after `prefix`. */
  #asAccepted(name: string, part: Part, prefix = ""): Part {
    const { skill, record } = this.#run;
    const { accepts } = record.opened;
    const type = mediaTypeOf(part);
    if (skill.declaresOutput && !fitsModes(type, skill.outputModes))
      throw this.#run.control.fail(`"${name}" is ${type}, which is not among the skill's outputModes`);
    if (this.#becomesText(part) && !fitsModes(type, accepts))
      return { ...part, ...textPart(prefix + JSON.stringify(partValue(part))) };
    if (accepts.length > 0 && !fitsModes(type, accepts))
      throw this.#run.control.fail(`"${name}" is ${type}, which is not among the caller's acceptedOutputModes`);
    return part;
  }

  #add(chunk: Chunk): void {
    const { log, record } = this.#run;
    // A part that names one of the task's files always carries its size and digest.
    if (record.files && chunk.artifact) {
      chunk.artifact.parts = chunk.artifact.parts.map((part) => {
        const file = heldFile(record, part);
        return file ? pointingAt(part, file) : part;
      });
    }
    const replaced = chunk.append ? 0 : (record.artifacts.byName.get(chunk.artifact?.artifactId ?? "")?.bytes ?? 0);
    this.#checkRoom(() => measureChunk(chunk), replaced);
    log.add({ $case: "chunk", value: chunk });
  }

  #checkRoom(measure: () => number, freed = 0): void {
    const { record, limits } = this.#run;
    const { taskBytes } = limits;
    let bytes: number;
    try {
      bytes = measure();
    } catch (error) {
      throw this.#run.control.fail(`The skill's output cannot be sent: ${messageOf(error)}`);
    }
    if (record.shownBytes - freed + bytes > taskBytes)
      throw this.#run.control.fail(`The task's output is past limits.taskBytes (${taskBytes})`);
    this.#run.journal.checkRecordRoom(bytes);
    this.#run.journal.checkMemory(bytes);
  }
}
