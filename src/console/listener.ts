/** The console's port. It serves HTTPS, except under `warden dev`, whose address is plain HTTP on loopback. */

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo, Server } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { bareHost } from "../core/bare-host.js";
import { clock } from "../core/clock.js";
import type { Identity } from "../identity/identity.js";
import { HttpConnections } from "../transport/http/connections.js";
import { createHttpsServer } from "../transport/http/tls.js";
import type { Listener } from "../transport/listener.js";
import type { Site } from "./site.js";

type Handler = ReturnType<typeof getRequestListener>;
type Unbound = Omit<Listener, "port"> & { readonly server: Server };

/** Enough for the cookies of the longest token that gate 1 takes. */
const maxHeaderSize = 64 * 1024;

function overTls(handler: Handler, { host }: Site, identity: Identity): Unbound {
  const server = createHttpsServer(
    identity,
    (request, response) => {
      response.once(
        "close",
        connections.begin(request, () => {}),
      );
      if (request.method === "POST") {
        // HTTP/2 has no limit of its own on how long a body may take.
        const cutIfLate = (): void => void (request.complete || response.destroy());
        response.once("close", clock.setTimer(host.limits.requestSeconds * 1000, cutIfLate, true));
      }
      void handler(request, response);
    },
    host.limits,
    // A browser that is asked for a certificate asks its user to pick one.
    { requestCert: false },
  );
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
