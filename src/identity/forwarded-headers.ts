/** Reads the headers in which a proxy names its caller. Anything that could be read in two ways is refused. */
import { X509Certificate } from "node:crypto";
import { unauthenticated } from "../core/errors.js";
import { type CertifiedPeer, certifiedPeer, workloadNamed } from "./peer.js";

/** What a proxy says of its caller. */
export interface NamedCaller {
  readonly workload: string | undefined;
  /** Of the caller's certificate, for bound tokens. */
  readonly thumbprint: string | undefined;
  /** Present if the whole certificate was forwarded. */
  readonly certified?: CertifiedPeer;
}

/** The values of one element of `x-forwarded-client-cert`, by their keys in lower case. */
type Element = Map<string, string[]>;

const refuse = (header: string, fault: string): Error => unauthenticated(`The ${header} header ${fault}`);

function fromCertificates(header: string, read: () => (string | Buffer)[]): NamedCaller {
  try {
    const [leaf, ...issuers] = read().map((each) => new X509Certificate(each));
    const certified = certifiedPeer(leaf as X509Certificate, issuers);
    return { workload: certified.workload, thumbprint: certified.thumbprint, certified };
  } catch {
    throw refuse(header, "holds no readable certificate");
  }
}

const xfcc = "x-forwarded-client-cert";

/**
 * Each proxy on the way may add an element, and only the last is the trusted proxy's own. The earlier ones are parsed
 * too, because a caller could leave a quote open in them to swallow the start of the last.
 */
function lastElementOf(value: string): Element {
  const pair = /([a-z]+)=(?:"((?:[^"\\]|\\.)*)"|([^",;]*))(;|,[ \t]*|$)/iy;
  let element: Element = new Map();
  for (;;) {
    const [, key, quoted, bare, separator] = pair.exec(value) ?? [];
    if (key === undefined) throw refuse(xfcc, "is not a list of key=value pairs");
    const values = element.get(key.toLowerCase()) ?? [];
    values.push(quoted ?? (bare as string));
    element.set(key.toLowerCase(), values);
    if (separator === "") return element;
    if (separator !== ";") element = new Map();
  }
}

/** Envoy's format, which Istio uses too. `Cert` and `Chain` are URL-encoded PEM, and `Hash` is a SHA-256 in hex. */
function readXfcc(value: string): NamedCaller {
  const element = lastElementOf(value);
  const [uri, hash, cert, chain] = ["URI", "Hash", "Cert", "Chain"].map((key) => {
    const [first, second] = element.get(key.toLowerCase()) ?? [];
    if (second !== undefined) throw refuse(xfcc, `has more than one ${key}`);
    // Envoy writes `URI=` for a certificate that has none.
    return first || undefined;
  });
  // nginx sends an empty `Cert` for a caller who has no certificate.
  if (element.size === 1 && element.has("cert") && !cert)
    throw unauthenticated("A client certificate is required, and the proxy forwarded none");
  const dnsNames = element.get("dns") ?? [];
  const workload = workloadNamed(uri ? [uri] : [], dnsNames);
  const thumbprint = hash && /^[\da-f]{64}$/i.test(hash) ? Buffer.from(hash, "hex").toString("base64url") : undefined;
  if (!cert && !chain) return { workload, thumbprint };

  const [alone, chained] = [cert, chain].map((pem) =>
    pem
      ? fromCertificates(
          xfcc,
          () => decodeURIComponent(pem).match(/-----BEGIN [^-]+-----[^-]+-----END [^-]+-----/g) ?? [],
        )
      : undefined,
  );
  const whole = (chained ?? alone) as NamedCaller;
  // The names may be left out. A DNS name alone says nothing against a certificate that is known by its URI.
  const namesDiffer = uri
    ? workload !== whole.workload
    : dnsNames.some((name) => !whole.certified?.certificate.subjectAltName?.split(", ").includes(`DNS:${name}`));
  if (namesDiffer || (hash && thumbprint !== whole.thumbprint) || (alone && alone.thumbprint !== whole.thumbprint))
    throw refuse(xfcc, "contradicts the certificate in it");
  return whole;
}

/** RFC 9440: the certificate's DER, in base64 between colons. */
function readClientCert(value: string): NamedCaller {
  const [, base64] = /^:([a-z\d+/]+={0,2}):$/i.exec(value) ?? [];
  if (!base64) throw refuse("client-cert", "must be one certificate, in base64 between colons (RFC 9440)");
  const der = Buffer.from(base64, "base64");
  const named = fromCertificates("client-cert", () => [der]);
  if (!named.certified?.certificate.raw.equals(der)) throw refuse("client-cert", "holds more than a DER certificate");
  return named;
}

/** Linkerd's header holds a DNS name, or the SPIFFE id of a workload outside the cluster. */
function readLinkerdId(value: string): NamedCaller {
  return { workload: workloadNamed(value.includes(":") ? [value] : [], [value]), thumbprint: undefined };
}

export const headerReaders = {
  "x-forwarded-client-cert": readXfcc,
  "client-cert": readClientCert,
  "l5d-client-id": readLinkerdId,
} as const;

export type ForwardingHeader = keyof typeof headerReaders;
