/**
 * Builds a guard from a YAML file. A guard is an agent that forwards selected skills to a registered agent, after
 * applying this server's gates.
 */

import { z } from "zod";
import { flag, positiveNumber, yamlText } from "../core/config/settings.js";
import { readYaml } from "../core/config/yaml-file.js";
import type { Target } from "../core/decision.js";
import { looseName } from "../core/field-name.js";
import { asJson, type JsonObject, pickKeys } from "../core/json.js";
import { mapValues } from "../core/map-values.js";
import type { Part } from "../gen/lf/a2a/v1/a2a.js";
import { asDataPart } from "../protocol/json-text.js";
import { dataOf, fitsModes, isFile, mediaType, mediaTypeOf } from "../protocol/parts.js";
import type { GuardCall } from "../runtime/delegation/calls.js";
import { type Agent, defineAgent } from "../skill/agent.js";
import { defineSkill, type Skill } from "../skill/skill.js";
import { inputExtensionCheck, schemaCheck } from "./answers.js";
import {
  attributeFields,
  attributeTemplates,
  attributeTypes,
  fieldsIn,
  fillAttributes,
  hasStrayBrace,
  placeholder,
} from "./attributes.js";
import { type GuardSchema, jsonSchema } from "./schema.js";

const text = yamlText.min(1);
const texts = z.array(text).optional();

const target = z.strictObject({
  resource: text.refine((resource) => !hasStrayBrace(resource), "names a field of the input as {field}"),
  action: text,
  classification: text,
  attributes: attributeTemplates.optional(),
});

const fieldsOf = (targets: readonly Target[]): string[] => targets.flatMap(({ resource }) => fieldsIn(resource));

const declaredFields = ({ properties, required }: GuardSchema["source"]): unknown[] =>
  [Object.keys(properties ?? {}), required].flat();

const skillSchema = z
  .strictObject({
    description: text,
    name: text.optional(),
    tags: texts,
    examples: texts,
    inputModes: texts,
    outputModes: texts,
    hidden: flag.optional(),
    deadlineSeconds: positiveNumber.optional(),
    input: jsonSchema.optional(),
    answers: jsonSchema.optional(),
    /** The keys of metadata that pass: from the caller to the agent, and with the declared artifacts. */
    metadata: z.array(text).default([]),
    targets: z.array(target),
    artifacts: z.record(text, jsonSchema).default({}),
  })
  .superRefine(({ input, targets, metadata }, context) => {
    const twin = metadata.find((key) =>
      [...fieldsOf(targets), ...attributeFields(targets)].map(looseName).includes(looseName(key)),
    );
    if (twin)
      context.addIssue({
        code: "custom",
        path: ["metadata"],
        message: `names ${twin}, which the agent may take for a target's field`,
      });
    const undeclared = input && attributeFields(targets).find((field) => !declaredFields(input.source).includes(field));
    if (undeclared)
      context.addIssue({
        code: "custom",
        path: ["targets"],
        message: `takes an attribute from the field ${undeclared}, which the input does not declare`,
      });
    const required = [input?.source.required].flat();
    const optional = input && fieldsOf(targets).find((field) => !required.includes(field));
    if (optional)
      context.addIssue({
        code: "custom",
        path: ["targets"],
        message: `names the field ${optional}, which the input does not require`,
      });
  });

const guardSchema = z.strictObject({
  /** The registry name of the agent that is guarded. */
  guards: text,
  name: text,
  description: text,
  version: text,
  provider: z.strictObject({ organization: text, url: z.url() }).optional(),
  defaultSkill: text.optional(),
  skills: z.record(text, skillSchema),
});

/**
 * Fills the `{field}` placeholders of the targets from the input. Returns null unless each value is an integer or a
 * non-empty string. Only a value at the end of the resource may contain a slash, so that no value can shift the
 * segments after it.
 */
function fillTargets(targets: readonly Target[], input: unknown): Target[] | null {
  let fits = true;
  const filled = targets.map((each) => ({
    ...each,
    attributes: each.attributes && fillAttributes(each.attributes, input),
    resource: each.resource.replace(placeholder, (match, field: string, at: number) => {
      const value = (input as Record<string, unknown>)[field];
      const isLast = at + match.length === each.resource.length;
      fits &&=
        Number.isSafeInteger(value) || (typeof value === "string" && value !== "" && (isLast || !value.includes("/")));
      return fits ? String(value) : "";
    }),
  }));
  return fits ? filled : null;
}

/**
 * Whether the input has another spelling of one of `fields`. The agent might read that instead of the checked field.
 */
function hasAlternateSpelling(fields: readonly string[], input: unknown): boolean {
  if (fields.length === 0) return false;
  const names = fields.map(looseName);
  return Object.keys(input as object).some((key) => !fields.includes(key) && names.includes(looseName(key)));
}

function guardedSkill(
  agent: string,
  id: string,
  { input: declared, answers, metadata, targets, artifacts: promised, ...described }: z.infer<typeof skillSchema>,
): Skill {
  const fields = [...fieldsOf(targets), ...attributeFields(targets)];
  const input =
    declared?.type ??
    (fields.length > 0 ? z.strictObject(Object.fromEntries(fields.map((field) => [field, z.string()]))) : undefined);
  const artifacts = mapValues(promised, ({ type }) => type);
  const { type, properties, $defs } = declared?.source ?? {};
  const moreInput = type === "object" ? { type, properties, $defs } : undefined;
  const schema = asJson(answers?.source ?? moreInput) as JsonObject | undefined;
  const check = answers
    ? schemaCheck(answers.type)
    : inputExtensionCheck(input ?? z.string(), [...fields, ...Object.keys(declared?.source.properties ?? {})]);
  const guard = { answers: { check, schema, metadata }, metadata };
  const call: Omit<GuardCall, "input"> = { agent, skill: id, relay: true, guard };
  const skill = defineSkill<unknown, typeof artifacts>({
    inputModes: [input ? mediaType.json : mediaType.text],
    ...described,
    id,
    input,
    artifacts,
    attributes: attributeTypes(targets, declared?.source),
    targets: (value) => (hasAlternateSpelling(fields, value) ? null : fillTargets(targets, value)),
    run: (value, task) =>
      task.call("guarded", {
        ...call,
        input: value,
        files: task.files,
        metadata: pickKeys(task.message.metadata, metadata),
      }),
  });
  // The plain text and JSON modes describe the input, not files. To accept such files, declare a range like `text/*`.
  const fileModes = skill.inputModes.filter(
    (mode) => mode.includes("*") || !fitsModes(mode, [mediaType.text, mediaType.json]),
  );
  const takesPart = (part: Part, message: readonly Part[]): boolean => {
    if (isFile(part)) return fitsModes(mediaTypeOf(part), fileModes);
    if (part.content?.$case === "data") return input !== undefined;
    // Only the input is forwarded, so text that is sent together with data is refused instead of silently dropped.
    // The same holds for JSON text, which counts as data.
    const standsAlone = !input || asDataPart(part) === part || message.every((each) => each === part || isFile(each));
    return mediaTypeOf(part).startsWith("text/") && dataOf(message).length === 0 && standsAlone;
  };
  return { ...skill, takesPart };
}

export function readGuard(file: string): Agent {
  const { guards, skills, ...card } = readYaml(file, guardSchema).value;
  return defineAgent({ ...card, skills: Object.entries(skills).map(([id, skill]) => guardedSkill(guards, id, skill)) });
}
