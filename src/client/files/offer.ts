import type { AgentDescription } from "../connection.js";
import { type RouteRules, routesOf } from "../links/routes.js";
import type { FilesOffer } from "./file-service.js";

/** Room for the request around the message, and for the status that ends its task. */
const framingBytes = 8192;

/**
 * Reads from the card where the agent keeps files. That address gets credentials, so it must pass the same checks as
 * the card's interfaces. If it does not, the agent counts as one that keeps no files.
 */
export function filesOfferOf(
  { card, conventions, verified }: AgentDescription,
  rules: Omit<RouteRules, "verified">,
): FilesOffer | undefined {
  const files = conventions?.files;
  if (!files) return undefined;
  const [route] = routesOf(card, { ...rules, verified });
  const asInterface = { url: files.url, protocolBinding: "HTTP+JSON", protocolVersion: "1.0", tenant: "" };
  try {
    routesOf({ ...card, supportedInterfaces: [asInterface] }, { ...rules, verified, binding: undefined });
  } catch {
    return undefined;
  }
  const room = files.messageBytes - framingBytes;
  // JSON has bytes in base64.
  return { url: files.url, inlineBytes: route?.binding === "GRPC" ? room : room * 0.75 };
}
