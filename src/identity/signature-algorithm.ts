/** Reads the algorithm with which a CA signed something, as the arguments that `crypto.verify` takes. */
import { constants } from "node:crypto";
import { type DerValue, derObjectId, derTags, derValue } from "./der.js";

export interface SignatureAlgorithm {
  /** Undefined for EdDSA, which names no digest. */
  readonly digest: string | undefined;
  readonly padding: number | undefined;
}

/** The digest of each algorithm, by object identifier (RFC 4055 and RFC 5758). */
const digests: Readonly<Record<string, string>> = {
  // RSA with PKCS #1 v1.5 padding
  "1.2.840.113549.1.1.11": "sha256",
  "1.2.840.113549.1.1.12": "sha384",
  "1.2.840.113549.1.1.13": "sha512",
  // ECDSA
  "1.2.840.10045.4.3.2": "sha256",
  "1.2.840.10045.4.3.3": "sha384",
  "1.2.840.10045.4.3.4": "sha512",
  // The digests by themselves, as the parameters of RSA-PSS name them
  "2.16.840.1.101.3.4.2.1": "sha256",
  "2.16.840.1.101.3.4.2.2": "sha384",
  "2.16.840.1.101.3.4.2.3": "sha512",
};
const rsaPss = "1.2.840.113549.1.1.10";
/** The tag of `hashAlgorithm` among the parameters of RSA-PSS. */
const pssDigestTag = 0xa0;

const idOf = ({ content }: DerValue): string => derObjectId(derValue(content, derTags.objectId));

/** `identifier` is an AlgorithmIdentifier (RFC 5280, section 4.1.1.2). */
export function signatureAlgorithmOf(identifier: DerValue): SignatureAlgorithm {
  const id = idOf(identifier);
  if (id !== rsaPss) return { digest: digests[id], padding: undefined };
  const parameters = derValue(identifier.content, derTags.sequence);
  const digest = derValue(derValue(parameters.content, pssDigestTag).content, derTags.sequence);
  return { digest: digests[idOf(digest)], padding: constants.RSA_PKCS1_PSS_PADDING };
}
