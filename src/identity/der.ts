/** A minimal reader for DER, the binary encoding of certificates and revocation lists. */

/** One ASN.1 value, as views of the bytes that it was read from. */
export interface DerValue {
  readonly tag: number;
  readonly content: Buffer;
  /** The whole value, including its tag and length. */
  readonly encoded: Buffer;
}

export const derTags = {
  boolean: 0x01,
  integer: 0x02,
  bits: 0x03,
  octets: 0x04,
  objectId: 0x06,
  utcTime: 0x17,
  generalizedTime: 0x18,
  sequence: 0x30,
  extensions: 0xa3,
} as const;

/**
 * Yields the consecutive values in `bytes`, without parsing their contents. General ASN.1 parsers build a whole tree,
 * which for a large revocation list would block every call for seconds.
 */
export function* derValues(bytes: Buffer): Generator<DerValue, undefined> {
  for (let at = 0; at < bytes.length; ) {
    const first = bytes.readUInt8(at + 1);
    const extra = first < 0x80 ? 0 : first - 0x80;
    const start = at + 2 + extra;
    const end = start + (first < 0x80 ? first : bytes.readUIntBE(at + 2, extra));
    if (end > bytes.length) throw new Error("it is cut short");
    yield { tag: bytes.readUInt8(at), content: bytes.subarray(start, end), encoded: bytes.subarray(at, end) };
    at = end;
  }
}

/** The first value with this tag. */
export function derValue(bytes: Buffer, tag: number): DerValue {
  for (const value of derValues(bytes)) if (value.tag === tag) return value;
  throw new Error("a field is missing");
}

/** RFC 5280 allows one form of each kind of time. Two-digit years run from 1950 to 2049. */
export function derTime({ tag, content }: DerValue): number {
  const text = content.toString("latin1");
  const century = tag !== derTags.utcTime ? "" : text < "50" ? "20" : "19";
  const time = Date.parse((century + text).replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)Z$/, "$1-$2-$3T$4:$5:$6Z"));
  if (Number.isNaN(time)) throw new Error("a date is malformed");
  return time;
}

/**
 * Returns an object identifier in dotted form. Each byte holds seven bits of a number, and the first number encodes the
 * first two components.
 */
export function derObjectId({ content }: DerValue): string {
  const numbers: number[] = [];
  let number = 0;
  for (const byte of content) {
    number = number * 128 + (byte & 0x7f);
    if (byte >= 0x80) continue;
    numbers.push(number);
    number = 0;
  }
  const [first = 0, ...rest] = numbers;
  const root = Math.min(2, Math.floor(first / 40));
  return [root, first - 40 * root, ...rest].join(".");
}

export const signedPartOf = (certificate: Buffer): DerValue =>
  derValue(derValue(certificate, derTags.sequence).content, derTags.sequence);

const basicConstraintsId = "2.5.29.19";

/**
 * Whether a certificate has `CA:TRUE`. Node's `ca` property is not enough: it is false if the key usage forbids signing
 * certificates.
 */
export function claimsToBeCa(certificate: Buffer): boolean {
  const extensions = [...derValues(signedPartOf(certificate).content)].find(({ tag }) => tag === derTags.extensions);
  if (!extensions) return false;
  const constraints = [...derValues(derValue(extensions.content, derTags.sequence).content)].find(
    ({ content }) => derObjectId(derValue(content, derTags.objectId)) === basicConstraintsId,
  );
  if (!constraints) return false;
  const [isCa] = derValues(derValue(derValue(constraints.content, derTags.octets).content, derTags.sequence).content);
  return isCa?.tag === derTags.boolean && isCa.content[0] !== 0;
}
