import { fetch, type RequestInit } from "undici";
import { outboundDispatcher } from "../network/dispatcher.js";

/** PEM text. Without `ca`, the public CAs are trusted; with it, only those that it holds. */
export interface TlsCredentials {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

export interface TlsFetch {
  /** Fits openid-client's `customFetch`. It follows no redirect unless asked to. */
  fetch(url: string | URL, init?: object): Promise<Response>;
  /** Closes the connections, and aborts any request in progress. */
  close(): Promise<void>;
}

/** A `fetch` that can trust a private CA and present a client certificate. */
export function tlsFetch({ ca, cert, key }: TlsCredentials, limits: { maxResponseSize?: number } = {}): TlsFetch {
  const dispatcher = outboundDispatcher({ tls: { ca, cert, key }, ...limits });
  return {
    fetch: (url, init) =>
      fetch(url, { redirect: "manual", ...(init as RequestInit), dispatcher }) as Promise<unknown> as Promise<Response>,
    close: () => dispatcher.destroy(),
  };
}
