import { isDeepStrictEqual } from "node:util";
import mime from "mime";
import { z } from "zod";
import { isThought, repeatsArtifacts, withoutThoughts } from "../../client/answer-text.js";
import { artifactName, checkedContent, replyArtifact } from "../../client/messages.js";
import type { TaskEvent } from "../../client/task-fold.js";
import { UniqueNames } from "../../client/unique-names.js";
import { type JsonObject, pickKeys } from "../../core/json.js";
import { Artifact, type Message, type Part } from "../../gen/lf/a2a/v1/a2a.js";
import {
  contentOf,
  dataOf,
  isFile,
  joinTextParts,
  mediaType,
  mediaTypeOf,
  notice,
  textOf,
  textPart,
} from "../../protocol/parts.js";
import { State } from "../../protocol/states.js";
import type { Interrupted } from "../../skill/scope.js";
import type { Skill } from "../../skill/skill.js";
import { partOf } from "../../task/content.js";
import { brokenSchema, type Output } from "../run/output.js";
import type { RunParts } from "../run/parts.js";
import type { Steps } from "../run/steps.js";

type Parts = Pick<RunParts, "control" | "log" | "record" | "skill">;

/**
 * If the artifact's schema accepts any text of some minimum length, returns that length. Such a text can be streamed
 * before it is complete.
 */
function streamableMinLength(
  { artifacts, artifactSchemas }: Skill,
  name: string,
  isGuard: boolean,
): number | undefined {
  const { type, minLength = 0, $schema, title, description, ...constraints } = artifactSchemas[name] ?? {};
  const schema = artifacts[name];
  // The JSON Schema of a schema that was written as code leaves out its refinements.
  const isComplete = isGuard || (schema instanceof z.ZodString && !schema.def.checks?.length);
  return isComplete && type === "string" && Object.keys(constraints).length === 0 ? Number(minLength) : undefined;
}

type Shown = Pick<Artifact, "parts"> & Partial<Pick<Artifact, "name" | "description" | "metadata" | "extensions">>;

/** A declared text artifact that is streamed as it arrives. */
interface TextStream {
  /** Its id at the callee. */
  readonly artifactId: string;
  /** Its first parts, until there are enough characters for the schema. */
  held: Part[] | undefined;
  characters: number;
}

/**
 * Returns the part without the fields that no schema validates. It drops the metadata, drops the name unless the part
 * is a file, and replaces an unknown media type.
 */
function checkedFieldsOf(part: Part): Part {
  const type = mediaTypeOf(part);
  const usual = part.content?.$case === "text" ? mediaType.text : mediaType.bytes;
  return {
    content: part.content,
    mediaType: part.mediaType && (mime.getExtension(type) ? type : usual),
    filename: isFile(part) ? part.filename : "",
  };
}

/**
 * Returns the parts that show `value`, which is the schema's output for `parts`. The schema may have removed some
 * content.
 */
function partsShowing(value: unknown, parts: readonly Part[], schema: JsonObject | undefined): Part[] {
  const takesFile = schema?.type !== "string" || schema.format === "uri";
  const isUnchanged =
    dataOf(parts).length === 0 &&
    !Array.isArray(value) &&
    (takesFile || !parts.some(isFile)) &&
    isDeepStrictEqual(value, contentOf(parts));
  return isUnchanged ? parts.map(checkedFieldsOf) : [partOf(value)];
}

function isSame(artifact: Artifact, shown: Artifact | undefined): boolean {
  const asSent = (each: Artifact): Uint8Array =>
    Artifact.encode({ ...each, parts: joinTextParts(each.parts) }).finish();
  return shown !== undefined && Buffer.compare(asSent(artifact), asSent(shown)) === 0;
}

/**
 * Shows a callee's progress and artifacts as this task's own. Output cannot be withdrawn once it is shown, so an
 * artifact that the skill declares is held back until it has passed its schema.
 */
