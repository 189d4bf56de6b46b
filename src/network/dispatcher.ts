/**
 * Every outgoing HTTP call uses a dispatcher from here, so that all of them honour the proxy variables:
 *
 *   const dispatcher = outboundDispatcher({ tls: { ca } });
 *   await fetch(url, { dispatcher });   // undici's fetch
 */
import { Agent, buildConnector, type Dispatcher, Pool, ProxyAgent } from "undici";
import { proxyFor } from "./proxy.js";
import { dialProxy, openTunnel } from "./tunnel.js";

export interface OutboundOptions extends Pick<Agent.Options, "headersTimeout" | "bodyTimeout" | "maxResponseSize"> {
  /** For the connection to the server that is called. A proxy is never shown the client certificate. */
  readonly tls?: buildConnector.BuildOptions;
  /** Replaces the error of a connection that could not be made, and so has carried no request. */
  readonly connectError?: (host: string, error: Error) => Error;
}

export function outboundDispatcher({ tls, connectError, ...limits }: OutboundOptions = {}): Dispatcher {
  const direct = buildConnector({ ...tls });
  const connect: buildConnector.connector = (options, done) => {
    const host = options.host ?? options.hostname;
    const fail = (error: Error): void => done(connectError?.(host, error) ?? error, null);
    const dial = async (): Promise<void> => {
      const url = new URL(`${options.protocol}//${host}`);
      const proxy = proxyFor(url);
      const httpSocket = proxy && (await openTunnel(dialProxy(proxy), proxy, url));
      direct({ ...options, httpSocket }, (error, socket) => (error ? fail(error) : done(null, socket)));
    };
    dial().catch(fail);
  };
  const factory = (origin: string | URL, options: object): Dispatcher => {
    const url = new URL(origin);
    // Proxies commonly tunnel only to port 443, so a plain HTTP request is handed to the proxy whole.
    const proxy = url.protocol === "http:" ? proxyFor(url) : undefined;
    return proxy
      ? new ProxyAgent({ ...limits, uri: proxy.url.href, token: proxy.authorization, proxyTunnel: false })
      : new Pool(origin, options);
  };
  return new Agent({ ...limits, connect, factory });
}
