/** The protocol version and the extensions that a call asks for. */
import { WardenError } from "../core/errors.js";
import type { Extension } from "../skill/agent.js";
import type { Incoming } from "./call.js";

export const protocolVersion = "1.0";

export function checkVersion(incoming: Incoming): void {
  const version = incoming.header("a2a-version")?.trim();
  // On gRPC the protobuf package name implies 1.0, so the header is optional. On other bindings a missing header means
  // 0.3.
  if (version ? /^1\.0(\.\d+)?$/.test(version) : incoming.binding === "GRPC") return;
  const asked = version
    ? `A2A ${version.slice(0, 20)} is not supported`
    : "No A2A-Version header means A2A 0.3, which is not supported";
  throw new WardenError("VERSION_NOT_SUPPORTED", `${asked}; send A2A-Version: ${protocolVersion}`, {
    metadata: { supportedVersions: protocolVersion },
  });
}

/** Returns the offered extensions that the call asks for, and names them in the response. */
export function activateExtensions(incoming: Incoming, offered: readonly Extension[]): string[] {
  const asked =
    incoming
      .header("a2a-extensions")
      ?.split(",")
      .map((uri) => uri.trim()) ?? [];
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
  if (active.length > 0) incoming.setHeader("a2a-extensions", active.join(","));
  return active;
}
