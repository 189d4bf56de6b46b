import { z } from "zod";
import type { Caller } from "../core/caller.js";
import type { Target } from "../core/decision.js";
import type { JsonObject } from "../core/json.js";
import type { ArtifactSchemas, Schema } from "../core/schemas.js";
import type { Message, Part } from "../gen/lf/a2a/v1/a2a.js";
import { isFile, mediaType, mediaTypeOf } from "../protocol/parts.js";
import { jsonSchemaOf } from "./json-schema.js";
import { callable, checkShape } from "./shape.js";
import type { Content, ReplyContext, Task } from "./task.js";

export interface TargetsContext {
  readonly caller: Caller;
  readonly message: Message;
}

/** `null` says that the thing asked for does not exist. */
type Targets = readonly Target[] | null;

interface Described<Input> {
  /** How callers and policy files name it. */
  readonly id: string;
  readonly description: string;
  readonly name?: string;
  readonly tags?: readonly string[];
  readonly examples?: readonly string[];
  readonly inputModes?: readonly string[];
  readonly outputModes?: readonly string[];
  /** Leaves it out of the public card. */
  readonly hidden?: boolean;
  /** How long one run may take. Time spent parked does not count. */
  readonly deadlineSeconds?: number;
  /** Applied to the message's data. Without it, the input is the message's text. */
  readonly input?: Schema<unknown, Input>;
  /** The data that this input would touch. It only reads, and runs again on every resume. */
  readonly targets: (input: Input, context: TargetsContext) => Targets | Promise<Targets>;
}

interface Runs<Input, Artifacts extends ArtifactSchemas> {
  /** What a completed task must have, by name. */
  readonly artifacts?: Artifacts;
  readonly run: (input: Input, task: Task<Artifacts>) => unknown;
  readonly reply?: never;
}

interface Replies<Input> {
  /** For work without side effects: answers with a message, and makes no task unless it has to wait. */
  readonly reply: (input: Input, context: ReplyContext) => Content | Promise<Content>;
  readonly run?: never;
  readonly artifacts?: never;
}

export type SkillDefinition<Input, Artifacts extends ArtifactSchemas> = Described<Input> &
  (Runs<Input, Artifacts> | Replies<Input>);

/** A definition with its defaults filled in. */
export interface Skill extends Described<unknown> {
  readonly name: string;
  readonly tags: readonly string[];
  readonly examples: readonly string[];
  readonly inputModes: readonly string[];
  readonly outputModes: readonly string[];
  /** Whether the author named the output modes; only then are artifacts held to them. */
  readonly declaresOutput: boolean;
  readonly hidden: boolean;
  /** Whether it takes this kind of part, given that the part's media type is among `inputModes`. */
  readonly takesPart: (part: Part, message: readonly Part[]) => boolean;
  readonly artifacts: ArtifactSchemas;
  readonly inputSchema: JsonObject | undefined;
  readonly artifactSchemas: Readonly<Record<string, JsonObject | undefined>>;
  readonly run?: Runs<unknown, Record<never, Schema>>["run"];
  readonly reply?: Replies<unknown>["reply"];
}

const schema = z.custom<Schema>(
  (value) => Object(value) === value && "~standard" in Object(value),
  "must be a Standard Schema",
);
const modes = z.array(z.string().regex(/^[^\s/]+\/[^\s/]+/, "must be a media type")).min(1);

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
    artifacts: z.record(z.string(), schema).optional(),
    run: callable().optional(),
    reply: callable().optional(),
  })
  .refine(({ run, reply }) => !run !== !reply, "needs either `run` or `reply`")
  .refine(({ reply, artifacts }) => !(reply && artifacts), "has `reply`, so it cannot promise `artifacts`");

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
    inputModes: definition.inputModes ?? (input ? [mediaType.json, mediaType.text] : [mediaType.text]),
    outputModes: definition.outputModes ?? modesOf(Object.values(artifactSchemas)),
    declaresOutput: definition.outputModes !== undefined,
    hidden: definition.hidden ?? false,
    takesPart(part): boolean {
      // A caller chooses the media type, so a label alone must not get a file or data past the default modes.
      if (isFile(part)) return definition.inputModes !== undefined;
      return part.content?.$case !== "data" || input !== undefined || !mediaTypeOf(part).startsWith("text/");
    },
    artifacts,
    inputSchema: input && jsonSchemaOf(input, "input"),
    artifactSchemas,
  };
}

/** A schema that names no type, as a union does, may give either. */
function modesOf(schemas: readonly (JsonObject | undefined)[]): string[] {
  const types = schemas.flatMap((each) => each?.type);
  if (types.length === 0 || types.includes(undefined)) return [mediaType.text, mediaType.json];
  return [...new Set(types.map((type) => (type === "string" ? mediaType.text : mediaType.json)))];
}
