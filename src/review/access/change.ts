import type { Decision } from "../../core/decision.js";
import type { GateName } from "../../policy/rule.js";
import type { ReviewRequest } from "../request.js";

/** Names or patterns, less the narrower ones in `except`. Where both match a value, the narrowest counts. */
export interface ChangeScope {
  readonly names: readonly string[];
  readonly except: readonly string[];
}

/** The answer to a caller who holds no proofs. It settles the answer for any proofs held. */
export type AccessRange = Pick<Decision, "outcome" | "needs">;

/** `swapped`: one proof is no longer needed, and another now is. */
const changeKinds = ["gained", "eased", "swapped", "tightened", "lost"] as const;
export type ChangeKind = (typeof changeKinds)[number];

/** A set of requests, and the callers who make them. */
export interface Region {
  readonly gate: GateName;
  readonly tenants: ChangeScope;
  readonly workloads: ChangeScope;
  /** Each of these alone, or together with one name from each list of `alsoIn`. */
  readonly users: ChangeScope;
  readonly alsoIn: readonly (readonly string[])[];
  /** Who holds the roles that are named above. */
  readonly members: Readonly<Record<string, readonly string[]>>;
  /** Skills or resources. */
  readonly objects: ChangeScope;
  /** Only at the data gate. */
  readonly actions?: ChangeScope;
  readonly classifications?: readonly string[];
}

export interface AccessChange extends Region {
  readonly kind: ChangeKind;
  readonly before: AccessRange;
  readonly after: AccessRange;
  /** One request in the region. */
  readonly witness: ReviewRequest;
}

export function kindOf(before: AccessRange, after: AccessRange): ChangeKind | undefined {
  if (before.outcome === "deny") return after.outcome === "deny" ? undefined : "gained";
  if (after.outcome === "deny") return "lost";
  const dropped = before.needs.some((proof) => !after.needs.includes(proof));
  const added = after.needs.some((proof) => !before.needs.includes(proof));
  if (dropped) return added ? "swapped" : "eased";
  return added ? "tightened" : undefined;
}

/** What opens access comes first. */
export function byKind(one: { readonly kind: ChangeKind }, other: { readonly kind: ChangeKind }): number {
  return changeKinds.indexOf(one.kind) - changeKinds.indexOf(other.kind);
}

/** Whether, with some proofs, a request is allowed that was not. */
export function widens(kind: ChangeKind): boolean {
  return kind === "gained" || kind === "eased" || kind === "swapped";
}
