import type { Caller } from "./caller.js";
import { consoleWorkload } from "./console-workload.js";
import { digest } from "./id.js";

/** Identifies the owner of a task: a hash of the tenant, the workload and the user. */
export function ownerKey({ tenant, workload, user }: Caller): string {
  return digest(JSON.stringify([tenant, workload, user]));
}

/** Identifies a message. The key includes the owner, because two owners may use the same message id. */
export function messageKey(owner: string, messageId: string): string {
  return digest(owner + messageId);
}

/** Stands in for the message key of the task that retries this one. A key is accepted once, and so is a retry. */
export function retryKey(failedTaskId: string): string {
  return `retry ${failedTaskId}`;
}

/** Whether two callers own the same tasks. */
export function sameOwner(one: Caller, other: Caller): boolean {
  return one.tenant === other.tenant && one.workload === other.workload && one.user === other.user;
}

/** Identifies a user in a tenant, whichever workload acts for them. */
export function personKey({ tenant, user }: Caller): string {
  return digest(JSON.stringify([tenant, user]));
}

/** Whether `caller` counts as a task's owner. At the console, a person owns their tasks of every workload. */
export function ownsTasksOf(caller: Caller, owner: Caller): boolean {
  if (caller.workload !== consoleWorkload) return sameOwner(caller, owner);
  return caller.tenant === owner.tenant && caller.user !== undefined && caller.user === owner.user;
}
