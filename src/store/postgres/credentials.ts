/** The files that an address names or implies. They are read for each connection, so a rotated one needs no restart. */
import { X509Certificate } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import {
  type ConnectionOptions,
  checkServerIdentity,
  type PeerCertificate,
  rootCertificates,
  type SecureVersion,
} from "node:tls";
import { messageOf } from "../../core/errors.js";
import { type Address, type Host, isSocket } from "./address.js";

/** Where Debian, Red Hat, SUSE, and Alpine or macOS keep the system's CAs. */
const systemBundles = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** Reads the file that a parameter names or, if it names none, libpq's default file where that exists. */
function readNamed(
  { parameters }: Address,
  name: "sslrootcert" | "sslcrl" | "sslcert" | "sslkey",
  usual: string,
): string | undefined {
  const file = parameters[name] ?? join(homedir(), ".postgresql", usual);
  if (!parameters[name] && !existsSync(file)) return undefined;
  try {
    const text = readFileSync(file, "utf8");
    if (!text.includes("-----BEGIN ")) throw new Error(`${file} is not in PEM format`);
    return text;
  } catch (error) {
    throw new Error(`The file of ${name} cannot be used: ${messageOf(error)}`);
  }
}

/** The CAs that OpenSSL would load, and Node's extra ones. A slim container image has only those built into Node. */
function systemRoots(): string[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR = "", NODE_EXTRA_CA_CERTS } = process.env;
  const bundle = SSL_CERT_FILE || systemBundles.find(existsSync);
  const hashed = SSL_CERT_DIR.split(delimiter)
    .filter(existsSync)
    .flatMap((folder) => readdirSync(folder).flatMap((name) => (/\.\d+$/.test(name) ? join(folder, name) : [])));
  const files = [bundle ?? "", ...hashed, NODE_EXTRA_CA_CERTS ?? ""].filter(existsSync);
  return [...(bundle ? [] : rootCertificates), ...files.map((file) => readFileSync(file, "utf8"))];
}

/**
 * Unlike Node, libpq also finds an IP address among the DNS names, and in the common name if no address is listed. It
 * takes no wildcard that is only part of a label, as in `db*.acme.test`.
 */
function checkName(name: string, certificate: PeerCertificate): Error | undefined {
  const listed = certificate.subjectaltname?.split(", ") ?? [];
  const byCommonName = certificate.subject?.CN === name && !listed.some((each) => each.startsWith("IP Address:"));
  if (isIP(name) && (listed.includes(`DNS:${name}`) || byCommonName)) return undefined;
  const mismatch = checkServerIdentity(name, certificate);
  if (mismatch || isIP(name) || new X509Certificate(certificate.raw).checkHost(name, { partialWildcards: false }))
    return mismatch;
  return new Error(`The host ${name} does not match the names on the database's certificate`);
}

function revocationLists(address: Address): string[] {
  const text = readNamed(address, "sslcrl", "root.crl");
  const lists = text?.match(/-----BEGIN X509 CRL-----[^-]+-----END X509 CRL-----/g) ?? [];
  if (text && lists.length === 0) throw new Error("The file of sslcrl holds no revocation list");
  return lists;
}

/** As in libpq, a CA that is present is checked in every mode, and the host's name only by `verify-full`. */
export function tlsOptions(address: Address, { name }: Host): ConnectionOptions {
  const { parameters, sslMode } = address;
  const ca = parameters.sslrootcert === "system" ? systemRoots() : readNamed(address, "sslrootcert", "root.crt");
  if (!ca && sslMode.startsWith("verify"))
    throw new Error(`sslmode=${sslMode} needs sslrootcert: a file with the database's CA, or "system" for a public CA`);
  const cert = readNamed(address, "sslcert", "postgresql.crt");
  return {
    ca,
    crl: revocationLists(address),
    cert,
    key: cert && readNamed(address, "sslkey", "postgresql.key"),
    passphrase: parameters.sslpassword,
    rejectUnauthorized: ca !== undefined,
    checkServerIdentity: (_, certificate) => (sslMode === "verify-full" ? checkName(name, certificate) : undefined),
    servername: isIP(name) || parameters.sslsni === "0" ? undefined : name,
    minVersion: parameters.ssl_min_protocol_version as SecureVersion | undefined,
    maxVersion: parameters.ssl_max_protocol_version as SecureVersion | undefined,
  };
}

/** The address's password, or else the first match in the password file. Each line is host:port:database:user:password. */
export function passwordFor({ parameters, database, user }: Address, host: Host): string {
  if (parameters.password) return parameters.password;
  const file = parameters.passfile ?? join(homedir(), ".pgpass");
  const mode = statSync(file, { throwIfNoEntry: false })?.mode;
  const missing = "The database asks for a password, and the address has none";
  if (mode === undefined) throw new Error(missing);
  if (process.platform !== "win32" && mode & 0o077)
    throw new Error(`${missing}. ${file} is ignored unless its mode is 0600`);
  const wanted = [isSocket(host) ? [host.name, "localhost"] : [host.name], [String(host.port)], [database], [user]];
  const unescaped = (field: string): string => field.replace(/\\(.)/g, "$1");
  for (const line of readFileSync(file, "utf8").split(/\r?\n/)) {
    const fields = [...`${line}:`.matchAll(/((?:\\.|[^:\\])*):/g)].map(([, field = ""]) => field);
    const fits = wanted.every((names, at) => fields[at] === "*" || names.includes(unescaped(fields[at] ?? "")));
    if (fits && fields[4]) return unescaped(fields[4]);
  }
  throw new Error(`${missing}, nor has ${file}`);
}
