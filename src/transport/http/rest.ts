/** The HTTP+JSON binding. It only translates requests and responses; the gateway makes every decision. */
import { type DescField, ScalarType } from "@bufbuild/protobuf";
import { invalidField } from "../../core/errors.js";
import { type Json, type JsonObject, setKey } from "../../core/json.js";
import { readObject } from "../../protocol/proto-json-values.js";
import type { Reserve } from "../../service/call.js";
import type { Gateway } from "../../service/gateway.js";
import { restError } from "./errors.js";
import type { HttpExchange } from "./exchange.js";
import { serveJson } from "./json-call.js";
import type { A2aRequest } from "./json-operations.js";
import { type RestRoute, routeOf, unrouted } from "./rest-routes.js";

/**
 * Converts a query parameter to JSON. ProtoJSON accepts numbers and times as strings, but not booleans or numeric enum
 * values.
 */
function queryValue(field: DescField | undefined, text: string): Json {
  if (field?.scalar === ScalarType.BOOL && /^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  return field?.enum && /^\d+$/.test(text) ? Number(text) : text;
}

function withQuery(json: JsonObject, query: URLSearchParams, fields: readonly DescField[]): JsonObject {
  for (const [key, text] of query) {
    const field = fields.find(({ name, jsonName }) => key === jsonName || key === name);
    if (field && Object.hasOwn(json, key)) throw invalidField(field.jsonName, "is given twice");
    if (text !== "") setKey(json, key, queryValue(field, text));
  }
  return json;
}

function decoded(field: string, text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalidField(field, "is not percent-encoded UTF-8");
  }
}

async function requestOf(
  exchange: HttpExchange,
  { operation, fields }: RestRoute,
  reserve: Reserve,
): Promise<A2aRequest> {
  const body = readObject((await exchange.json(reserve)) ?? {}, "request");
  const request = operation.readRequest(exchange.query ? withQuery(body, exchange.query, operation.fields) : body);
  const named = request as unknown as Record<string, string>;
  for (const [field, text] of Object.entries(fields)) {
    if (text === undefined) continue;
    const value = decoded(field, text);
    if (named[field] !== "" && named[field] !== value) throw invalidField(field, "differs from the one in the path");
    named[field] = value;
  }
  return request;
}

/** At the address of a skill, `path` is the rest of the request's path. */
export function serveRest(
  gateway: Gateway,
  exchange: HttpExchange,
  path = exchange.path,
  skill?: string,
): Promise<void> {
  const route = routeOf(exchange.method, path);
  return serveJson(gateway, exchange, {
    incoming: exchange.incoming("HTTP+JSON", skill),
    operation: route?.operation ?? (() => Promise.reject(unrouted(path))),
    request: (_operation, reserve) => requestOf(exchange, route as RestRoute, reserve),
    result: (json) => json,
    error: restError,
  });
}
