/** Computes the addresses that the card publishes. They come only from the configuration, never from a request. */

import { bareHost } from "../core/bare-host.js";
import type { IdentitySettings } from "../identity/settings.js";
import type { Addresses } from "../service/card-content.js";

export interface AddressSettings {
  readonly listen: Addresses;
  readonly publish: Partial<Addresses>;
}

export const listeners = ["grpc", "https"] as const;
export type ListenerName = (typeof listeners)[number];

/** Turns an address into a URL. Parsing that URL normalizes the different spellings of an IP address. */
export function asUrl(address: string): string {
  return /^https?:\/\//.test(address) ? address : `https://${address}`;
}

/** The host that the card names, without the brackets of an IPv6 address. */
export function publishedHost({ listen, publish }: AddressSettings, name: ListenerName): string {
  return bareHost(new URL(asUrl(publish[name] ?? listen[name])).hostname);
}

/** Returns a problem if the card would publish an address that callers cannot connect to: `0.0.0.0`, `::` or port 0. */
export function undialable(places: AddressSettings, name: ListenerName): { message: string; fix: string } | undefined {
  const given = places.publish[name];
  const anyHost = ["0.0.0.0", "::"].includes(publishedHost(places, name));
  const anyPort = given !== undefined && new URL(asUrl(given)).port === "0";
  if (!anyHost && !anyPort) return undefined;
  return {
    message: `The card would send callers to ${given ?? places.listen[name]}`,
    fix: `Set publish.${name} to the address that callers dial.`,
  };
}

export function requireDialable(places: AddressSettings): void {
  const faults = listeners.flatMap((name) => undialable(places, name) ?? []);
  if (faults.length > 0) throw new Error(faults.map(({ message, fix }) => `${message}. ${fix}`).join("\n"));
}

/**
 * Returns the addresses for the card. `ports` are the bound ports, which matter if the configuration asks for port 0.
 */
export function published(
  { listen, publish, identity }: AddressSettings & Pick<IdentitySettings, "identity">,
  ports: Readonly<Record<ListenerName, number>>,
): Addresses {
  const address = (name: ListenerName): string => publish[name] ?? listen[name].replace(/\d+$/, String(ports[name]));
  const isPlain = identity.forwardedBy === "sidecar" && publish.https === undefined;
  return { grpc: address("grpc"), https: asUrl(`${isPlain ? "http://" : ""}${address("https")}`).replace(/\/+$/, "") };
}
