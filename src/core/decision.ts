/**
 * Data that a skill would access, as the data policy sees it.
 *
 * @example
 * ```ts
 * const target: Target = { resource: "contracts/42", action: "read", classification: "confidential" };
 * ```
 */
export interface Target {
  /** A canonical id, such as `contracts/42`. */
  readonly resource: string;
  /** What the skill does with the resource, such as `read`. */
  readonly action: string;
  /** One of the policy's classifications, such as `internal`. */
  readonly classification: string;
}

/** `needs` means that the request is allowed only with more proofs. */
export type Outcome = "allow" | "needs" | "deny";

export interface Decision {
  readonly outcome: Outcome;
  /** Every missing proof, sorted. Empty unless the outcome is `needs`. */
  readonly needs: readonly string[];
  /** The deciding rules, as `file:line`. Empty when no rule allows. */
  readonly rules: readonly string[];
  /** The reason for a denial that no rule decided, such as a malformed resource. */
  readonly cause?: string;
}

/** One check by the skill gate (gate 2) or the data gate (gate 3), with its result. */
export interface Check extends Decision {
  readonly gate: "skill" | "data";
  readonly target?: Target;
  /** The skill that was checked, if it is not the skill of the whole decision. It is `*` in the check for a ban. */
  readonly skill?: string;
  /** The approvals that counted in addition to the caller's own proofs. */
  readonly approvals?: readonly string[];
  /** Set if the check needed no allow rule and asked for no approval, as in the check for a ban or of an approver. */
  readonly deniesOnly?: true;
}

export const approvalPrefix = "approval:";

export function isApproval(proof: string): boolean {
  return proof.startsWith(approvalPrefix);
}

export function isTokenProof(proof: string): boolean {
  return proof.startsWith("scope:") || proof.startsWith("acr:");
}

/** Every proof that these decisions lack, sorted. */
export function missingProofs(decisions: readonly Pick<Decision, "needs">[]): string[] {
  return [...new Set(decisions.flatMap(({ needs }) => needs))].sort();
}

/**
 * `tasks/` and `agents/` are reserved for the server, so that a skill's target cannot match the rules written for them.
 */
export function isReserved({ resource }: Target): boolean {
  return /^(tasks|agents)(\/|$)/.test(resource);
}

/** Builds a denial that no rule decided. */
export function deniedBecause(cause: string): Decision {
  return { outcome: "deny", needs: [], rules: [], cause };
}

/** Returns the strictest outcome: `deny`, then `needs`, then `allow`. */
export function outcomeOf(decisions: readonly Pick<Decision, "outcome">[]): Outcome {
  if (decisions.some(({ outcome }) => outcome === "deny")) return "deny";
  return decisions.some(({ outcome }) => outcome === "needs") ? "needs" : "allow";
}
