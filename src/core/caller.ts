import type { Attributes } from "./attributes.js";
import { digest } from "./id.js";

/**
 * The verified identity of a caller: a workload that acts for a user in a tenant. Names start with their kind, as in
 * policy files.
 *
 * @example
 * ```ts
 * const isInSales = task.caller.groups.includes("group:corp/sales");
 * ```
 */
export interface Caller {
  readonly tenant: string;
  /** From the certificate, such as `workload:spiffe://acme.test/sales`. Absent if the server requires only tokens. */
  readonly workload?: string;
  /** The proxy that named the workload: its own workload, or `sidecar`. Absent if the caller connected directly. */
  readonly forwardedBy?: string;
  /** From the token, such as `user:corp/sam`. Absent if the server requires only certificates. */
  readonly user?: string;
  /** The user's groups, such as `group:corp/sales`. */
  readonly groups: readonly string[];
  /** What the token proves: `scope:<name>` and `acr:<value>`. */
  readonly proofs: readonly string[];
  /** The services that acted for the user (the token's `act` chain), the most recent first. */
  readonly actors: readonly string[];
  /** The OAuth client that the token was issued to, if it names one in `azp`, `cid` or `appid`. */
  readonly client?: string;
  /** A digest of the `email` claim. Two accounts with the same one belong to one person. */
  readonly emailDigest?: string;
  /** The issuer's name, set only if the token leaves the user's groups unknown. Every deny on its groups then applies. */
  readonly groupsUnknownAt?: string;
  /** The token's claims that the policy's conditions name. One that the token lacks, or that is a list, is `null`. */
  readonly claims?: Attributes;
}

/** Hashes an `email` claim. An absent or empty claim gives no digest, so it matches no other account. */
export function emailDigest(claim: unknown): Pick<Caller, "emailDigest"> {
  const email = typeof claim === "string" ? claim.trim().normalize().toLowerCase() : "";
  return email === "" ? {} : { emailDigest: digest(email) };
}
