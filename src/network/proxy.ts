/** Decides which outgoing calls go through a proxy, from `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. */
import { unescape as percentDecode } from "node:querystring";
import { bareHost } from "../core/bare-host.js";
import { inRanges, isAddressRange, isLoopback, portOf } from "./addresses.js";

export interface OutboundProxy {
  /** It has no user name or password, so it may be shown. */
  readonly url: URL;
  /** The value of `Proxy-Authorization`, if the variable has a user name. */
  readonly authorization: string | undefined;
}

/** As in curl, the lower-case spelling of a variable comes first. */
function variable(name: string): string | undefined {
  return process.env[name.toLowerCase()]?.trim() || process.env[name]?.trim() || undefined;
}

function proxyIn(name: string, text: string): OutboundProxy {
  const address = text.includes("://") ? text : `http://${text}`;
  const url = /^https?:\/\/[^/?#]+\/?$/i.test(address) && URL.canParse(address) ? new URL(address) : undefined;
  // The value is not quoted, because it may hold a password.
  if (!url) throw new Error(`${name} must be an http:// or https:// URL, with any password percent-encoded`);
  const credentials = Buffer.from(percentDecode(`${url.username}:${url.password}`)).toString("base64");
  return { url: new URL(url.origin), authorization: url.username ? `Basic ${credentials}` : undefined };
}

/** Whether one entry of `NO_PROXY` covers the URL. A name also covers its subdomains. */
function covers(entry: string, url: URL): boolean {
  if (entry === "*") return true;
  const [, name = entry, port] = /^(\[.+\]|[^:]+):(\d+)$/.exec(entry) ?? [];
  if (port !== undefined && Number(port) !== portOf(url)) return false;
  if (isAddressRange(bareHost(name))) return inRanges([bareHost(name)])(bareHost(url.hostname));
  const domain = name.replace(/^\*?\.|\.$/g, "");
  return domain !== "" && `.${url.hostname.replace(/\.$/, "")}`.endsWith(`.${domain}`);
}

function isExcepted(url: URL): boolean {
  const exceptions = (variable("NO_PROXY") ?? "").toLowerCase().split(/[\s,]+/);
  return exceptions.some((entry) => covers(entry, url));
}

/** Says what to change so that calls to this `https` URL, which now go directly, go through a proxy. */
export function howToUseProxy(url: URL): string {
  if (variable("HTTPS_PROXY") && isExcepted(url)) return `take ${url.hostname} out of NO_PROXY, which covers it`;
  return variable("HTTP_PROXY") ? "set HTTPS_PROXY, since HTTP_PROXY is only for http:// addresses" : "set HTTPS_PROXY";
}

/** Returns the proxy for calls to this URL, or undefined if they go directly. Throws if the variable is not a URL. */
export function proxyFor(url: URL): OutboundProxy | undefined {
  const isSecure = url.protocol === "https:";
  const name = isSecure ? "HTTPS_PROXY" : "HTTP_PROXY";
  const text = variable(name);
  // Plain HTTP is allowed on loopback because it stays on this machine, so no proxy may see it.
  if (!text || (!isSecure && isLoopback(url))) return undefined;
  if (isExcepted(url)) return undefined;
  const proxy = proxyIn(name, text);
  // A proxy on another machine would take a loopback address to mean itself.
  return isLoopback(url) && !isLoopback(proxy.url) ? undefined : proxy;
}
