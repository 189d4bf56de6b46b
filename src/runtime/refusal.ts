import { invalidField, invalidFields, permissionDenied, type WardenError } from "../core/errors.js";
import { State } from "../core/states.js";
import type { Skill } from "../skill/skill.js";
import { Conflict } from "../store/conflict.js";
import { aboutTask, type Evidence } from "./evidence.js";
import type { Passage } from "./gates.js";
import type { Host } from "./host.js";
import type { TaskLog } from "./task-log.js";

/** The one answer for a skill that does not exist and for a hidden one that the caller may not use. */
export function unknownSkill(): WardenError {
  return invalidField("message.metadata.skillId", "must name one of this agent's skills");
}

/** Refuses a message, leaving only an audit record: no task is made, and one that exists stays as it was. */
export async function refuse(
  { store }: Host,
  { record, messageKey }: TaskLog,
  skill: Skill,
  passage: Extract<Passage, { outcome: "deny" | "invalid" }>,
  evidence: Evidence,
): Promise<never> {
  // A message that was taken before gets its task, so this is no refusal.
  if (messageKey && (await store.tasks.taskOfMessage(messageKey))) throw new Conflict();
  const isNew = record.state === State.submitted;
  const about = isNew ? { skill: skill.id, contextId: record.firstMessage.contextId || undefined } : aboutTask(record);
  const reason = passage.outcome === "invalid" ? "the input is invalid" : undefined;
  await store.commit({
    audit: [evidence.record(isNew ? "invoke" : "resume", "deny", record.owner, { ...about, reason })],
  });
  if (passage.outcome === "invalid") throw invalidFields(passage.violations);
  if (passage.gate === "skill" && skill.hidden) throw unknownSkill();
  throw permissionDenied(evidence.decisionId);
}
