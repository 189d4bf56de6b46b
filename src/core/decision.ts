import type { Attributes } from "./attributes.js";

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
  /** Facts that the policy's conditions can test, such as `{ amount: 1200, owner: "user:corp/sam" }`. */
  readonly attributes?: Attributes;
}

/** Data that a task holds, as a `holds` condition sees it. */
export type HeldItem = Pick<Target, "resource" | "classification">;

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
  /** Set if a matching rule names a claim that was not kept with the caller, so a current token may fare better. */
  readonly lacksClaims?: true;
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
  /** The other data that the task held. `settled` means that another task was granted the target, and was judged then. */
  readonly holds?: readonly HeldItem[] | "settled";
  /** Set if the task held more than `holds` lists. The list still has an item for each `holds` condition that was met. */
  readonly holdsMore?: true;
}

export const approvalPrefix = "approval:";

/** The proof that only the requesting user can give. It is also the `role` of a request for that proof. */
export const confirmation = "confirmation";

/** Whether a person gives this proof for one request: an approval, or the requester's confirmation. */
export function isApproval(proof: string): boolean {
  return proof.startsWith(approvalPrefix) || proof === confirmation;
}

/** Reads a proof such as `approval:finance*2`: who gives it, and how many different people it takes. */
export function approvalOf(proof: string): { role: string; quorum: number } {
  const [role = "", quorum = 1] = (proof === confirmation ? proof : proof.slice(approvalPrefix.length)).split("*");
  return { role, quorum: Number(quorum) };
}

export function approvalProof(role: string, quorum = 1): string {
  return role === confirmation ? role : `${approvalPrefix}${role}${quorum > 1 ? `*${quorum}` : ""}`;
}

/** Whether holding one proof is enough for another. A quorum includes every smaller quorum of the same role. */
export function suffices(held: string, wanted: string): boolean {
  if (held === wanted) return true;
  if (!held.includes("*") || !held.startsWith(approvalPrefix) || !wanted.startsWith(approvalPrefix)) return false;
  const [has, wants] = [approvalOf(held), approvalOf(wanted)];
  return has.role === wants.role && has.quorum >= wants.quorum;
}

/** Sorts proofs, and leaves out those that another one includes. */
export function strongestProofs(proofs: Iterable<string>): string[] {
  const all = [...new Set(proofs)].sort();
  const quorums = all.filter((proof) => proof.includes("*"));
  return all.filter((proof) => !quorums.some((other) => other !== proof && suffices(other, proof)));
}

const connectionPrefix = "connection:";

/** How a task's `needs` name an account that its owner has to connect. */
export function connectionNeed(name: string): string {
  return `${connectionPrefix}${name}`;
}

/** Returns the names of the connections among a task's needs. */
export function connectionsIn(needs: readonly string[]): string[] {
  return needs.filter((need) => need.startsWith(connectionPrefix)).map((need) => need.slice(connectionPrefix.length));
}

export function isTokenProof(proof: string): boolean {
  return proof.startsWith("scope:") || proof.startsWith("acr:");
}

/** Every proof that these decisions lack, sorted. */
export function missingProofs(decisions: readonly Pick<Decision, "needs">[]): string[] {
  return strongestProofs(decisions.flatMap(({ needs }) => needs));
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
