/**
 * Sends gRPC channels through the proxy. The proxy support of grpc-js reads only lower-case variables, matches `NO_PROXY`
 * in its own way and loses the cause of a failure, so it is turned off. The hook used here is private to grpc-js, and
 * test/network/proxy.test.ts fails if it changes.
 */
import { isIP } from "node:net";
import type { ChannelCredentials, ChannelOptions } from "@grpc/grpc-js";
import { bareHost } from "../core/bare-host.js";
import { portOf } from "./addresses.js";
import { proxyFor } from "./proxy.js";
import { openTunnel } from "./tunnel.js";

/** Returns the arguments of a grpc-js `Client` for `url`. The credentials must not be shared with another channel. */
export function outboundChannel(
  url: URL,
  credentials: ChannelCredentials,
  given: ChannelOptions,
): [target: string, credentials: ChannelCredentials, options: ChannelOptions] {
  const addressOf = (server: URL): string => `${server.hostname}:${portOf(server)}`;
  const proxy = url.protocol === "https:" ? proxyFor(url) : undefined;
  const options = {
    ...given,
    "grpc.enable_http_proxy": 0,
    "grpc.default_authority": addressOf(url),
    // grpc-js always sends a server name (SNI), and TLS forbids an IP address there. So the credentials must check the
    // certificate against the host themselves.
    "grpc.ssl_target_name_override": isIP(bareHost(url.hostname)) ? "unnamed.invalid" : url.hostname,
  };
  if (proxy) {
    const createConnector = credentials._createSecureConnector.bind(credentials);
    credentials._createSecureConnector = (...parameters) => {
      const connector = createConnector(...parameters);
      const secure = connector.connect.bind(connector);
      connector.connect = async (socket) => secure(await openTunnel(socket, proxy, url));
      return connector;
    };
  }
  // Without the `dns:` scheme, a host called "unix" would be read as a socket file.
  return [`dns:${addressOf(proxy?.url ?? url)}`, credentials, options];
}
