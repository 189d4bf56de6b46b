/** The console's port. It serves HTTPS, except under `warden dev`, whose address is plain HTTP on loopback. */

import { once } from "node:events";
import { createServer } from "node:http";
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import type { AddressInfo, Server } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { bareHost } from "../core/bare-host.js";
import { clock } from "../core/time/clock.js";
import type { Identity } from "../identity/identity.js";
import { HttpConnections } from "../transport/http/connections.js";
import { createHttpsServer } from "../transport/http/tls.js";
import type { Listener } from "../transport/listener.js";
import type { Site } from "./site.js";

type Handler = ReturnType<typeof getRequestListener>;
type Unbound = Omit<Listener, "port"> & { readonly server: Server };

/** Enough for the cookies of the longest token that gate 1 takes. */
const maxHeaderSize = 64 * 1024;

function overTls(handler: Handler, { host: { limits } }: Site, identity: Identity): Unbound {
  const serve = (request: Http2ServerRequest, response: Http2ServerResponse): void => {
    const end = connections.begin(request, () => {});
    response.once("close", end);
    if (request.method === "POST") {
      const cutIfLate = (): void => void (request.complete || response.destroy());
      response.once("close", clock.setTimer(limits.requestSeconds * 1000, cutIfLate, true));
    }
    void handler(request, response);
  };
  // A browser that is asked for a certificate asks its user to pick one.
  const server = createHttpsServer(identity, serve, limits, { requestCert: false });
  const connections = new HttpConnections(Object.assign(server, { maxHeaderSize }));
  return { server, finish: () => connections.finish(), cut: () => connections.cut() };
}

function onLoopback(handler: Handler, url: string): Unbound {
  const server = createServer({ maxHeaderSize }, (request, response) => {
    // Without TLS, only this check stops a site that points its own name at 127.0.0.1.
    if (request.headers.host === new URL(url).host) void handler(request, response);
    else response.writeHead(303, { location: url }).end();
  });
  return {
    server,
    finish: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
    cut: () => server.closeAllConnections(),
  };
}

export async function listenForBrowsers(site: Site, identity: Identity): Promise<Listener> {
  const { listen, url } = site.parts.settings;
  const handler = getRequestListener(site.app.fetch, { overrideGlobalObjects: false });
  const { server, ...closing } = url.startsWith("https:") ? overTls(handler, site, identity) : onLoopback(handler, url);
  const colon = listen.lastIndexOf(":");
  await once(server.listen(Number(listen.slice(colon + 1)), bareHost(listen.slice(0, colon))), "listening");
  server.on("error", (err) => site.host.telemetry.log.error({ err }, "A connection could not be accepted"));
  return { port: (server.address() as AddressInfo).port, ...closing };
}
