import type { Attributes } from "../../core/attributes.js";
import { isApproval } from "../../core/decision.js";
import { parseTime } from "../../policy/parse-when.js";
import { type Kind, nameError, proofError } from "../../policy/values.js";
import { heldItemsOf } from "../../review/held-items.js";
import type { ReviewRequest } from "../../review/request.js";
import { UsageError } from "../output.js";
import type { RequestFlags } from "./options.js";

function checked(flag: string, name: string, kinds: readonly Kind[]): string {
  const fault = flag === "proof" ? proofError(name, kinds) : nameError(name, kinds);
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
  const proofs = proof.map((each) => checked("proof", each, ["scope", "acr", "approval", "confirmation"]));
  const caller = {
    tenant,
    workload: workload === undefined ? undefined : named("workload", workload),
    user: user === undefined ? undefined : named("user", user),
    groups: group.map((each) => named("group", each)),
    proofs: proofs.filter((each) => !isApproval(each)),
    actors: [],
    ...(flags.claim && { claims: valuesFrom("claim", flags.claim) }),
  };
  return { caller, approvals: proofs.filter(isApproval) };
}

/** A value is a number, `true` or `false` if it looks like one. Quotes make it text. */
function valuesFrom(flag: string, pairs: readonly string[]): Attributes {
  const entries = pairs.map((pair) => {
    const [, name, text] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (name === undefined || text === undefined) throw new UsageError(`--${flag} "${pair}" must be name=value`);
    const value = text.trim();
    return [
      name.trim(),
      /^(-?(0|[1-9]\d*)(\.\d+)?|true|false)$/.test(value) ? JSON.parse(value) : value.replace(/^(['"])(.*)\1$/s, "$2"),
    ];
  });
  return Object.fromEntries(entries);
}

/** Reads the flags that conditions depend on, other than the caller's claims. */
export function circumstancesFrom(
  { attribute, holds, at }: RequestFlags,
  classifications: readonly string[],
): Pick<ReviewRequest, "time" | "holds"> & { attributes?: Attributes } {
  if (at !== undefined && parseTime(at) === undefined)
    throw new UsageError(`--at "${at}" must be a date such as 2027-07-01, or a time with its zone`);
  const held = holds && heldItemsOf(holds, classifications);
  if (typeof held === "string") throw new UsageError(`--holds ${held}`);
  return { time: at, holds: held, attributes: attribute && valuesFrom("attribute", attribute) };
}
