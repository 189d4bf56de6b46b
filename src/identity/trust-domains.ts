/**
 * Decides which workload names each root CA is trusted for, so that a partner's CA cannot issue one of our own names.
 */
import type { X509Certificate } from "node:crypto";
import { altNames } from "./names.js";

export interface Root {
  readonly certificate: X509Certificate;
  /** The trust domain that the configuration lists it under, if it does. */
  readonly domain: string | undefined;
}

/** The host of a URI, or the DNS name itself. */
function hostOf(name: string): string {
  return (URL.canParse(name) ? new URL(name).hostname : name).toLowerCase();
}

const isSpiffeId = (name: string): boolean => /^spiffe:/i.test(name);

function domainsOf({ certificate, domain }: Root): string[] {
  return domain === undefined ? altNames(certificate.subjectAltName, "URI").filter(isSpiffeId).map(hostOf) : [domain];
}

export class TrustDomains {
  /** The roots of each trust domain, the longest domain first. */
  readonly #domains: readonly { readonly domain: string; readonly certificate: X509Certificate }[];
  /** The roots that have no trust domain. They are trusted for every name that is in no other root's domain. */
  readonly general: readonly X509Certificate[];

  constructor(roots: readonly Root[]) {
    this.#domains = roots
      .flatMap((root) => domainsOf(root).map((domain) => ({ domain, certificate: root.certificate })))
      .sort((one, other) => other.domain.length - one.domain.length);
    this.general = roots.filter((root) => domainsOf(root).length === 0).map(({ certificate }) => certificate);
  }

  get count(): number {
    return new Set(this.#domains.map(({ domain }) => domain)).size;
  }

  /**
   * Returns the roots that are trusted for a URI or a DNS name. A domain includes its subdomains, except for SPIFFE
   * ids.
   */
  rootsFor(name: string): readonly X509Certificate[] {
    const host = hostOf(name);
    const nearest = this.#domains.find(
      ({ domain }) => host === domain || (!isSpiffeId(name) && host.endsWith(`.${domain}`)),
    );
    if (!nearest) return this.general;
    return this.#domains.filter(({ domain }) => domain === nearest.domain).map(({ certificate }) => certificate);
  }
}
