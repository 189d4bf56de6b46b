import type { TlsCredentials } from "../../identity/tls-fetch.js";
import { grpcLink } from "./grpc-link.js";
import { httpLink } from "./http-link.js";
import type { Link, LinkTls } from "./link.js";
import type { Route } from "./routes.js";
import { linkTls } from "./server-check.js";
import { currentTls, sameTls, type TlsSource } from "./tls-source.js";

/** The open links to one agent. A link is recreated when the certificate is renewed, or after the link has failed. */
export class Links {
  readonly #source: TlsSource | undefined;
  readonly #workload: string | undefined;
  readonly #open = new Map<string, Link>();
  #credentials: TlsCredentials = {};

  constructor(source: TlsSource | undefined, workload: string | undefined) {
    this.#source = source;
    this.#workload = workload;
  }

  tls(): LinkTls {
    const credentials = currentTls(this.#source);
    if (!sameTls(credentials, this.#credentials)) this.close();
    this.#credentials = credentials;
    return linkTls(credentials, this.#workload);
  }

  to(route: Route): Link {
    const { binding, url, version } = route;
    const secure = this.tls();
    const tls = url.protocol === "https:" ? secure : undefined;
    const key = `${binding} ${version} ${url}`;
    const link = this.#open.get(key) ?? (binding === "GRPC" ? grpcLink : httpLink)(route, tls);
    this.#open.set(key, link);
    return link;
  }

  drop(link: Link): void {
    for (const [key, open] of this.#open) if (open === link && this.#open.delete(key)) link.close();
  }

  close(): void {
    for (const link of this.#open.values()) this.drop(link);
  }
}