export class Relay {
  readonly #run: Parts;
  readonly #steps: Steps;
  readonly #output: Output;
  readonly #step: string;
  readonly #isGuard: boolean;
  /** The keys that the metadata of a declared artifact may keep. */
  readonly #metadataKeys: readonly string[];
  /** A guard that declares artifacts shows no others. */
  readonly #showsOthers: boolean;
  /** This task's name for each of the callee's artifacts, by its id there. */
  readonly #names = new Map<string, string>();
  /** The text streams by artifact name. Null marks a declared artifact that is held back until the callee completes. */
  readonly #streams = new Map<string, TextStream | null>();
  readonly #uniqueNames = new UniqueNames();
  readonly #shown = new Set<string>();

  constructor(
    run: Parts,
    steps: Steps,
    output: Output,
    step: string,
    guard?: { readonly metadata: readonly string[] },
  ) {
    const isGuard = guard !== undefined;
    this.#metadataKeys = guard?.metadata ?? [];
    this.#run = run;
    this.#steps = steps;
    this.#output = output;
    this.#step = step;
    this.#isGuard = isGuard;
    this.#showsOthers = !isGuard || Object.keys(run.skill.artifacts).length === 0;
    // What earlier runs showed stays, even if the callee has not stored it. A declared artifact must be checked again.
    for (const [name, written] of run.record.artifacts.byName)
      if (written.step === step && !Object.hasOwn(run.skill.artifacts, name)) this.#shown.add(name);
  }

  /** `isReply` says that a message is the answer, which `finish` shows, and not a progress report. */
  async pass({ $case, value }: TaskEvent, isReply: boolean): Promise<void> {
    if ($case === "task") {
      for (const artifact of value.artifacts) await this.#take(artifact, false, false);
    } else if ($case === "artifactUpdate" && value.artifact) {
      await this.#take(value.artifact, value.append, value.lastChunk);
    } else if ($case === "statusUpdate" && value.status?.state === State.working) {
      await this.#report(value.status.message);
    } else if ($case === "message" && !isReply && this.#showsOthers) {
      await this.#report(value);
    }
  }

