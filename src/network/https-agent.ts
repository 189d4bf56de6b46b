import type { ClientRequestArgs } from "node:http";
import { Agent, type RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import type { Duplex } from "node:stream";
import { proxyFor } from "./proxy.js";
import { dialProxy, openTunnel } from "./tunnel.js";

/** Does what `outboundDispatcher` does, for a library that takes an agent of `node:https`. */
export class OutboundHttpsAgent extends Agent {
  override createConnection(options: RequestOptions, done: (error: Error | null, socket: Duplex) => void): undefined {
    const dial = async (): Promise<Duplex> => {
      const host = options.host ?? "localhost";
      const url = new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${options.port}`);
      const proxy = proxyFor(url);
      const socket = proxy && (await openTunnel(dialProxy(proxy), proxy, url));
      return super.createConnection({ ...options, socket } as ClientRequestArgs) as Duplex;
    };
    dial().then((socket) => done(null, socket), done as (error: Error) => void);
  }
}
