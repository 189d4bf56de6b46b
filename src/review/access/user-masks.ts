import { strongestProofs, suffices } from "../../core/decision.js";
import { any, isRole, noProof } from "../../policy/rule.js";
import type { StepBudget } from "./budget.js";
import type { AccessRange } from "./change.js";
import { type Clause, type Side, sides } from "./clauses.js";
import type { Membership } from "./membership.js";

/**
 * A bit mask of everything that decides one request for one user. The old policy has the low half of the bits, and the
 * new policy has the high half. Within each half:
 *
 *   bit 0        an allow matches
 *   bit 1        a deny that has no `unless` matches
 *   bit 2 + 2n   a matching deny demands proof n
 *   bit 3 + 2n   proof n is a role, and the user holds it
 *
 * The mask of a user who is in two groups is the bitwise OR of the groups' masks.
 */
export type UserMask = bigint;

const allowed = 1n;
const denied = 2n;
const noAccess: AccessRange = { outcome: "deny", needs: [] };

/** The masks of all the users and groups that are named by the clauses matching one request. */
export class UserMasks {
  /** The mask of a user whom no clause names. These bits apply to every other user too. */
  readonly anyone: UserMask;
  readonly named = new Map<string, UserMask>();
  readonly #proofs: string[];
  readonly #width: bigint;
  /** The "demanded" bit of each proof that is a role. */
  readonly #roles: bigint = 0n;

  constructor(clauses: readonly Clause[], users: Membership, budget: StepBudget) {
    this.#proofs = [...new Set(clauses.map(({ rule }) => rule.unless))].filter((proof) => proof !== noProof).sort();
    this.#width = BigInt(2 + 2 * this.#proofs.length);
    const demanded = new Map(this.#proofs.map((proof, at) => [proof, 4n << BigInt(2 * at)]));
    // A quorum also demands the smaller quorums of its role, so that a weaker demand is always a subset of the bits.
    for (const quorum of this.#proofs.filter((proof) => proof.includes(any))) {
      const included = this.#proofs.map((proof, at) => (suffices(quorum, proof) ? 4n << BigInt(2 * at) : 0n));
      demanded.set(
        quorum,
        included.reduce((all, bit) => all | bit),
      );
    }
    const addBits = (side: Side, name: string, bits: bigint): void => {
      const members = users.members(side, name);
      budget.spend(members.length);
      for (const member of members) this.named.set(member, (this.named.get(member) ?? 0n) | bits);
    };

    let anyone = 0n;
    for (const { rule, side } of clauses) {
      const bits = this.#shiftToSide(side, rule.effect === "allow" ? allowed : (demanded.get(rule.unless) ?? denied));
      if (rule.user === any) anyone |= bits;
      else addBits(side, rule.user, bits);
    }
    this.anyone = anyone;
    for (const [proof, bit] of demanded) {
      if (!isRole(proof)) continue;
      this.#roles |= bit;
      for (const side of sides) addBits(side, proof, this.#shiftToSide(side, bit << 1n));
    }
  }

  access(mask: UserMask, side: Side): AccessRange {
    if (this.missingBit(mask, side) !== 0n) return noAccess;
    const bits = this.#bitsOfSide(side, mask);
    const needs = this.#proofs.filter((proof, at) => !isRole(proof) && (bits >> BigInt(2 + 2 * at)) & 1n);
    return { outcome: needs.length > 0 ? "needs" : "allow", needs: strongestProofs(needs) };
  }

  /**
   * Returns one bit that the user still needs before any proof can help: an allow, or a role exception. Returns 0 if no
   * bit is missing, and undefined if a deny without `unless` matches.
   */
  missingBit(mask: UserMask, side: Side): bigint | undefined {
    const bits = this.#bitsOfSide(side, mask);
    if (bits & denied) return undefined;
    if (!(bits & allowed)) return this.#shiftToSide(side, allowed);
    const unmet = this.#unmetRoles(bits);
    return this.#shiftToSide(side, (unmet & -unmet) << 1n);
  }

  /** Whether the policy `from` restricts this user in a way that the other policy might not. */
  mayRestrictMore(mask: UserMask, from: Side): boolean {
    const bits = this.#bitsOfSide(from, mask);
    const other = this.#bitsOfSide(from === 0 ? 1 : 0, mask);
    const demands = bits & ~allowed & ~this.#roles & ~(this.#roles << 1n);
    return !(bits & allowed) || (demands & ~other) !== 0n || this.#unmetRoles(bits) !== 0n;
  }

  /** Whether the mask has a deny or exception bit that an unnamed user does not have. */
  isNamedByDeny(mask: UserMask): boolean {
    return (mask & ~this.anyone & ~allowed & ~this.#shiftToSide(1, allowed)) !== 0n;
  }

  /** Returns the bits that the matching denies of one policy have set. */
  denyBits(mask: UserMask, side: Side): bigint {
    return this.#bitsOfSide(side, mask) & ~allowed & ~(this.#roles << 1n);
  }

  #unmetRoles(bits: bigint): bigint {
    return bits & this.#roles & ~(bits >> 1n);
  }

  #shiftToSide(side: Side, bits: bigint): bigint {
    return side === 0 ? bits : bits << this.#width;
  }

  #bitsOfSide(side: Side, mask: UserMask): bigint {
    return side === 0 ? mask & ((1n << this.#width) - 1n) : mask >> this.#width;
  }
}
