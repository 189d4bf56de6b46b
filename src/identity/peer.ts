import { hash, X509Certificate } from "node:crypto";
import type { Http2Session } from "node:http2";
import type { DetailedPeerCertificate, TLSSocket } from "node:tls";
import { LRUCache } from "lru-cache";
import { altNames, isName } from "./names.js";

/** A client certificate that TLS has verified. */
export interface Peer {
  /** As `workload:spiffe://acme.test/sales`. Absent when the certificate has no one usable name. */
  readonly workload: string | undefined;
  /** What a token bound to this certificate has in `cnf.x5t#S256`. */
  readonly thumbprint: string;
  readonly certificate: X509Certificate;
  /** The CA certificates that came with it, from which a path can be built again. */
  readonly issuers: readonly X509Certificate[];
}

export type TlsConnection = Http2Session | TLSSocket;

// The two forms cannot overlap, so a DNS name never passes for a URI. A name that Node has quoted fits neither.
const uri = /^[a-z][a-z\d+.-]*:[^\s*"]+$/i;
const dnsName = /^[\w-]+(\.[\w-]+)*$/;

/** The only URI among the alternative names; without one, the first DNS name. */
function workloadOf({ subjectAltName }: X509Certificate): string | undefined {
  const uris = altNames(subjectAltName, "URI");
  const [name, form] = uris.length > 0 ? [uris[0], uri] : [altNames(subjectAltName, "DNS")[0]?.toLowerCase(), dnsName];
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

/** Reads each connection's certificate once. Connections with the same certificate share a Peer. */
export class Peers {
  readonly #byConnection = new WeakMap<TlsConnection, Peer | null>();
  readonly #byChain = new LRUCache<string, Peer>({ max: 10_000 });

  of(connection: TlsConnection): Peer | undefined {
    let peer = this.#byConnection.get(connection);
    if (peer === undefined) {
      peer = connection.destroyed ? null : this.#read("socket" in connection ? connection.socket : connection);
      this.#byConnection.set(connection, peer);
    }
    return peer ?? undefined;
  }

  #read(connection: Http2Session["socket"]): Peer | null {
    const socket = connection as TLSSocket;
    const chain = socket.authorized ? chainOf(socket) : [];
    const [leaf, ...issuers] = chain;
    if (!leaf) return null;
    const key = sha256(Buffer.concat(chain));
    const known = this.#byChain.get(key);
    if (known) return known;
    const certificate = new X509Certificate(leaf);
    const peer: Peer = {
      workload: workloadOf(certificate),
      thumbprint: sha256(leaf),
      certificate,
      issuers: issuers.map((der) => new X509Certificate(der)),
    };
    this.#byChain.set(key, peer);
    return peer;
  }
}
