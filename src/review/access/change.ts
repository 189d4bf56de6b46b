/** The types that describe a change in access, and the functions that classify one. */
import { approvalOf, confirmation, type Decision, isApproval, suffices } from "../../core/decision.js";
import type { GateName } from "../../policy/rule.js";
import type { ReviewRequest } from "../request.js";

/** The values that match `names` but not `except`. If both lists match a value, the narrowest pattern decides. */
export interface ChangeScope {
  readonly names: readonly string[];
  readonly except: readonly string[];
}

/** The decision for a caller who holds no proofs. The decision for any set of proofs follows from it. */
export type AccessRange = Pick<Decision, "outcome" | "needs">;

/** `eased` needs fewer proofs, and `tightened` needs more. `swapped` drops one proof and adds another. */
const changeKinds = ["gained", "eased", "swapped", "tightened", "lost"] as const;
export type ChangeKind = (typeof changeKinds)[number];

/**
 * A set of circumstances, as alternatives that are each a list of tests. For example, `[["amount > 10", "amount <= 20"],
 * ["amount is not a number"]]`.
 */
export type ConditionRange = readonly (readonly string[])[];

/** A set of requests, and the callers who make them. */
export interface Region {
  readonly gate: GateName;
  readonly tenants: ChangeScope;
  readonly workloads: ChangeScope;
  /** The users and groups. If `alsoIn` is not empty, the caller must also have one name from each of its lists. */
  readonly users: ChangeScope;
  readonly alsoIn: readonly (readonly string[])[];
  /** The members of each role that is named above. */
  readonly members: Readonly<Record<string, readonly string[]>>;
  /** Skills or resources. */
  readonly objects: ChangeScope;
  /** `actions` and `classifications` are set only at the data gate. */
  readonly actions?: ChangeScope;
  readonly classifications?: readonly string[];
  /** The requests lie in every one of these ranges. It is absent if conditions play no part. */
  readonly when?: readonly ConditionRange[];
}

export interface AccessChange extends Region {
  readonly kind: ChangeKind;
  readonly before: AccessRange;
  readonly after: AccessRange;
  /** One request in the region. */
  readonly witness: ReviewRequest;
}

/** Classifies the difference between two decisions. Returns undefined if they are the same. */
export function kindOf(before: AccessRange, after: AccessRange): ChangeKind | undefined {
  if (before.outcome === "deny") return after.outcome === "deny" ? undefined : "gained";
  if (after.outcome === "deny") return "lost";
  const dropped = before.needs.some((proof) => !after.needs.some((other) => suffices(other, proof)));
  const added = after.needs.some((proof) => !before.needs.some((other) => suffices(other, proof)));
  if (dropped) return added ? "swapped" : "eased";
  return added ? "tightened" : undefined;
}

/** A comparator that sorts the changes that widen access first. */
export function byKind(one: { readonly kind: ChangeKind }, other: { readonly kind: ChangeKind }): number {
  return changeKinds.indexOf(one.kind) - changeKinds.indexOf(other.kind);
}

/** Whether a change of this kind allows a request that was refused before, for at least one set of proofs. */
export function widens(kind: ChangeKind): boolean {
  return kind === "gained" || kind === "eased" || kind === "swapped";
}

/** Returns the approvals that a change asks of roles that were not asked before. */
export function newApprovalsIn({ before, after }: Pick<AccessChange, "before" | "after">): string[] {
  const asked = [confirmation, ...before.needs.filter(isApproval).map((proof) => approvalOf(proof).role)];
  return after.needs.filter((proof) => isApproval(proof) && !asked.includes(approvalOf(proof).role));
}
