/** The fields of a 0.3 card. They have other names than the 1.0 fields, so one JSON document can hold both. */

import { isJsonObject, type Json, type JsonObject } from "../../core/json.js";
import { mapValues } from "../../core/map-values.js";

/** The 1.0 field of a security scheme, by its 0.3 `type`. */
const schemeFields: ReadonlyMap<Json | undefined, string> = new Map([
  ["apiKey", "apiKeySecurityScheme"],
  ["http", "httpAuthSecurityScheme"],
  ["oauth2", "oauth2SecurityScheme"],
  ["openIdConnect", "openIdConnectSecurityScheme"],
  ["mutualTLS", "mtlsSecurityScheme"],
]);

/** The schemes of a card or of one of its requirements, by name. */
type Schemes = Record<string, JsonObject>;

function withType(scheme: JsonObject): JsonObject {
  const [type, field] = [...schemeFields].find(([, each]) => each in scheme) as [string, string];
  return { ...scheme, type, ...(scheme[field] as JsonObject) };
}

/** Adds the 0.3 fields to one of our own cards. They repeat what the 1.0 fields say. */
export function withV03Fields(card: JsonObject): JsonObject {
  const jsonRpc = (card.supportedInterfaces as JsonObject[]).find((each) => each.protocolBinding === "JSONRPC");
  return {
    ...card,
    url: jsonRpc?.url as string,
    preferredTransport: "JSONRPC",
    protocolVersion: "0.3.0",
    supportsAuthenticatedExtendedCard: true,
    securitySchemes: mapValues((card.securitySchemes ?? {}) as Schemes, withType),
    security: (card.securityRequirements as JsonObject[]).map(({ schemes }) =>
      mapValues((schemes ?? {}) as Schemes, ({ list = [] }) => list),
    ),
  };
}

/** Returns a security scheme in its 1.0 form. One that has that form already is returned as it is. */
export function readScheme(scheme: Json): Json {
  const field = isJsonObject(scheme) ? schemeFields.get(scheme.type) : undefined;
  if (!isJsonObject(scheme) || field === undefined || field in scheme) return scheme;
  return { [field]: { ...scheme, location: scheme.in ?? null } };
}

/** Returns the interfaces that a card names in its 0.3 fields, the preferred one first. */
export function readInterfaces(card: JsonObject): JsonObject[] {
  const { url, preferredTransport, additionalInterfaces, protocolVersion } = card;
  const main: JsonObject[] = url ? [{ url, transport: preferredTransport || "JSONRPC" }] : [];
  const more = Array.isArray(additionalInterfaces) ? additionalInterfaces.filter(isJsonObject) : [];
  // Some 0.3 agents put their own version in `protocolVersion`. A card with only these fields is not a 1.0 card.
  const version = /^0\.[23]\b/.test(String(protocolVersion)) ? String(protocolVersion) : "0.3";
  return [...main, ...more].map((each) => ({ ...each, protocolVersion: version }));
}
