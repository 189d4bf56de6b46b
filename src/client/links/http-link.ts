/** The JSON-RPC and REST bindings. */

import { messageOf, WardenError } from "../../core/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../core/json.js";
import { readCard } from "../../protocol/card-reader.js";
import { type OperationName, operations, restBindings } from "../../protocol/operations.js";
import { jsonCodec } from "../../protocol/proto-json.js";
import { v03Methods } from "../../protocol/v03/methods.js";
import { unreadable } from "../call-error.js";
import { mendAnswer } from "../dialects.js";
import { type HttpHead, httpDispatcher, parseJson } from "./http.js";
import { HttpCall } from "./http-call.js";
import { httpError } from "./http-errors.js";
import type { Link, LinkTls } from "./link.js";
import type { Route } from "./routes.js";

interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly body?: string;
}

function v03Call(name: OperationName, request: JsonObject): object {
  const { method, writeParams } = v03Methods.find(({ operation }) => operation === name) ?? {};
  if (writeParams) return { method, params: writeParams(request) };
  throw new WardenError("UNSUPPORTED_OPERATION", `The agent speaks A2A 0.3, which has no ${operations[name].method}`);
}

function jsonRpcRequest({ url, version }: Route, name: OperationName, params: JsonObject): HttpRequest {
  const call = version === "0.3" ? v03Call(name, params) : { method: operations[name].method, params };
  return { method: "POST", path: url.pathname + url.search, body: JSON.stringify({ jsonrpc: "2.0", id: 1, ...call }) };
}

function restRequest({ pathname }: URL, name: OperationName, { tenant, id, ...fields }: JsonObject): HttpRequest {
  const { verbs, path } = restBindings[name];
  const [method] = verbs;
  const base = pathname.replace(/\/$/, "") + (tenant ? `/${encodeURIComponent(String(tenant))}` : "");
  const whole = base + path.replace("{id}", encodeURIComponent(String(id ?? "")));
  if (method === "POST") return { method, path: whole, body: JSON.stringify(fields) };
  const query = new URLSearchParams(fields as Record<string, string>).toString();
  return { method, path: query ? `${whole}?${query}` : whole };
}

function readerOf(typeName: string): (json: Json) => unknown {
  if (typeName === "lf.a2a.v1.AgentCard") return readCard;
  const { fromJson } = jsonCodec(typeName);
  return (json) => fromJson(mendAnswer(typeName, json));
}

function parseResponse(text: string, response: HttpHead, read: (json: Json) => unknown, isJsonRpc: boolean): unknown {
  const refused = response.statusCode >= 300;
  let json: unknown;
  try {
    json = parseJson(text);
  } catch (error) {
    // A proxy's error page is not JSON. Its HTTP status is enough to build the error.
    if (!refused) throw error;
  }
  const { error, result } = isJsonObject(json) ? json : ({} as JsonObject);
  if (refused || error) throw httpError(error, response);
  try {
    // Some JSON-RPC servers stream their events with no envelope.
    return read((isJsonRpc && result !== undefined ? result : json) as Json);
  } catch (error) {
    throw unreadable(`The answer is not valid A2A (${messageOf(error)})`);
  }
}

export function httpLink(route: Route, tls: LinkTls | undefined): Link {
  const { binding, url } = route;
  const { origin } = url;
  const dispatcher = httpDispatcher(tls);
  const isJsonRpc = binding === "JSONRPC";
  return {
    close: () => void dispatcher.close(),
    start(operation, request, given) {
      const { streams, request: requestType, response: responseType } = operations[operation];
      const json = jsonCodec<object>(requestType.typeName).toJson(request);
      const sent = isJsonRpc ? jsonRpcRequest(route, operation, json) : restRequest(url, operation, json);
      const read = readerOf(responseType.typeName);
      const headers: Record<string, string> = Object.assign({}, given);
      headers.accept = streams ? "text/event-stream" : "application/json";
      if (sent.body) headers["content-type"] = "application/json";
      const responses = new HttpCall(url, (text, head) => parseResponse(text, head, read, isJsonRpc));
      dispatcher.dispatch({ origin, method: sent.method, path: sent.path, body: sent.body, headers }, responses);
      return { responses, cancel: () => responses.cancel() };
    },
  };
}
