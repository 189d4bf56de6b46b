import { digest } from "./id.js";

/** A workload acting for a user in a tenant. Names carry their kind, as they do in policy files. */
export interface Caller {
  readonly tenant: string;
  /** From the certificate, as `workload:spiffe://acme.test/sales`. Absent where only tokens are required. */
  readonly workload?: string;
  /** From the token, as `user:corp/sam`. Absent where only certificates are required. */
  readonly user?: string;
  /** As `group:corp/sales`. */
  readonly groups: readonly string[];
  /** What the token proves: `scope:<name>` and `acr:<value>`. */
  readonly proofs: readonly string[];
  /** The services that acted for the user (the token's `act` chain), the nearest first. */
  readonly actors: readonly string[];
  /** A digest of the `email` claim. Two accounts with the same one belong to one person. */
  readonly emailDigest?: string;
  /** Set when the token has no groups claim: the name of its issuer, whose groups are then unknown. */
  readonly groupsUnknownAt?: string;
}

/** What a caller keeps of an `email` claim. An absent or empty claim leaves nothing, and so matches nobody. */
export function emailDigest(claim: unknown): Pick<Caller, "emailDigest"> {
  const email = typeof claim === "string" ? claim.trim().normalize().toLowerCase() : "";
  return email === "" ? {} : { emailDigest: digest(email) };
}