  async #report(message: Message | undefined): Promise<void> {
    const progress = textOf(withoutThoughts(message?.parts ?? []));
    if (progress) await this.#output.status(progress);
  }

  /**
   * Finishes the relay after the callee has completed with these artifacts. This step is needed because many agents
   * never mark a last chunk, and some put their answer in a closing message.
   */
  async finish(given: readonly Artifact[], words: Message | undefined): Promise<void> {
    const reply = words && this.#addsToArtifacts(words, given) ? replyArtifact(words) : undefined;
    if (reply) await this.#take(reply, false, true);
    for (const [name, { append, ...shown }] of await this.#checkDeclared(reply ? [...given, reply] : given))
      await this.#write(name, shown, append, true);
    this.#run.log.addEntry({ kind: "whole", names: [...this.#shown] });
  }

  #addsToArtifacts(words: Message, given: readonly Artifact[]): boolean {
    // An a2a-warden callee repeats a reply that had to wait as the artifact `reply`.
    if (given.some(({ artifactId }) => artifactId === "reply")) return false;
    return given.length === 0 || Object.hasOwn(this.#run.skill.artifacts, "reply") || !repeatsArtifacts(words, given);
  }

  reject(words: string): Interrupted {
    return this.#steps.deny(this.#output.checked(notice(words || "The agent declined the work")));
  }

  /**
   * Returns what has not been shown yet of each declared artifact. Fails the task if any of them breaks its
   * schema.
   */
  async #checkDeclared(artifacts: readonly Artifact[]): Promise<Map<string, Shown & { append: boolean }>> {
    const { skill, control } = this.#run;
    const checked = new Map<string, Shown & { append: boolean }>();
    const names = new UniqueNames();
    // A missing artifact is reported when the run ends.
    for (const artifact of artifacts) {
      const name = artifactName(artifact);
      const schema = Object.hasOwn(skill.artifacts, name) ? skill.artifacts[name] : undefined;
      const parts = withoutThoughts(artifact.parts);
      if (!schema || (parts.length === 0 && artifact.parts.length > 0)) continue;
      const value = await checkedContent(name, artifact, schema).catch((error) => {
        throw control.fail(brokenSchema(name), error);
      });
      const metadata = pickKeys(artifact.metadata, this.#metadataKeys);
      const stream = this.#streams.get(name);
      const isShown = stream?.artifactId === artifact.artifactId && !stream.held;
      const rest = isShown ? [textPart("")] : partsShowing(value, parts, skill.artifactSchemas[name]);
      const shownAs = names.take(name);
      if (!isShown || metadata) checked.set(shownAs, { parts: rest, metadata, append: isShown });
    }
    return checked;
  }

  async #take(artifact: Artifact, append: boolean, last: boolean): Promise<void> {
    const known = this.#names.get(artifact.artifactId);
    const name = known ?? this.#nameFor(artifact);
    this.#names.set(artifact.artifactId, name);
    if (Object.hasOwn(this.#run.skill.artifacts, name))
      return this.#takeDeclared(name, artifact, append && known !== undefined, last);
    if (!this.#showsOthers) return;
    // The model's reasoning gets an artifact of its own, because most callers join all the text of an artifact.
    const [thoughts, parts] = [artifact.parts.filter(isThought), withoutThoughts(artifact.parts)];
    const apart = `${name} (thoughts)`;
    if (thoughts.length > 0) await this.#write(apart, { parts: thoughts }, append && this.#shown.has(apart), last);
    if (thoughts.length > 0 && parts.length === 0) return;
    // Only the id is made unique. Callers join the chunks of one text by their common name, or their lack of one.
    const ownName = artifact.artifactId === "reply" ? name : artifact.name;
    await this.#write(name, { ...artifact, name: ownName, parts }, append && this.#shown.has(name), last);
  }

  #nameFor(artifact: Artifact): string {
    const { skill, record } = this.#run;
    const wanted = artifactName(artifact);
    if (Object.hasOwn(skill.artifacts, wanted)) return wanted;
    const isAnothers = (name: string): boolean =>
      (record.artifacts.byName.get(name)?.step ?? this.#step) !== this.#step;
    return this.#uniqueNames.take(wanted, isAnothers);
  }

  #takeDeclared(
    name: string,
    { artifactId, parts }: Artifact,
    append: boolean,
    last: boolean,
  ): Promise<void> | undefined {
    const enough = streamableMinLength(this.#run.skill, name, this.#isGuard);
    const before = this.#streams.get(name);
    const isText = parts.every(({ content }) => content?.$case === "text");
    if (enough === undefined || !isText || (before !== undefined && before?.artifactId !== artifactId)) {
      this.#streams.set(name, null);
      return undefined;
    }
    const stream: TextStream = append && before ? before : { artifactId, held: [], characters: 0 };
    this.#streams.set(name, stream);
    const fresh = withoutThoughts(parts).map(checkedFieldsOf);
    const { held } = stream;
    if (!held) return this.#write(name, { parts: fresh }, true, last);
    for (const part of fresh) held.push(part);
    stream.characters += [...(textOf(fresh, "") ?? "")].length;
    if (stream.characters < enough) return undefined;
    stream.held = undefined;
    return this.#write(name, { parts: held }, false, last);
  }

  #write(
    artifactId: string,
    { name = artifactId, description = "", parts, metadata, extensions = [] }: Shown,
    append: boolean,
    last: boolean,
  ): Promise<void> | undefined {
    this.#run.control.throwIfOver();
    this.#shown.add(artifactId);
    const artifact = { artifactId, name, description, parts, metadata, extensions };
    // A call that resumes reads the callee's task again, with the artifacts that the caller has already been sent.
    if (!append && !last && isSame(artifact, this.#run.record.artifacts.byName.get(artifactId)?.artifact))
      return undefined;
    return this.#output.chunk({ artifact, append, last, step: this.#step });
  }
}
