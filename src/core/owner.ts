import type { Caller } from "./caller.js";
import { digest } from "./id.js";

/** Identifies the owner of a task: a hash of the tenant, the workload and the user. */
export function ownerKey({ tenant, workload, user }: Caller): string {
  return digest(JSON.stringify([tenant, workload, user]));
}

/** Identifies a message. The key includes the owner, because two owners may use the same message id. */
export function messageKey(owner: string, messageId: string): string {
  return digest(owner + messageId);
}

/** Whether two callers own the same tasks. */
export function sameOwner(one: Caller, other: Caller): boolean {
  return one.tenant === other.tenant && one.workload === other.workload && one.user === other.user;
}
