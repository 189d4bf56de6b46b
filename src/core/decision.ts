/** Data that a skill would touch. */
export interface Target {
  /** A canonical id, such as `contracts/42`. */
  readonly resource: string;
  readonly action: string;
  readonly classification: string;
}

/** `needs`: allowed only with more proofs. */
export type Outcome = "allow" | "needs" | "deny";

export interface Decision {
  readonly outcome: Outcome;
  /** Every missing proof, sorted. Empty unless the outcome is `needs`. */
  readonly needs: readonly string[];
  /** The deciding rules, as `file:line`. Empty when no rule allows. */
  readonly rules: readonly string[];
  /** Why it was denied, when no rule had a say: a malformed resource, say. */
  readonly cause?: string;
}

/** One question put to gate 2 (`skill`) or gate 3 (`data`), with its answer. */
export interface Check extends Decision {
  readonly gate: "skill" | "data";
  readonly target?: Target;
  /** The skill that gate 2 was asked about, where that is not the skill of the decision. For a ban it is `*`. */
  readonly skill?: string;
  /** The approvals that were held, beyond the caller's own proofs. */
  readonly approvals?: readonly string[];
  /** Set where no allow was needed and no approval was asked for, as in a ban or the check of an approver. */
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

/** `tasks/` and `agents/` are the server's own, so a skill's target cannot borrow the rules for them. */
export function isReserved({ resource }: Target): boolean {
  return /^(tasks|agents)(\/|$)/.test(resource);
}

/** A denial in which no rule had a say. */
export function deniedBecause(cause: string): Decision {
  return { outcome: "deny", needs: [], rules: [], cause };
}

/** The worst of several outcomes. */
export function outcomeOf(decisions: readonly Pick<Decision, "outcome">[]): Outcome {
  if (decisions.some(({ outcome }) => outcome === "deny")) return "deny";
  return decisions.some(({ outcome }) => outcome === "needs") ? "needs" : "allow";
}
