/** Selects the interfaces of a card that credentials may be sent to, in order of preference. */
import type { AgentCard, AgentInterface } from "../../gen/lf/a2a/v1/a2a.js";
import { isLoopback } from "../../network/addresses.js";
import type { Version } from "../../protocol/versions.js";
import { Undelivered } from "../call-error.js";
import { type Binding, bindings } from "./link.js";

export interface Route {
  readonly binding: Binding;
  /** For gRPC, only the scheme, host and port of the URL are used. */
  readonly url: URL;
  readonly tenant: string;
  readonly version: Version;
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

/** An interface that names no version is on a 1.0 card. A 0.2 agent has the methods of 0.3. */
function spokenVersion(written: string): Version | undefined {
  if (/^(v?1(\.0(\.\d+)?)?([-+].*)?)?$/.test(written)) return "1.0";
  return /^v?0\.[23]\b/.test(written) ? "0.3" : undefined;
}

/** Many agents put the address that they listen on in their card, or only a path. Both mean the card's own host. */
function resolveAddress(address: string, binding: Binding, cardUrl: URL): URL | undefined {
  const text = binding === "GRPC" && !address.includes("://") ? `${cardUrl.protocol}//${address}` : address;
  const base = text.startsWith("/") ? cardUrl.href : undefined;
  const url = URL.canParse(text, base) ? new URL(text, base) : undefined;
  if (url?.hostname === "0.0.0.0" || url?.hostname === "[::]") url.hostname = cardUrl.hostname;
  return url;
}

/** Returns the route for an interface, or the reason why the interface cannot be used. */
function routeOf(
  { url: address, protocolBinding, protocolVersion, tenant }: AgentInterface,
  rules: RouteRules,
): Route | string {
  const { cardUrl, verified, hosts = [] } = rules;
  const binding = bindings.find((known) => known === protocolBinding.toUpperCase().replace(/^JSON[-_]RPC$/, "JSONRPC"));
  if (!binding) return "is a binding that this client does not speak";
  if (rules.binding && binding !== rules.binding) return `is not ${rules.binding}`;
  const version = spokenVersion(protocolVersion);
  if (!version) return `speaks A2A ${protocolVersion}, not 1.0 or 0.3`;
  if (version === "0.3" && binding !== "JSONRPC") return "speaks A2A 0.3, which this client speaks on JSONRPC alone";
  const url = resolveAddress(address, binding, cardUrl);
  if (!url || url.username || url.password) return "is not an address";
  if (url.protocol !== "https:" && url.protocol !== cardUrl.protocol) return "is not https";
  if (cardUrl.protocol === "http:" && !isLoopback(url)) return "is not on loopback, as a plain http agent must be";
  if (!verified && !sameHost(url.hostname, cardUrl.hostname) && !hosts.includes(url.hostname))
    return `is not on ${cardUrl.hostname}, and no trusted key signed the card`;
  return { binding, url, tenant, version };
}

/** Keeps the order of the card, as section 8.3.2 asks. 0.3 is spoken only to an agent that offers nothing newer. */
export function routesOf({ supportedInterfaces }: AgentCard, rules: RouteRules): Route[] {
  const found = supportedInterfaces.map((each) => routeOf(each, rules));
  const usable = found.filter((route) => typeof route !== "string");
  const current = usable.filter(({ version }) => version === "1.0");
  const routes = current.length > 0 ? current : usable;
  if (routes.length > 0) return routes;
  const causes = supportedInterfaces.map(
    ({ protocolBinding, url }, index) => `${protocolBinding} at ${url} ${found[index]}`,
  );
  throw new Undelivered(
    "INVALID_AGENT_RESPONSE",
    `The card at ${rules.cardUrl} has no A2A 1.0 or 0.3 interface that may be used${causes.map((cause) => `\n  ${cause}`).join("")}`,
  );
}

export function offersOnlyV03({ supportedInterfaces }: AgentCard): boolean {
  return supportedInterfaces.every(({ protocolVersion }) => spokenVersion(protocolVersion) !== "1.0");
}
