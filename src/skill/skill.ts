import { z } from "zod";
import { type AttributeType, attributeName } from "../core/attributes.js";
import type { Caller } from "../core/caller.js";
import type { Target } from "../core/decision.js";
import type { JsonObject } from "../core/json.js";
import type { ArtifactSchemas, Schema } from "../core/schemas.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import { fullMode, isFile, mediaType, mediaTypeOf } from "../protocol/parts.js";
import { jsonSchemaOf } from "./json-schema.js";
import { callable, checkShape } from "./shape.js";
import type { Content, ReplyContext, Task } from "./task.js";

/** The second argument of a skill's `targets` function. */
export interface TargetsContext {
  readonly caller: Caller;
  readonly message: Message;
}

/** `null` means that the requested resource does not exist. */
type Targets = readonly Target[] | null;

interface SkillBase<Input> {
  /** The name by which callers and policy files refer to the skill. */
  readonly id: string;
  readonly description: string;
  /**
   * The display name on the card.
   * @defaultValue the `id`
   */
  readonly name?: string;
  /**
   * Keywords for the card.
   * @defaultValue `[id]`
   */
  readonly tags?: readonly string[];
  /** Example requests for the card. */
  readonly examples?: readonly string[];
  /**
   * The media types that the skill accepts. Ranges such as `image/*` work. Files are accepted only if this is set.
   * @defaultValue `text/plain`, and also `application/json` if the skill has an `input` schema
   */
  readonly inputModes?: readonly string[];
  /**
   * The media types that the skill produces. If this is set, the output is checked against it.
   * @defaultValue derived from the schemas in `artifacts`
   */
  readonly outputModes?: readonly string[];
  /**
   * Leaves the skill off the public card. To a caller who may not use it, it appears not to exist.
   * @defaultValue false
   */
  readonly hidden?: boolean;
  /**
   * How long one run may take. Time spent parked does not count.
   * @defaultValue `limits.runSeconds`, which is one hour unless configured
   */
  readonly deadlineSeconds?: number;
  /** A Standard Schema (Zod, Valibot, ArkType) for the message's data. Without it, the input is the message's text. */
  readonly input?: Schema<unknown, Input>;
  /**
   * Returns the data that this input would touch, which the data gate (gate 3) checks before the skill runs. Return
   * `[]` if there is none. Return `null` if the resource does not exist; the caller cannot tell that from a denial.
   *
   * It runs again on every resume, so it must only read. If it throws, the call is refused.
   */
  readonly targets: (input: Input, context: TargetsContext) => Targets | Promise<Targets>;
  /**
   * The names and types of the attributes that this skill's targets have. With them, `warden policy check` finds a
   * condition that misspells a name or compares the wrong type.
   *
   * @example
   * ```ts
   * attributes: { amount: "number", owner: "string" }
   * ```
   */
  readonly attributes?: Readonly<Record<string, AttributeType>>;
}

interface WithRun<Input, Artifacts extends ArtifactSchemas> {
  /** The schema of each artifact that the skill promises, by name. A missing or invalid artifact fails the task. */
  readonly artifacts?: Artifacts;
  /**
   * Does the work. Its return value is ignored. It starts again from the top when the task resumes or is recovered
   * after a crash, so put side effects in `task.step`.
   */
  readonly run: (input: Input, task: Task<Artifacts>) => unknown;
  readonly reply?: never;
}

interface WithReply<Input> {
  /**
   * Use this instead of `run` for work without side effects. Its result is sent as a message. A task is created only if
   * the skill has to wait or fails.
   */
  readonly reply: (input: Input, context: ReplyContext) => Content | Promise<Content>;
  readonly run?: never;
  readonly artifacts?: never;
}

export type SkillDefinition<Input, Artifacts extends ArtifactSchemas> = SkillBase<Input> &
  (WithRun<Input, Artifacts> | WithReply<Input>);

/** A skill as {@link defineSkill} returns it: the definition with its defaults filled in. */
export interface Skill extends SkillBase<unknown> {
  readonly name: string;
  readonly tags: readonly string[];
  readonly examples: readonly string[];
  readonly inputModes: readonly string[];
  readonly outputModes: readonly string[];
  /** Whether the author set `outputModes`. Only then are artifacts checked against them. */
  readonly declaresOutput: boolean;
  readonly hidden: boolean;
  /** Whether the skill accepts this kind of part. The part's media type is checked separately, against `inputModes`. */
  readonly takesPart: (part: Part, message: readonly Part[]) => boolean;
  readonly artifacts: ArtifactSchemas;
  readonly inputSchema: JsonObject | undefined;
  readonly artifactSchemas: Readonly<Record<string, JsonObject | undefined>>;
  readonly run?: WithRun<unknown, Record<never, Schema>>["run"];
  readonly reply?: WithReply<unknown>["reply"];
}

