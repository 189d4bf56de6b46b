import { invalidField, invalidFields, permissionDenied, type WardenError } from "../core/errors.js";
import { State } from "../protocol/states.js";
import type { Skill } from "../skill/skill.js";
import { Conflict } from "../store/conflict.js";
import type { Store } from "../store/store.js";
import type { TaskLog } from "../task/log.js";
import type { GateResult } from "./admission.js";
import { aboutTask, type DecisionRecorder } from "./audit.js";

/** The error for both an unknown skill and a hidden skill that the caller may not use, so that they look the same. */
export function unknownSkill(): WardenError {
  return invalidField("message.metadata.skillId", "must name one of this agent's skills");
}

/** Refuses a message, leaving only an audit record: no task is made, and one that exists stays as it was. */
export async function refuse(
  store: Store,
  { record, messageKey }: TaskLog,
  skill: Skill,
  result: Extract<GateResult, { outcome: "deny" | "invalid" }>,
  recorder: DecisionRecorder,
): Promise<never> {
  // If this message was accepted before, do not refuse it. `Conflict` makes `submit` return the existing task.
  if (messageKey && (await store.tasks.taskOfMessage(messageKey))) throw new Conflict();
  const isNew = record.state === State.submitted;
  const about = isNew ? { skill: skill.id, contextId: record.firstMessage.contextId || undefined } : aboutTask(record);
  const reason = result.outcome === "invalid" ? "the input is invalid" : undefined;
  await store.commit({
    audit: [recorder.record(isNew ? "invoke" : "resume", "deny", record.owner, { ...about, reason })],
  });
  if (result.outcome === "invalid") throw invalidFields(result.violations);
  if (result.gate === "skill" && skill.hidden) throw unknownSkill();
  throw permissionDenied(recorder.decisionId);
}
