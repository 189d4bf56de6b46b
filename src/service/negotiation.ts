/** The protocol version and the extensions that a call asks for. */
import { WardenError } from "../core/errors.js";
import { extensionsHeader, type Version, versionIn } from "../protocol/versions.js";
import type { Extension } from "../skill/agent.js";
import type { Incoming } from "./call.js";

export const protocolVersion = "1.0";

/** Returns the version that a call speaks. Throws if its binding does not serve that version. */
export function versionOf(incoming: Incoming): Version {
  const named = incoming.header("a2a-version")?.trim();
  const { binding } = incoming;
  // On gRPC the protobuf package name implies 1.0. On the other bindings a missing header means 0.3.
  const version = named ? versionIn(named) : binding === "GRPC" ? "1.0" : "0.3";
  if (version === "1.0") return version;
  if (!version) throw unsupportedVersion(incoming, `A2A ${named?.slice(0, 20)} is not supported`);
  if (binding !== "JSONRPC") {
    const asked = named ? "A2A 0.3" : "No A2A-Version header means A2A 0.3, which";
    throw unsupportedVersion(incoming, `${asked} is served on JSON-RPC alone`);
  }
  // A page on another site could post with the browser's client certificate. The browser always adds `Origin` to such a
  // post, and the page cannot add a header of its own.
  if (!named && incoming.header("origin"))
    throw unsupportedVersion(incoming, "A call from a web page must name its version in a header");
  return version;
}

export function unsupportedVersion({ binding }: Incoming, cause: string): WardenError {
  return new WardenError("VERSION_NOT_SUPPORTED", `${cause}; send A2A-Version: ${protocolVersion}`, {
    metadata: { supportedVersions: binding === "JSONRPC" ? `${protocolVersion}, 0.3` : protocolVersion },
  });
}

/** Returns the offered extensions that the call asks for, and names them in the response. */
export function activateExtensions(incoming: Incoming, version: Version, offered: readonly Extension[]): string[] {
  if (offered.length === 0) return [];
  const header = extensionsHeader[version];
  const named = incoming.header(header) ?? incoming.header(extensionsHeader[protocolVersion]);
  const asked = named?.split(",").map((uri) => uri.trim()) ?? [];
  const missing = offered
    .filter(({ uri, required }) => required && !asked.includes(uri))
    .map(({ uri }) => uri)
    .join(", ");
  if (missing) {
    throw new WardenError("EXTENSION_SUPPORT_REQUIRED", `The A2A-Extensions header must name ${missing}`, {
      metadata: { requiredExtensions: missing },
    });
  }
  const active = offered.filter(({ uri }) => asked.includes(uri)).map(({ uri }) => uri);
  if (active.length > 0) incoming.setHeader(header, active.join(","));
  return active;
}
