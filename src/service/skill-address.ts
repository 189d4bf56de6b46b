/** Each public skill has an address of its own, so that a client that can only be given a URL can still choose one. */
import { invalidField } from "../core/errors.js";
import type { Message } from "../gen/lf/a2a/v1/a2a.js";

export const skillsPath = "/skills";

export const skillPath = (id: string): string => `${skillsPath}/${id}`;

/** Returns the message as if it had named the skill of the address that it was sent to. */
export function withImpliedSkill(message: Message, skill: string | undefined): Message {
  if (skill === undefined) return message;
  const { metadata } = message;
  const other = ["skillId", "skill_id"].find((key) => metadata?.[key] != null && metadata[key] !== skill);
  if (other) throw invalidField(`message.metadata.${other}`, `is not ${skill}, the skill that this address serves`);
  return message.taskId === "" ? { ...message, metadata: { ...metadata, skillId: skill } } : message;
}
