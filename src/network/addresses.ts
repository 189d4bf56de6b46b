import { BlockList, isIP } from "node:net";
import { bareHost } from "../core/bare-host.js";

const familyOf = (address: string): "ipv4" | "ipv6" => (isIP(address) === 6 ? "ipv6" : "ipv4");

/** Whether the text is an IP address, or a range such as `10.0.0.0/8`. */
export function isAddressRange(text: string): boolean {
  const [, address = "", bits = "0"] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128);
}

/** Returns a test for being in one of the ranges. An IPv4 address also matches in its IPv6 form, `::ffff:10.0.0.1`. */
export function inRanges(ranges: readonly string[]): (address: string) => boolean {
  const list = new BlockList();
  for (const range of ranges) {
    const [address = "", bits] = range.split("/");
    if (bits === undefined) list.addAddress(address, familyOf(address));
    else list.addSubnet(address, Number(bits), familyOf(address));
  }
  return (address) => isIP(address) !== 0 && list.check(address, familyOf(address));
}

export const loopbackRanges = ["127.0.0.0/8", "::1"];
const isLoopbackAddress = inRanges(loopbackRanges);

export function isLoopback({ hostname }: URL): boolean {
  return hostname === "localhost" || isLoopbackAddress(bareHost(hostname));
}

export function portOf({ port, protocol }: URL): number {
  return Number(port || (protocol === "https:" ? 443 : 80));
}
