/** Chooses the context ids and message ids that a callee is sent. */

import type { AgentDescription } from "../../client/connection.js";
import { idFrom, isId } from "../../core/id.js";
import { ownerKey } from "../../core/owner.js";
import type { Message } from "../../gen/lf/a2a/v1/a2a.js";
import type { TaskRecord } from "../../task/record.js";
import type { RegisteredAgent } from "./registered-agents.js";

/** Callers choose their own context ids. This one differs for each owner, so that nobody can join another's conversation. */
function ownersContextId({ owner, contextId }: TaskRecord): string {
  return idFrom(`${ownerKey(owner)} ${contextId}`);
}

/**
 * Gives a message the ids for another kind of server. Many refuse an id that is not a UUID, and keep a conversation by
 * its context id alone, whatever token they get. One that runs each message once keeps the id that it may have been sent.
 */
export function withUuids(record: TaskRecord, message: Message, { conventions, onceOnly }: AgentDescription): Message {
  const { messageId, contextId, taskId } = message;
  if (conventions) return message;
  return {
    ...message,
    messageId: onceOnly || isId(messageId) ? messageId : idFrom(messageId),
    // A follow-up has the context id that the agent itself gave.
    contextId: taskId === "" ? ownersContextId(record) : contextId,
  };
}

/** Returns the context id to send to the callee. One that gets no token cannot tell owners apart by itself. */
export function contextIdFor({ entry }: RegisteredAgent, record: TaskRecord): string {
  return entry.audience === undefined ? ownersContextId(record) : record.contextId;
}
