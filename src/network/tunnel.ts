/** Tunnels through a proxy with `CONNECT`. TLS then runs inside the tunnel, so the proxy sees only the host and port. */
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { bareHost } from "../core/bare-host.js";
import { causesOf } from "../core/errors.js";
import { patientTimeout } from "../core/time/patient-timeout.js";
import { portOf } from "./addresses.js";
import type { OutboundProxy } from "./proxy.js";

/** Shorter than the time that any caller allows for connecting, so that its error can name the proxy. */
const tunnelMs = 4000;

export function dialProxy({ url }: OutboundProxy): Socket {
  return connect({ host: bareHost(url.hostname), port: portOf(url) });
}

/** Turns a connection to the proxy into a connection to `target`. Every error names the proxy. */
export async function openTunnel(toProxy: Socket, proxy: OutboundProxy, target: URL): Promise<Socket> {
  const host = bareHost(proxy.url.hostname);
  const socket =
    proxy.url.protocol === "https:"
      ? connectTls({ socket: toProxy, host, servername: isIP(host) ? undefined : host })
      : toProxy;
  const path = `${target.hostname}:${portOf(target)}`;
  const headers = { host: path, ...(proxy.authorization && { "proxy-authorization": proxy.authorization }) };
  const asked = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  const cancelTimeout = patientTimeout(tunnelMs, () => asked.destroy(new Error("it did not answer in time")));
  try {
    const [{ statusCode = 0 }] = (await once(asked, "connect")) as [IncomingMessage];
    if (statusCode < 200 || statusCode > 299) throw new Error(`it answered with status ${statusCode}`);
    return socket;
  } catch (error) {
    socket.destroy();
    // The error has no `cause`, because callers report only the innermost one.
    const failure = new Error(`the proxy ${proxy.url.host} gave no tunnel to ${path}: ${causesOf(error)}`);
    throw Object.assign(failure, { code: "PROXY_FAILED" });
  } finally {
    cancelTimeout();
  }
}
