/** Checks the server's certificate, the host names on it, and the client CAs. */
import type { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext } from "node:tls";
import { expiryOf, readCertificates, readOwnCertificate } from "../identity/pem-file.js";
import type { ClientCa, TlsSettings } from "../identity/settings.js";
import { Trust } from "../identity/trust.js";
import type { Config } from "../server/config.js";
import { type ListenerName, listeners, publishedHost, undialable } from "../server/published.js";
import { type CheckResult, type Fixes, note, noteIfWorldReadable, ok, problem, runCheck } from "./result.js";

export const expiryWarningMs = 14 * 86_400_000;
const uses = { serverAuth: "1.3.6.1.5.5.7.3.1", clientAuth: "1.3.6.1.5.5.7.3.2" };
const dateOf = (time: number): string => new Date(time).toISOString();

const isInLastTenth = (from: number, until: number): boolean => until - Date.now() < (until - from) / 10;

/** A certificate without an extended key usage is valid for every use. */
export function allowsUse({ keyUsage }: X509Certificate, use: keyof typeof uses): boolean {
  return keyUsage?.includes(uses[use]) ?? true;
}

function checkExpiry(check: string, certificate: X509Certificate, fix: string): CheckResult[] {
  const [from, until] = [Date.parse(certificate.validFrom), expiryOf(certificate)];
  // A certificate that lasts a week or less is assumed to renew automatically, so report it only in its last tenth.
  const isLate =
    until - from <= expiryWarningMs / 2 ? isInLastTenth(from, until) : until - Date.now() < expiryWarningMs;
  const name = certificate.subject?.replaceAll("\n", ", ") ?? certificate.subjectAltName;
  const ends = until > Date.now() ? "expires" : "expired";
  return isLate ? [problem(check, `The certificate ${name} ${ends} on ${dateOf(until)}`, fix)] : [];
}

const renew = "Renew it. A running server takes up the new file by itself.";
const newList = "Fetch a current one. Without it, every client of that CA is refused.";
const fileFixes: Fixes = [
  [/cannot be read/, "Put the file there, readable by the server's user, or correct its path."],
  [
    /is not the key of/,
    "Give the key that this certificate was issued for, and put the certificate first in its file.",
  ],
  [/is encrypted/, "Decrypt it: openssl pkey -in encrypted.key -out server.key"],
  [/expired/, renew],
  [/not valid before/, "Check this machine's clock, or wait until then."],
  [/too (small|weak)/, "Get a certificate with a P-256 or 2048-bit RSA key, signed with SHA-256."],
];

function ownCertificate({ cert, key }: TlsSettings): CheckResult[] {
  createSecureContext(readOwnCertificate(cert, key));
  const chain = readCertificates(cert);
  const [leaf] = chain;
  const found = chain.flatMap((each) => checkExpiry("tls.cert", each, renew));
  if (!allowsUse(leaf, "serverAuth")) {
    found.push(
      problem("tls.cert", "The certificate is not for servers", "Get one with the extended key usage serverAuth."),
    );
  }
  const fine = ok("tls.cert", `Fits its key, and is valid until ${dateOf(expiryOf(leaf))}`);
  return [...(found.length > 0 ? found : [fine]), ...noteIfWorldReadable("tls.key", key)];
}

async function publishedName(config: Config, name: ListenerName): Promise<CheckResult | []> {
  const check = `publish.${name}`;
  const fault = undialable(config, name);
  if (fault) return problem(check, fault.message, fault.fix);
  // Behind a proxy that ends TLS, callers never see this server's certificate.
  if (!config.tls || config.identity.forwardedBy) return [];
  const host = publishedHost(config, name);
  const [leaf] = readCertificates(config.tls.cert);
  if (isIP(host) ? leaf.checkIP(host) : leaf.checkHost(host)) return ok(check, `${host} is on the certificate`);
  return problem(
    check,
    `${host} is not on the certificate, which names ${leaf.subjectAltName ?? "no host"}`,
    `Set ${check} to a name that is, or get a certificate with this one. Behind a proxy that ends TLS, its certificate counts.`,
  );
}

function clientTrust(clientCa: readonly ClientCa[], crl: string | undefined): CheckResult[] {
  const { cas, lists, domains } = new Trust(clientCa, crl);
  const found = [
    ...cas.flatMap((ca) => checkExpiry("tls.clientCa", ca, "Add its successor, and move the clients over to it.")),
    ...lists
      .filter(({ issuedAt, expiresAt }) => isInLastTenth(issuedAt, expiresAt))
      .map(({ expiresAt }) => problem("tls.crl", `A revocation list runs out on ${dateOf(expiresAt)}`, newList)),
  ];
  const fine = ok("tls.clientCa", `Current CAs: ${cas.length}. Revocation lists: ${lists.length}`);
  const shared = note(
    "tls.clientCa",
    `${domains.general.length} roots have no trust domain, so each can issue the names of the others' workloads`,
    "Unless all of them are your own, give each its domain: clientCa: { acme.test: acme.pem, partner.test: partner.pem }",
  );
  return [...(found.length > 0 ? found : [fine]), ...(domains.general.length > 1 ? [shared] : [])];
}

export async function checkCertificates(config: Config): Promise<CheckResult[]> {
  const { tls } = config;
  const { clientCa, crl } = tls ?? {};
  const trustFix =
    "Point tls.clientCa at the clients' current CAs, roots included, and any tls.crl at a current list from each.";
  return [
    ...(await runCheck(
      "tls.cert",
      () => (tls ? ownCertificate(tls) : []),
      "Give the certificate and key as PEM.",
      fileFixes,
    )),
    // Errors are ignored here, because the check above already reports an unreadable certificate.
    ...(await Promise.all(listeners.map((name) => publishedName(config, name).catch(() => [])))).flat(),
    ...(clientCa ? await runCheck("tls.clientCa", () => clientTrust(clientCa, crl), trustFix) : []),
  ];
}
