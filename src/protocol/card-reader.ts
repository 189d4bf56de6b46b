/**
 * Reads another agent's card, in the 1.0 form, the 0.3 form or a mix of both. A field that cannot be read is left out,
 * so that a dialect in a field that we do not need costs nothing. If no interface is left, the client says so.
 */

import { camelCase } from "../core/field-name.js";
import { isJsonObject, type Json, type JsonObject } from "../core/json.js";
import { mapValues } from "../core/map-values.js";
import type { AgentCard } from "../gen/lf/a2a/v1/a2a.js";
import { type JsonCodec, jsonCodec } from "./proto-json.js";
import { readObject } from "./proto-json-values.js";
import { readInterfaces, readScheme } from "./v03/card.js";

const codec = (name: string): JsonCodec<unknown> => jsonCodec(`lf.a2a.v1.${name}`);
export const cardCodec = codec("AgentCard") as JsonCodec<AgentCard>;
const codecs = {
  skill: codec("AgentSkill"),
  capabilities: codec("AgentCapabilities"),
  extension: codec("AgentExtension"),
  scheme: codec("SecurityScheme"),
  interface: codec("AgentInterface"),
};

const objectsIn = (list: Json | undefined): JsonObject[] => (Array.isArray(list) ? list.filter(isJsonObject) : []);
const objectIn = (json: Json | undefined): JsonObject => (isJsonObject(json) ? json : {});

/** Python's models can be dumped with their snake_case names. */
const withCamelCase = (json: Json | undefined): JsonObject =>
  Object.fromEntries(Object.entries(objectIn(json)).map(([key, value]) => [camelCase(key), value]));

/** Returns the fields of `json` that `type` can read. */
function readable(type: JsonCodec<unknown>, json: Record<string, Json | undefined>): JsonObject {
  const canRead = ([key, value]: [string, unknown]): boolean => {
    try {
      type.fromJson({ [key]: value });
      return true;
    } catch {
      return false;
    }
  };
  return Object.fromEntries(Object.entries(json).filter(canRead)) as JsonObject;
}

/** The Go SDK writes a scheme's scopes as a bare list, and 0.3 also has no `schemes` around them. */
function requirementsOf({ securityRequirements, security }: JsonObject): Json {
  const all = securityRequirements
    ? objectsIn(securityRequirements).map(({ schemes }) => schemes)
    : objectsIn(security);
  return all.map((schemes) => ({
    schemes: mapValues(objectIn(schemes), (list) => (Array.isArray(list) ? { list } : (list ?? {}))),
  }));
}

function interfacesOf(card: JsonObject): Json {
  const listed = objectsIn(card.supportedInterfaces);
  return (listed.length > 0 ? listed : readInterfaces(card)).map(withCamelCase).map((each) =>
    readable(codecs.interface, {
      ...each,
      protocolBinding: each.protocolBinding ?? each.transport,
      // A version may be written as a number.
      protocolVersion: String(each.protocolVersion ?? ""),
    }),
  );
}

function capabilitiesOf({ capabilities, supportsAuthenticatedExtendedCard }: JsonObject): Json | undefined {
  if (!isJsonObject(capabilities)) return undefined;
  return readable(codecs.capabilities, {
    extendedAgentCard: supportsAuthenticatedExtendedCard,
    ...withCamelCase(capabilities),
    extensions: objectsIn(capabilities.extensions).map((each) => readable(codecs.extension, each)),
  });
}

export function readCard(json: unknown): AgentCard {
  const card = withCamelCase(readObject(json, "card"));
  return cardCodec.fromJson(
    readable(cardCodec, {
      ...card,
      supportedInterfaces: interfacesOf(card),
      capabilities: capabilitiesOf(card),
      securitySchemes: mapValues(objectIn(card.securitySchemes), (each) =>
        readable(codecs.scheme, objectIn(readScheme(each))),
      ),
      securityRequirements: requirementsOf(card),
      skills: objectsIn(card.skills)
        .map(withCamelCase)
        .map((skill) => readable(codecs.skill, { ...skill, securityRequirements: requirementsOf(skill) })),
    }),
  );
}
