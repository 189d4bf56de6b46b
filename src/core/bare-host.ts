/** Removes the brackets that an IPv6 address has in a URL. Sockets and certificates name the host without them. */
export function bareHost(host: string): string {
  return host.replace(/^\[|\]$/g, "");
}
