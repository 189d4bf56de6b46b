import { hash, X509Certificate } from "node:crypto";
import type { Http2Session } from "node:http2";
import type { Socket } from "node:net";
import type { DetailedPeerCertificate, TLSSocket } from "node:tls";
import { LRUCache } from "lru-cache";
import { altNames, isName } from "./names.js";

/** A client certificate that TLS has verified, here or at a trusted proxy. */
export interface CertifiedPeer {
  /**
   * For example `workload:spiffe://acme.test/sales`. Undefined if the certificate has no usable name, or several URIs.
   */
  readonly workload: string | undefined;
  /** The value of `cnf.x5t#S256` in a token that is bound to this certificate. */
  readonly thumbprint: string;
  readonly certificate: X509Certificate;
  /**
   * The CA certificates of its chain. They are kept so that the path can be checked again when the trusted CAs change.
   */
  readonly issuers: readonly X509Certificate[];
}

/** The peer of every connection that comes from one of `identity.sidecarAddresses`. */
export const sidecar = Object.freeze({ workload: undefined, thumbprint: undefined, certificate: undefined });

/** Whoever is at the other end of a connection. */
export type Peer = CertifiedPeer | typeof sidecar;

export type Connection = Http2Session | Socket;

// No name matches both patterns, so a DNS name cannot be mistaken for a URI. A name that Node has quoted matches
// neither, and nor does a list of names.
const uri = /^[a-z][a-z\d+.-]*:[^\s*",]+$/i;
const dnsName = /^[\w-]+(\.[\w-]+)*$/;

/** The workload is the certificate's only URI name. If the certificate has no URI, it is the first DNS name. */
export function workloadNamed(uris: readonly string[], dnsNames: readonly string[]): string | undefined {
  const [name, form] = uris.length > 0 ? [uris[0], uri] : [dnsNames[0]?.toLowerCase(), dnsName];
  return uris.length <= 1 && name && form.test(name) && isName(name) ? `workload:${name}` : undefined;
}

/** The certificate and its issuers. Node links a root to itself, and gives an empty object for no certificate. */
function chainOf(socket: TLSSocket): Buffer[] {
  const chain = new Set<Buffer>();
  let link: DetailedPeerCertificate | undefined = socket.getPeerCertificate(true);
  for (; link?.raw && !chain.has(link.raw); link = link.issuerCertificate) chain.add(link.raw);
  return [...chain];
}

const sha256 = (bytes: Buffer): string => hash("sha256", bytes, "base64url");

export function certifiedPeer(certificate: X509Certificate, issuers: readonly X509Certificate[]): CertifiedPeer {
  const { subjectAltName, raw } = certificate;
  const workload = workloadNamed(altNames(subjectAltName, "URI"), altNames(subjectAltName, "DNS"));
  return { workload, thumbprint: sha256(raw), certificate, issuers };
}

/** Reads each connection's certificate once. Connections with the same certificate share a Peer. */
export class Peers {
  readonly #byConnection = new WeakMap<Connection, Peer | null>();
  readonly #byChain = new LRUCache<string, Peer>({ max: 10_000 });
  readonly #isSidecar: ((address: string) => boolean) | undefined;

  /** With `isSidecar`, connections have no TLS and are known by their address. */
  constructor(isSidecar?: (address: string) => boolean) {
    this.#isSidecar = isSidecar;
  }

  of(connection: Connection): Peer | undefined {
    let peer = this.#byConnection.get(connection);
    if (peer === undefined) {
      peer = connection.destroyed ? null : this.#read("socket" in connection ? connection.socket : connection);
      this.#byConnection.set(connection, peer);
    }
    return peer ?? undefined;
  }

  #read(connection: Http2Session["socket"]): Peer | null {
    if (this.#isSidecar) return this.#isSidecar(connection.remoteAddress ?? "") ? sidecar : null;
    const socket = connection as TLSSocket;
    const chain = socket.authorized ? chainOf(socket) : [];
    const [leaf, ...issuers] = chain;
    if (!leaf) return null;
    const key = sha256(Buffer.concat(chain));
    const known = this.#byChain.get(key);
    if (known) return known;
    const peer = certifiedPeer(
      new X509Certificate(leaf),
      issuers.map((der) => new X509Certificate(der)),
    );
    this.#byChain.set(key, peer);
    return peer;
  }
}