const schema = z.custom<Schema>(
  (value) => Object(value) === value && "~standard" in Object(value),
  "must be a Standard Schema",
);
const modes = z
  .array(
    z
      .string()
      .overwrite(fullMode)
      .regex(/^[^\s/]+\/[^\s/]+/, "must be a media type"),
  )
  .min(1);

const shape = z
  .strictObject({
    id: z.string().regex(/^[A-Za-z0-9][\w.-]{0,127}$/, "must be letters, digits, '.', '_' or '-'"),
    description: z.string().min(1),
    name: z.string().min(1).optional(),
    tags: z.array(z.string().min(1)).optional(),
    examples: z.array(z.string()).optional(),
    inputModes: modes.optional(),
    outputModes: modes.optional(),
    hidden: z.boolean().optional(),
    deadlineSeconds: z.number().positive().max(2_000_000).optional(),
    input: schema.optional(),
    targets: callable("is required; `targets: () => []` says that the skill touches no data"),
    attributes: z.record(z.string().regex(attributeName), z.enum(["string", "number", "boolean"])).optional(),
    artifacts: z.record(z.string(), schema).optional(),
    run: callable().optional(),
    reply: callable().optional(),
  })
  .refine(({ run, reply }) => !run !== !reply, "needs either `run` or `reply`")
  .refine(({ reply, artifacts }) => !(reply && artifacts), "has `reply`, so it cannot promise `artifacts`");

/**
 * Defines a skill: a function, with a description of its input and of the data that it touches. The server checks the
 * caller, the input and the policy before the function runs.
 *
 * @throws TypeError if the definition is invalid, for example if it has no `targets`, or has both `run` and `reply`.
 * @example
 * ```ts
 * const reviewContract = defineSkill({
 *   id: "review-contract",
 *   description: "Lists the risky clauses of a contract.",
 *   input: z.object({ contractId: z.string() }),
 *   targets: ({ contractId }) => [{ resource: `contracts/${contractId}`, action: "read", classification: "internal" }],
 *   artifacts: { findings: z.array(z.string()) },
 *   async run({ contractId }, task) {
 *     const findings = await task.step("review", () => review(contractId), { repeatable: true });
 *     await task.artifact("findings", findings);
 *   },
 * });
 * ```
 */
export function defineSkill<Input = string, Artifacts extends ArtifactSchemas = Record<never, Schema>>(
  definition: SkillDefinition<Input, Artifacts>,
): Skill {
  checkShape(`Skill "${definition?.id}"`, shape, definition);
  const { id, input, tags } = definition;
  const artifacts: ArtifactSchemas = definition.artifacts ?? {};
  const artifactSchemas = Object.fromEntries(
    Object.entries(artifacts).map(([name, each]) => [name, jsonSchemaOf(each, "output")]),
  );
  return {
    ...(definition as unknown as Skill),
    name: definition.name ?? id,
    tags: tags?.length ? tags : [id],
    examples: definition.examples ?? [],
    inputModes: definition.inputModes?.map(fullMode) ?? (input ? [mediaType.json, mediaType.text] : [mediaType.text]),
    outputModes: definition.outputModes?.map(fullMode) ?? defaultOutputModes(Object.values(artifactSchemas)),
    declaresOutput: definition.outputModes !== undefined,
    hidden: definition.hidden ?? false,
    takesPart(part): boolean {
      // The caller chooses the media type. A file or data part that is labelled as text must not pass the default
      // modes.
      if (isFile(part)) return definition.inputModes !== undefined;
      return part.content?.$case !== "data" || input !== undefined || !mediaTypeOf(part).startsWith("text/");
    },
    artifacts,
    inputSchema: input && jsonSchemaOf(input, "input"),
    artifactSchemas,
  };
}

/**
 * Derives the output modes from the artifacts' schemas. A schema with no `type`, such as a union, may be text or JSON.
 */
function defaultOutputModes(schemas: readonly (JsonObject | undefined)[]): string[] {
  const types = schemas.flatMap((each) => each?.type);
  if (types.length === 0 || types.includes(undefined)) return [mediaType.text, mediaType.json];
  return [...new Set(types.map((type) => (type === "string" ? mediaType.text : mediaType.json)))];
}
