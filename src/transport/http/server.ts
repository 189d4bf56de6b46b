/** The HTTPS port: the public pages, JSON-RPC, and REST for every other path. */
import { once } from "node:events";
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import type { AddressInfo, Server } from "node:net";
import { bareHost } from "../../core/bare-host.js";
import type { Limits } from "../../core/limits.js";
import type { Identity } from "../../identity/identity.js";
import type { Cards } from "../../service/card.js";
import { jsonRpcPath } from "../../service/card-content.js";
import type { Gateway } from "../../service/gateway.js";
import type { Telemetry } from "../../telemetry/telemetry.js";
import { retireOldConnection } from "../connection-age.js";
import type { Listener } from "../listener.js";
import { HttpConnections } from "./connections.js";
import { HttpExchange } from "./exchange.js";
import { isFilesPath, serveFiles } from "./files.js";
import { serveJsonRpc } from "./json-rpc.js";
import { createPlaintextServer } from "./plaintext.js";
import { publicPages } from "./public-pages.js";
import { serveRest } from "./rest.js";
import { serveSkill, skillAddressOf } from "./skill-routes.js";
import { createHttpsServer } from "./tls.js";

export interface HttpsParts {
  readonly gateway: Gateway;
  readonly cards: Cards;
  readonly identity: Identity;
  readonly limits: Limits;
  readonly telemetry: Telemetry;
  ready(): boolean;
}

export async function listenHttps(address: string, parts: HttpsParts): Promise<Listener> {
  const { gateway, cards, identity, limits, telemetry, ready } = parts;
  const pages = publicPages(cards, ready);
  const route = (exchange: HttpExchange): void | Promise<void> => {
    const { method, path } = exchange;
    if (path === jsonRpcPath || path === `${jsonRpcPath}/`) return serveJsonRpc(gateway, exchange);
    if (isFilesPath(path)) return serveFiles(gateway, exchange);
    const skill = skillAddressOf(path, cards);
    if (skill) return serveSkill(gateway, cards, exchange, skill);
    const page = method === "GET" || method === "HEAD" ? pages.get(path) : undefined;
    return page ? page(exchange) : serveRest(gateway, exchange);
  };
  const listener = async (request: Http2ServerRequest, response: Http2ServerResponse): Promise<void> => {
    try {
      retireOldConnection(request, response, limits);
      await route(new HttpExchange(request, response, port));
    } catch (err) {
      telemetry.log.error({ err }, "A response could not be written");
      response.destroy();
    }
  };
  const server: Server = identity.isBehindSidecar
    ? createPlaintextServer(listener, limits)
    : createHttpsServer(identity, listener, limits);
  const connections = new HttpConnections(server);
  const port = { identity, limits, connections };

  const colon = address.lastIndexOf(":");
  const host = bareHost(address.slice(0, colon));
  await once(server.listen(Number(address.slice(colon + 1)), host), "listening");
  server.on("error", (err) => telemetry.log.error({ err }, "A connection could not be accepted"));
  return {
    port: (server.address() as AddressInfo).port,
    finish: () => connections.finish(),
    cut: () => connections.cut(),
  };
}
