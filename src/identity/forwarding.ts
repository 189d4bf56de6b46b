/** Identity from a gateway or a mesh: a trusted proxy names the caller's workload in a header, request by request. */
import { LRUCache } from "lru-cache";
import { unauthenticated } from "../core/errors.js";
import { claimsToBeCa } from "./der.js";
import { type ForwardingHeader, headerReaders, type NamedCaller } from "./forwarded-headers.js";
import { altNames } from "./names.js";
import { type Peer, sidecar } from "./peer.js";
import { expiryOf } from "./pem-file.js";

/** A caller that a trusted proxy has named. */
export interface ForwardedPeer extends NamedCaller {
  readonly workload: string;
  readonly proxy: Peer;
  /** When the caller's certificate expires. It is infinite if the proxy did not forward the certificate. */
  readonly expiresAt: number;
}

/** A request's headers. `name` is in lower case, and repeated headers are joined by commas. */
export interface RequestHeaders {
  header(name: string): string | undefined;
}

/** In characters of header text. It holds about 5,000 whole certificates. */
const cacheSize = 8_000_000;

/** The proxy's name in a caller and in the audit log. */
export const nameOfProxy = (proxy: Peer): string | undefined => (proxy === sidecar ? "sidecar" : proxy.workload);

export class Forwarding {
  readonly #proxies: ReadonlySet<string | undefined>;
  readonly #header: ForwardingHeader;
  readonly #known = new LRUCache<string, ForwardedPeer>({
    maxSize: cacheSize,
    sizeCalculation: (_peer, key) => key.length + 200,
  });

  constructor(forwardedBy: "sidecar" | readonly string[], header: ForwardingHeader = "x-forwarded-client-cert") {
    this.#proxies = new Set(forwardedBy === "sidecar" ? [] : forwardedBy.map((name) => `workload:${name}`));
    this.#header = header;
  }

  isProxy(peer: Peer): boolean {
    return peer === sidecar || this.#proxies.has(peer.workload);
  }

  /**
   * Throws UNAUTHENTICATED for a proxy that is listed by another name on its certificate than its workload. It would
   * pass for an ordinary caller, and all of its requests would run as the proxy.
   */
  refuseMislisted({ certificate, workload }: Peer): void {
    const names = altNames(certificate?.subjectAltName, "DNS");
    if (workload && names.some((name) => this.#proxies.has(`workload:${name.toLowerCase()}`)))
      throw unauthenticated(`identity.forwardedBy must list this proxy as ${workload.slice("workload:".length)}`);
  }

  /** Returns the caller that the proxy names, as the same object for the same header. Throws UNAUTHENTICATED. */
  callerBehind(proxy: Peer, headers: RequestHeaders | undefined): ForwardedPeer {
    const value = headers?.header(this.#header);
    if (!value) throw unauthenticated(`A proxy's request must name its caller in the ${this.#header} header`);
    const key = `${proxy.thumbprint} ${value}`;
    const known = this.#known.get(key);
    if (known?.proxy === proxy) return known;
    const forwarded = this.#read(proxy, value);
    this.#known.set(key, forwarded);
    return forwarded;
  }

  #read(proxy: Peer, value: string): ForwardedPeer {
    const { workload, thumbprint, certified } = headerReaders[this.#header](value);
    if (!workload)
      throw unauthenticated(`The ${this.#header} header must name a workload by one URI, or by a DNS name`);
    if (this.#proxies.has(workload)) throw unauthenticated(`The ${this.#header} header names a proxy, not its caller`);
    if (certified && claimsToBeCa(certified.certificate.raw))
      throw unauthenticated("The client certificate is a CA's (CA:TRUE)");
    return {
      workload,
      thumbprint,
      certified,
      proxy,
      expiresAt: certified ? expiryOf(certified.certificate) : Infinity,
    };
  }
}
