import { isDeepStrictEqual } from "node:util";
import mime from "mime";
import { z } from "zod";
import { artifactName, checkedContent } from "../../client/messages.js";
import type { TaskEvent } from "../../client/task-fold.js";
import type { JsonObject } from "../../core/json.js";
import type { Artifact, Message, Part } from "../../gen/lf/a2a/v1/a2a.js";
import { contentOf, dataOf, isFile, mediaType, mediaTypeOf, notice, textOf } from "../../protocol/parts.js";
import { State } from "../../protocol/states.js";
import type { Interrupted } from "../../skill/scope.js";
import type { Skill } from "../../skill/skill.js";
import { partOf } from "../../task/content.js";
import type { Output } from "../run/output.js";
import { brokenSchema } from "../run/output.js";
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
  /** A guard that declares artifacts shows no others. */
  readonly #showsOthers: boolean;
  /** This task's name for each of the callee's artifacts, by its id there. */
  readonly #names = new Map<string, string>();
  /** The text streams by artifact name. Null marks a declared artifact that is held back until the callee completes. */
  readonly #streams = new Map<string, TextStream | null>();
  readonly #shown = new Set<string>();

  constructor(run: Parts, steps: Steps, output: Output, step: string, isGuard: boolean) {
    this.#run = run;
    this.#steps = steps;
    this.#output = output;
    this.#step = step;
    this.#isGuard = isGuard;
    this.#showsOthers = !isGuard || Object.keys(run.skill.artifacts).length === 0;
  }

  async pass({ $case, value }: TaskEvent): Promise<void> {
    if ($case === "task") {
      for (const artifact of value.artifacts) await this.#take(artifact, false, false);
    } else if ($case === "artifactUpdate" && value.artifact) {
      await this.#take(value.artifact, value.append, value.lastChunk);
    } else if ($case === "statusUpdate" && value.status?.state === State.working) {
      const progress = textOf(value.status.message?.parts ?? []);
      if (progress) await this.#output.status(progress);
    }
  }

  /**
   * Finishes the relay after the callee has completed with these artifacts. This step is needed because many agents
   * never mark a last chunk, and some answer only with a message.
   */
  async finish(given: readonly Artifact[], words: Message | undefined): Promise<void> {
    const reply = words &&
      given.length === 0 && { artifactId: "reply", name: "", description: "", parts: words.parts, extensions: [] };
    if (reply) await this.#take(reply, false, true);
    const checked = await this.#checkDeclared(reply ? [reply] : given);
    for (const [name, parts] of checked) await this.#write(name, { description: "", parts }, false, true);
    this.#run.log.addEntry({ kind: "whole", names: [...this.#shown] });
  }

  reject(words: string): Interrupted {
    return this.#steps.deny(this.#output.checked(notice(words || "The agent declined the work")));
  }

  /**
   * Returns the parts of each declared artifact that has not been shown yet. Fails the task if any of them breaks its
   * schema.
   */
  async #checkDeclared(artifacts: readonly Artifact[]): Promise<Map<string, Part[]>> {
    const checked = new Map<string, Part[]>();
    for (const [name, schema] of Object.entries(this.#run.skill.artifacts)) {
      // A missing artifact is reported when the run ends.
      const artifact = artifacts.findLast((each) => artifactName(each) === name);
      if (!artifact) continue;
      const value = await checkedContent(name, artifact, schema).catch((error) => {
        throw this.#run.control.fail(brokenSchema(name), error);
      });
      const stream = this.#streams.get(name);
      if (stream?.artifactId === artifact.artifactId && !stream.held) continue;
      checked.set(name, partsShowing(value, artifact.parts, this.#run.skill.artifactSchemas[name]));
    }
    return checked;
  }

  #take(artifact: Artifact, append: boolean, last: boolean): Promise<void> | undefined {
    const known = this.#names.get(artifact.artifactId);
    const name = known ?? this.#nameFor(artifact);
    this.#names.set(artifact.artifactId, name);
    const continues = append && known !== undefined;
    if (Object.hasOwn(this.#run.skill.artifacts, name)) return this.#takeDeclared(name, artifact, continues, last);
    return this.#showsOthers ? this.#write(name, artifact, continues, last) : undefined;
  }

  #nameFor(artifact: Artifact): string {
    const { skill, record } = this.#run;
    const wanted = artifactName(artifact) || "artifact";
    const isTaken = record.artifacts.byName.has(wanted) && !Object.hasOwn(skill.artifacts, wanted);
    return isTaken ? `${wanted} (${this.#names.size + 1})` : wanted;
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
    const fresh = parts.map(checkedFieldsOf);
    const { held } = stream;
    if (!held) return this.#write(name, { description: "", parts: fresh }, true, last);
    for (const part of fresh) held.push(part);
    stream.characters += [...(textOf(fresh, "") ?? "")].length;
    if (stream.characters < enough) return undefined;
    stream.held = undefined;
    return this.#write(name, { description: "", parts: held }, false, last);
  }

  #write(
    name: string,
    { description, parts }: Pick<Artifact, "description" | "parts">,
    append: boolean,
    last: boolean,
  ): Promise<void> | undefined {
    this.#run.control.throwIfOver();
    this.#shown.add(name);
    const artifact = { artifactId: name, name, description, parts, extensions: [] };
    return this.#output.chunk({ artifact, append, last, step: this.#step });
  }
}
