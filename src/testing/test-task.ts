/** Converts the protocol's tasks and messages into plain values that are easy to assert on. */

import type { Artifact, Message, Part, Task } from "../gen/lf/a2a/v1/a2a.js";
import type { Attachment } from "../protocol/attachment.js";
import { contentOf, dataOf, textOf } from "../protocol/parts.js";
import { State, stateName } from "../protocol/states.js";
import type { Skill } from "../skill/skill.js";
import type { Errors } from "./error-log.js";
import type { TestTask } from "./types.js";

/**
 * An artifact that is declared as an array is returned as an array, even if it was streamed as one item or as text
 * parts.
 */
function artifactValue({ name, parts }: Artifact, skill: Skill | undefined): unknown {
  const values = parts.map(({ content }) => content?.value);
  const schema = skill?.artifactSchemas[name];
  if (schema?.type !== "array") return contentOf(parts);
  const itemsAreArrays = Object(schema.items).type === "array";
  const [only] = values;
  const isWhole = values.length === 1 && Array.isArray(only) && (!itemsAreArrays || only.every(Array.isArray));
  return isWhole ? only : values;
}

export function plainTask(
  task: Task,
  skill: Skill | undefined,
  errors: Errors,
  fileIn: (part: Part) => Attachment | undefined,
): TestTask {
  const parts = task.status?.message?.parts ?? [];
  const state = task.status?.state ?? State.working;
  const statusData = state === State.completed ? {} : dataOf(parts)[0];
  const {
    fields = [],
    needs = task.metadata?.needs ?? [],
    errorId,
  }: { fields?: string[]; needs?: string[]; errorId?: string } = Object(statusData);
  const files = task.artifacts.map(({ parts: [only, other] }) => (only && !other ? fileIn(only) : undefined));
  const artifacts = Object.fromEntries(
    task.artifacts.map((each, index) => [each.artifactId, files[index] ?? artifactValue(each, skill)]),
  );
  return {
    id: task.id,
    contextId: task.contextId,
    state: stateName(state).replace(" ", "-") as TestTask["state"],
    message: textOf(parts),
    artifacts,
    files: files.filter((file) => file !== undefined),
    reply: skill?.reply && artifacts.reply,
    fields,
    needs,
    error: errors.get(errorId),
    withheld: task.metadata?.withheld === true,
  };
}

export function plainReply({ contextId, parts }: Message): TestTask {
  const reply = contentOf(parts);
  return {
    id: "",
    contextId,
    state: "completed",
    artifacts: {},
    files: [],
    reply,
    fields: [],
    needs: [],
    withheld: false,
  };
}
