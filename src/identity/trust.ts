import type { X509Certificate } from "node:crypto";
import { unusableFile } from "../core/config/file-error.js";
import { getOrAdd } from "../core/get-or-add.js";
import { claimsToBeCa } from "./der.js";
import type { CertifiedPeer } from "./peer.js";
import { expiryOf, readCertificates } from "./pem-file.js";
import { type RevocationList, readRevocations } from "./revocations.js";
import type { ClientCa } from "./settings.js";
import { TrustDomains } from "./trust-domains.js";

/** A peer is accepted before the time `until`. From then on it is refused with `reason`. */
interface Validity {
  readonly until: number;
  readonly reason: string;
}

const unknownCa: Validity = { until: 0, reason: "The client certificate's CA is no longer trusted" };

const nameOf = (workload: string): string => workload.slice("workload:".length);
const isRoot = (ca: X509Certificate): boolean => ca.subject === ca.issuer && ca.verify(ca.publicKey);

/** Reads the unexpired certificates in a file. A bundle often keeps a CA for a while after it has expired. */
function readCurrentCas(file: string): X509Certificate[] {
  const cas = readCertificates(file).filter((ca) => expiryOf(ca) > Date.now());
  if (cas.length === 0) throw unusableFile(file, "every certificate in it has expired");
  if (!cas.some(isRoot)) throw unusableFile(file, "holds no current root certificate; add the root of the chain");
  return cas;
}

/**
 * Refuses trust domains that share a root but list different intermediates. Trusting a root means trusting all of its
 * intermediates, so one domain's CA could issue the other's names.
 */
function checkSharedRoots(listed: readonly (ClientCa & { readonly certificate: X509Certificate })[]): void {
  const filesOf = ({ fingerprint256 }: X509Certificate): Set<string> =>
    new Set(listed.flatMap(({ certificate, file }) => (certificate.fingerprint256 === fingerprint256 ? file : [])));
  for (const root of listed.filter(({ certificate }) => isRoot(certificate))) {
    const filesWithRoot = filesOf(root.certificate);
    const intermediates = listed.filter(({ certificate, file }) => file === root.file && !isRoot(certificate));
    if (intermediates.some(({ certificate }) => filesOf(certificate).size < filesWithRoot.size))
      throw unusableFile(
        root.file,
        "shares its root with another trust domain, whose CA could then issue this domain's names",
      );
  }
}

/**
 * One version of the client CAs and their revocation lists. TLS validates a certificate in full, but only during the
 * handshake. This class checks what can change while the connection stays open.
 */
export class Trust {
  readonly cas: readonly X509Certificate[];
  readonly lists: readonly RevocationList[];
  readonly domains: TrustDomains;
  readonly #roots: ReadonlySet<string>;
  readonly #validities = new WeakMap<CertifiedPeer, Validity>();

  constructor(clientCa: readonly ClientCa[], crlFile: string | undefined) {
    const listed = clientCa.flatMap(({ file, domain }) =>
      readCurrentCas(file).map((certificate) => ({ certificate, domain, file })),
    );
    checkSharedRoots(listed);
    const roots = listed.filter(({ certificate }) => isRoot(certificate));
    this.cas = listed.map(({ certificate }) => certificate);
    this.domains = new TrustDomains(roots);
    this.#roots = new Set(roots.map(({ certificate }) => certificate.fingerprint256));
    this.lists = crlFile ? readRevocations(crlFile, this.cas) : [];
  }

  /** Returns the reason to refuse this peer at the time `now`, or undefined if it is accepted. */
  objection(peer: CertifiedPeer, now: number): string | undefined {
    const validity = getOrAdd(this.#validities, peer, () => this.#validityOf(peer));
    return now < validity.until ? undefined : validity.reason;
  }

  /**
   * Like `objection`, for a certificate that a proxy has verified and forwarded. The proxy may trust CAs that this server
   * does not know. Its word is enough for those, unless that would get round a trust domain or a revocation list.
   * Where the roots speak for different names, an unknown CA may be an intermediate of any of them, so it never is.
   */
  objectionToForwarded(peer: CertifiedPeer, now: number): string | undefined {
    const objection = this.objection(peer, now);
    if (this.#validities.get(peer) !== unknownCa) return objection;
    const { count, general } = this.domains;
    const isGeneral = this.domains.rootsFor(nameOf(peer.workload ?? "")) === general;
    const separatesRoots = count + Math.min(general.length, 1) > 1;
    if (isGeneral && !separatesRoots && this.lists.length === 0) return undefined;
    return "The forwarded certificate leads to none of the server's client CAs, or an intermediate is missing";
  }

  /**
   * Returns the CAs to trust when calling another agent: those for its workload, or for its host if no workload is
   * given. A host name such as `localhost` or `legal.svc` often matches no root. In that case the CAs are trusted only
   * if they all belong to one trust domain.
   */
  casOfCallee(workload: string | undefined, host: string): readonly X509Certificate[] {
    const roots = this.domains.rootsFor(workload ?? host);
    if (roots.length === 0 && workload === undefined && this.domains.count === 1) return this.cas;
    // Listing every intermediate is safe, because an intermediate is trusted only together with its root.
    return roots.length === 0 ? [] : this.cas.filter((ca) => roots.includes(ca) || !isRoot(ca));
  }

  #validityOf(peer: CertifiedPeer): Validity {
    if (claimsToBeCa(peer.certificate.raw)) return { until: 0, reason: "The client certificate is a CA's (CA:TRUE)" };
    const path = this.#pathOf(peer);
    if (!path) return unknownCa;
    if (peer.workload && !this.#vouchesFor(path, peer.workload))
      return { until: 0, reason: "The client certificate's CA may not speak for the trust domain of its name" };
    const ends = path.flatMap((certificate, index): Validity[] => {
      const subject = index === 0 ? "The client certificate" : "The client certificate's CA";
      const expiry = { until: expiryOf(certificate), reason: `${subject} has expired` };
      if (this.lists.length === 0) return [expiry];
      const lists = this.lists.filter((list) => list.signedBy(path[index + 1] ?? certificate));
      if (lists.some((list) => list.revokes(certificate))) return [{ until: 0, reason: `${subject} is revoked` }];
      const until = Math.max(0, ...lists.map((list) => list.expiresAt));
      return [expiry, { until, reason: "The server has no current revocation list for the client certificate" }];
    });
    return ends.reduce((earliest, end) => (end.until < earliest.until ? end : earliest));
  }

  /** The root must be trusted for the workload's domain, and so must each intermediate that names its own domain. */
  #vouchesFor(path: readonly X509Certificate[], workload: string): boolean {
    const name = nameOf(workload);
    const speaksFor = (certificate: X509Certificate): boolean =>
      new TrustDomains([{ certificate, domain: undefined }]).rootsFor(name).length > 0;
    return (
      this.domains.rootsFor(name).some((root) => root.fingerprint256 === path.at(-1)?.fingerprint256) &&
      path.slice(1, -1).every(speaksFor)
    );
  }

  /** Builds the chain from the peer's certificate to a trusted root, and verifies each signature. */
  #pathOf({ certificate, issuers }: CertifiedPeer): X509Certificate[] | undefined {
    const candidates = [...this.cas, ...issuers.filter(({ ca }) => ca)];
    const path = [certificate];
    for (let last = certificate; !this.#roots.has(last.fingerprint256); path.push(last)) {
      const issuer = candidates.find((ca) => !path.includes(ca) && last.checkIssued(ca) && last.verify(ca.publicKey));
      if (!issuer) return undefined;
      last = issuer;
    }
    return path;
  }
}
