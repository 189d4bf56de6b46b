/** Reads certificates, private keys and revocation lists from PEM or DER files. */

import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { FileError, unusableFile } from "../core/config/file-error.js";
import { decodeText, readBytes } from "../core/config/text-file.js";
import { messageOf } from "../core/errors.js";

/** A DER file starts with a sequence tag and a long-form length. Valid UTF-8 text never starts with these bytes. */
const isDer = (bytes: Buffer): boolean => bytes[0] === 0x30 && (bytes[1] ?? 0) > 0x80;

/**
 * Parses every PEM block with this label, or the whole of a DER file. OpenSSL would stop silently
 * at a damaged block, and so drop a CA or a revocation.
 */
export function readBlocks<T>(file: string, label: string, parse: (der: Buffer) => T): [T, ...T[]] {
  const parseAt = (der: Buffer, line?: number): T => {
    try {
      return parse(der);
    } catch (error) {
      throw new FileError([{ file, line, message: `is not a valid ${label} (${messageOf(error)})` }]);
    }
  };
  const bytes = readBytes(file);
  if (isDer(bytes)) return [parseAt(bytes)];

  const [preamble = "", ...blocks] = decodeText(bytes, file).split(`-----BEGIN ${label}-----`);
  const lineBreaks = (text: string): number => text.match(/\r\n?|\n/g)?.length ?? 0;
  let line = 1 + lineBreaks(preamble);
  const [first, ...others] = blocks.map((block) => {
    const [body = "", ...after] = block.split(`-----END ${label}-----`);
    if (after.length !== 1) throw new FileError([{ file, line, message: `a ${label} lacks its BEGIN or END line` }]);
    const parsed = parseAt(Buffer.from(body, "base64"), line);
    line += lineBreaks(block);
    return parsed;
  });
  if (first === undefined) throw unusableFile(file, `holds no "-----BEGIN ${label}-----" block`);
  return [first, ...others];
}

export function readCertificates(file: string): [X509Certificate, ...X509Certificate[]] {
  return readBlocks(file, "CERTIFICATE", (der) => new X509Certificate(der));
}

/** Reads a file's certificates as one PEM string, for the `ca` option of TLS. */
export function readCas(file: string): string {
  return readCertificates(file).join("");
}

function readPrivateKey(file: string): KeyObject {
  const text = decodeText(readBytes(file), file)
    .replace(/^[ \t]+/gm, "")
    .replace(/\r\n?/g, "\n");
  if (/BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED/.test(text)) throw unusableFile(file, "is encrypted; give the bare key");
  try {
    return createPrivateKey(text);
  } catch {
    throw unusableFile(file, "holds no valid PEM private key");
  }
}

export function expiryOf(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

/**
 * A certificate or list may have just been issued on a machine whose clock is ahead, so its start time has this
 * tolerance.
 */
const clockSkewMs = 5 * 60_000;

export function requireCurrent(file: string, what: string, from: number, until: number): void {
  const date = (time: number): string => new Date(time).toISOString();
  if (until <= Date.now()) throw unusableFile(file, `${what} expired on ${date(until)}`);
  if (from > Date.now() + clockSkewMs) throw unusableFile(file, `${what} is not valid before ${date(from)}`);
}

export interface OwnCertificate {
  /** PEM: the certificate, then its intermediates. */
  readonly cert: string;
  readonly key: string;
  readonly expiresAt: number;
}

/** Reads our own certificate and key. Checks that the certificate is valid now and that the key belongs to it. */
export function readOwnCertificate(certFile: string, keyFile: string): OwnCertificate {
  const chain = readCertificates(certFile);
  const [leaf] = chain;
  const key = readPrivateKey(keyFile);
  if (!leaf.checkPrivateKey(key)) throw unusableFile(keyFile, `is not the key of the first certificate in ${certFile}`);
  requireCurrent(certFile, "the certificate", Date.parse(leaf.validFrom), expiryOf(leaf));
  return {
    cert: chain.join(""),
    key: key.export({ type: "pkcs8", format: "pem" }).toString(),
    expiresAt: expiryOf(leaf),
  };
}
