import type { Caller } from "../core/caller.js";
import type { RoleGraph } from "./roles.js";
import { any } from "./rule.js";

/** A caller in the form that the Casbin models use: its names, plus every role that those names hold. */
export interface Subject {
  readonly tenant: string;
  readonly workloads: ReadonlySet<string>;
  readonly users: ReadonlySet<string>;
  /** What denies are matched against, if that is more. It gains no allow and lifts no deny. */
  readonly forDenies?: Subject;
}

/** Policy files are read in Unicode's composed form (NFC), so names are compared in that form too. */
export const composed = (name: string): string => name.normalize();

/** Both sets also contain `*`, so that the index finds a rule for `*` in the same way as any other rule. */
export function subjectOf(roles: RoleGraph, caller: Pick<Caller, "tenant" | "workload" | "user" | "groups">): Subject {
  const { workload = any, user = any, groups } = caller;
  const tenant = composed(caller.tenant);
  return {
    tenant,
    workloads: new Set(roles.reach(tenant, [any, composed(workload)]).keys()),
    users: new Set(roles.reach(tenant, [any, user, ...groups].map(composed)).keys()),
  };
}

/** Whether the caller has a tenant and each name has the right prefix, so that no name can be mistaken for a role. */
export function hasValidNames({ tenant, workload, user, groups }: Caller): boolean {
  return (
    Boolean(tenant) &&
    (workload === undefined || workload.startsWith("workload:")) &&
    (user === undefined || user.startsWith("user:")) &&
    groups.every((group) => group.startsWith("group:"))
  );
}
