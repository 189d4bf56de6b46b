import { isApproval } from "../../core/decision.js";
import { type Kind, nameError } from "../../policy/values.js";
import type { ReviewRequest } from "../../review/request.js";
import { UsageError } from "../output.js";
import type { RequestFlags } from "./options.js";

function checked(flag: string, name: string, kinds: readonly Kind[]): string {
  const fault = nameError(name, kinds);
  if (fault) throw new UsageError(`--${flag} "${name}" ${fault}`);
  return name;
}

/** Adds the prefix of `kind`, such as `user:`, if it is missing. A name with another kind's prefix is refused. */
function named(kind: Kind, name: string): string {
  return checked(kind, /^(?:workload|user|group|role):/.test(name) ? name : `${kind}:${name}`, [kind]);
}

export function callerFrom(flags: RequestFlags): Pick<ReviewRequest, "caller" | "approvals"> {
  const { tenant, workload, user, group = [], proof = [] } = flags;
  if (!tenant) throw new UsageError("A caller needs --tenant, because roles are held in a tenant.");
  const proofs = proof.map((each) => checked("proof", each, ["scope", "acr", "approval"]));
  const caller = {
    tenant,
    workload: workload === undefined ? undefined : named("workload", workload),
    user: user === undefined ? undefined : named("user", user),
    groups: group.map((each) => named("group", each)),
    proofs: proofs.filter((each) => !isApproval(each)),
    actors: [],
  };
  return { caller, approvals: proofs.filter(isApproval) };
}
