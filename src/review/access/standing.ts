import { any, isRole, noProof } from "../../policy/rule.js";
import type { AccessRange } from "./change.js";
import { type Clause, type Side, sides } from "./clauses.js";
import type { Effort } from "./effort.js";
import type { Population } from "./population.js";

/**
 * All that matters about a user for one request, as bits, for each policy: an allow matches, a plain deny matches,
 * and for each proof, it is demanded and (for a role) it is held. Someone in two groups has the bits of both.
 */
export type Standing = bigint;

const allowed = 1n;
const denied = 2n;
const noAccess: AccessRange = { outcome: "deny", needs: [] };

/** The standing of everyone whom the clauses of one request name. */
export class Standings {
  /** Of a user whom no clause names. Everyone else has these bits too. */
  readonly anyone: Standing;
  readonly named = new Map<string, Standing>();
  readonly #proofs: string[];
  readonly #width: bigint;
  /** The "demanded" bit of each proof that is a role. */
  readonly #roles: bigint = 0n;

  constructor(clauses: readonly Clause[], users: Population, effort: Effort) {
    this.#proofs = [...new Set(clauses.map(({ rule }) => rule.unless))].filter((proof) => proof !== noProof).sort();
    this.#width = BigInt(2 + 2 * this.#proofs.length);
    const demanded = new Map(this.#proofs.map((proof, at) => [proof, 4n << BigInt(2 * at)]));
    const give = (side: Side, name: string, bits: bigint): void => {
      const members = users.members(side, name);
      effort.spend(members.length);
      for (const member of members) this.named.set(member, (this.named.get(member) ?? 0n) | bits);
    };

    let anyone = 0n;
    for (const { rule, side } of clauses) {
      const bits = this.#place(side, rule.effect === "allow" ? allowed : (demanded.get(rule.unless) ?? denied));
      if (rule.user === any) anyone |= bits;
      else give(side, rule.user, bits);
    }
    this.anyone = anyone;
    for (const [proof, bit] of demanded) {
      if (!isRole(proof)) continue;
      this.#roles |= bit;
      for (const side of sides) give(side, proof, this.#place(side, bit << 1n));
    }
  }

  access(standing: Standing, side: Side): AccessRange {
    if (this.lacks(standing, side) !== 0n) return noAccess;
    const bits = this.#read(side, standing);
    const needs = this.#proofs.filter((proof, at) => !isRole(proof) && (bits >> BigInt(2 + 2 * at)) & 1n);
    return { outcome: needs.length > 0 ? "needs" : "allow", needs };
  }

  /** One bit that must be added before any proof can help; 0 if none, and undefined if a plain deny rules it out. */
  lacks(standing: Standing, side: Side): bigint | undefined {
    const bits = this.#read(side, standing);
    if (bits & denied) return undefined;
    if (!(bits & allowed)) return this.#place(side, allowed);
    const unmet = this.#unmetRoles(bits);
    return this.#place(side, (unmet & -unmet) << 1n);
  }

  /** Whether `from` holds this user back in a way that the other policy might not. */
  heldBack(standing: Standing, from: Side): boolean {
    const bits = this.#read(from, standing);
    const other = this.#read(from === 0 ? 1 : 0, standing);
    const demands = bits & ~allowed & ~this.#roles & ~(this.#roles << 1n);
    return !(bits & allowed) || (demands & ~other) !== 0n || this.#unmetRoles(bits) !== 0n;
  }

  /** Whether a deny or an exception sets this user apart from anyone else. */
  isMarked(standing: Standing): boolean {
    return (standing & ~this.anyone & ~allowed & ~this.#place(1, allowed)) !== 0n;
  }

  /** The bits of the denies of one policy. */
  denials(standing: Standing, side: Side): bigint {
    return this.#read(side, standing) & ~allowed & ~(this.#roles << 1n);
  }

  #unmetRoles(bits: bigint): bigint {
    return bits & this.#roles & ~(bits >> 1n);
  }

  #place(side: Side, bits: bigint): bigint {
    return side === 0 ? bits : bits << this.#width;
  }

  #read(side: Side, standing: Standing): bigint {
    return side === 0 ? standing & ((1n << this.#width) - 1n) : standing >> this.#width;
  }
}
