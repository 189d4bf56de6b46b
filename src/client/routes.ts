/** Selects the interfaces of a card that credentials may be sent to, in order of preference. */
import type { AgentCard, AgentInterface } from "../gen/lf/a2a/v1/a2a.js";
import { isLoopback } from "../network/addresses.js";
import { Undelivered } from "./call-error.js";
import { type Binding, bindings } from "./link.js";

export interface Route {
  readonly binding: Binding;
  /** For gRPC, only the scheme, host and port of the URL are used. */
  readonly url: URL;
  readonly tenant: string;
}

export interface RouteRules {
  /** Where the card came from. */
  readonly cardUrl: URL;
  /** Whether a trusted key signed the card. */
  readonly verified: boolean;
  readonly hosts?: readonly string[];
  readonly binding?: Binding;
}

const loopbackHosts = ["localhost", "127.0.0.1", "[::1]"];

function sameHost(one: string, other: string): boolean {
  return one === other || (loopbackHosts.includes(one) && loopbackHosts.includes(other));
}

/** Returns the route for an interface, or the reason why the interface cannot be used. */
function routeOf(
  { url: address, protocolBinding, protocolVersion, tenant }: AgentInterface,
  rules: RouteRules,
): Route | string {
  const { cardUrl, verified, hosts = [] } = rules;
  const binding = bindings.find((known) => known === protocolBinding.toUpperCase());
  if (!binding) return "is a binding that this client does not speak";
  if (rules.binding && binding !== rules.binding) return `is not ${rules.binding}`;
  if (!/^1\.\d+(\.\d+)?$/.test(protocolVersion)) return `speaks A2A ${protocolVersion || "of no version"}, not 1.0`;
  const text = binding === "GRPC" && !address.includes("://") ? `${cardUrl.protocol}//${address}` : address;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || url.username || url.password) return "is not an address";
  if (url.protocol !== "https:" && url.protocol !== cardUrl.protocol) return "is not https";
  if (cardUrl.protocol === "http:" && !isLoopback(url)) return "is not on loopback, as a plain http agent must be";
  if (!verified && !sameHost(url.hostname, cardUrl.hostname) && !hosts.includes(url.hostname))
    return `is not on ${cardUrl.hostname}, and no trusted key signed the card`;
  return { binding, url, tenant };
}

export function routesOf({ supportedInterfaces }: AgentCard, rules: RouteRules): Route[] {
  const found = supportedInterfaces.map((each) => routeOf(each, rules));
  const rank = ({ binding }: Route): number => (binding === "GRPC" ? 0 : 1);
  const routes = found.filter((route) => typeof route !== "string").sort((one, other) => rank(one) - rank(other));
  if (routes.length > 0) return routes;
  const causes = supportedInterfaces.map(
    ({ protocolBinding, url }, index) => `${protocolBinding} at ${url} ${found[index]}`,
  );
  throw new Undelivered(
    "INVALID_AGENT_RESPONSE",
    `The card at ${rules.cardUrl} has no A2A 1.0 interface that may be used${causes.map((cause) => `\n  ${cause}`).join("")}`,
  );
}
