import { verify, type X509Certificate } from "node:crypto";
import { unusableFile } from "../core/config/file-error.js";
import { type DerValue, derTags, derTime, derValue, derValues, signedPartOf } from "./der.js";
import { readBlocks, requireCurrent } from "./pem-file.js";
import { signatureAlgorithmOf } from "./signature-algorithm.js";

const { integer, bits, utcTime, generalizedTime, sequence } = derTags;

/** The serial number comes first in a list's entry, and is the first integer of a certificate's signed part. */
const serialIn = ({ content }: DerValue): string => derValue(content, integer).content.toString("hex");

/** A CRL (RFC 5280, section 5.1). It belongs to the CA whose key signed it, since two CAs may share a name. */
export class RevocationList {
  readonly pem: string;
  readonly issuedAt: number;
  /** When the next list is due. After that time, this list no longer shows reliably who is revoked. */
  readonly expiresAt: number;
  readonly #serials = new Set<string>();
  readonly #verify: (ca: X509Certificate) => boolean;
  readonly #signers = new Map<string, boolean>();

  constructor(der: Buffer) {
    const list = derValue(der, sequence).content;
    const [signed, algorithm] = derValues(list);
    const fields = signed ? [...derValues(signed.content)] : [];
    const [thisUpdate, nextUpdate] = fields.filter(({ tag }) => tag === utcTime || tag === generalizedTime);
    if (!signed || !algorithm || !thisUpdate) throw new Error("a field is missing");
    const [_algorithm, _issuer, entries] = fields.filter(({ tag }) => tag === sequence);
    if (entries) for (const entry of derValues(entries.content)) this.#serials.add(serialIn(entry));

    this.pem = `-----BEGIN X509 CRL-----\n${der.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END X509 CRL-----\n`;
    this.issuedAt = derTime(thisUpdate);
    this.expiresAt = nextUpdate ? derTime(nextUpdate) : Number.POSITIVE_INFINITY;

    const { digest, padding } = signatureAlgorithmOf(algorithm);
    const signature = derValue(list, bits).content.subarray(1);
    this.#verify = ({ publicKey }) => {
      try {
        return verify(digest, signed.encoded, { key: publicKey, padding }, signature);
      } catch {
        // The CA's key type does not match the signature algorithm.
        return false;
      }
    };
  }

  signedBy(ca: X509Certificate): boolean {
    const signed = this.#signers.get(ca.fingerprint256) ?? this.#verify(ca);
    this.#signers.set(ca.fingerprint256, signed);
    return signed;
  }

  revokes(certificate: X509Certificate): boolean {
    return this.#serials.has(serialIn(signedPartOf(certificate.raw)));
  }
}

/**
 * Reads the revocation lists in a file. It throws if a CA has no current list, because OpenSSL would refuse every
 * client of that CA.
 */
export function readRevocations(file: string, cas: readonly X509Certificate[]): RevocationList[] {
  const lists = readBlocks(file, "X509 CRL", (der) => new RevocationList(der));
  for (const list of lists) requireCurrent(file, "a revocation list", list.issuedAt, list.expiresAt);
  const unlisted = cas.find((ca) => !lists.some((list) => list.signedBy(ca)));
  if (!unlisted) return lists;
  const name = unlisted.subject.replaceAll("\n", ", ");
  throw unusableFile(file, `holds no list that the client CA "${name}" signed (with SHA-2 or EdDSA)`);
}
