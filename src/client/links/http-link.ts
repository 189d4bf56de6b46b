/** The JSON-RPC and REST bindings. */

import { createParser } from "eventsource-parser";
import { messageOf, WardenError } from "../../core/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../core/json.js";
import { readCard } from "../../protocol/card-reader.js";
import { type OperationName, operations, restBindings } from "../../protocol/operations.js";
import { jsonCodec } from "../../protocol/proto-json.js";
import { v03Methods } from "../../protocol/v03/methods.js";
import { unreadable } from "../call-error.js";
import { mendAnswer } from "../dialects.js";
import { bodyText, connectionError, type HttpResponse, httpDispatcher, parseJson } from "./http.js";
import { httpError } from "./http-errors.js";
import { type Link, type LinkTls, maxResponseBytes } from "./link.js";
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

async function* eventsOf({ body }: HttpResponse): AsyncGenerator<string> {
  const events: string[] = [];
  const parser = createParser({
    maxBufferSize: maxResponseBytes,
    // Servers that grew out of a model's API end their streams with `[DONE]`, and some send named keep-alive events.
    onEvent: ({ event, data }) => data && data !== "[DONE]" && event !== "ping" && events.push(data),
    onError({ type }): void {
      if (type === "max-buffer-size-exceeded") throw unreadable(`An event passes ${maxResponseBytes} bytes`);
    },
  });
  const decoder = new TextDecoder();
  for await (const chunk of body) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    yield* events.splice(0);
  }
  // The body has ended properly, so a last event with no blank line after it is whole.
  parser.feed("\n\n");
  yield* events;
}

function readerOf(typeName: string): (json: Json) => unknown {
  if (typeName === "lf.a2a.v1.AgentCard") return readCard;
  const { fromJson } = jsonCodec(typeName);
  return (json) => fromJson(mendAnswer(typeName, json));
}

function parseResponse(
  text: string,
  response: HttpResponse,
  read: (json: Json) => unknown,
  isJsonRpc: boolean,
): unknown {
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
  const dispatcher = httpDispatcher(tls);
  const isJsonRpc = binding === "JSONRPC";
  return {
    close: () => void dispatcher.close(),
    start(operation, request, given) {
      const { streams, request: requestType, response: responseType } = operations[operation];
      const json = jsonCodec<object>(requestType.typeName).toJson(request);
      const sent = isJsonRpc ? jsonRpcRequest(route, operation, json) : restRequest(url, operation, json);
      const read = readerOf(responseType.typeName);
      const headers = {
        ...given,
        accept: streams ? "text/event-stream" : "application/json",
        ...(sent.body && { "content-type": "application/json" }),
      };
      const abort = new AbortController();

      async function* responses(): AsyncGenerator<unknown> {
        try {
          const response = await dispatcher.request({ origin: url.origin, ...sent, headers, signal: abort.signal });
          const isStream = String(response.headers["content-type"]).startsWith("text/event-stream");
          const texts = isStream ? eventsOf(response) : [await bodyText(response, maxResponseBytes)];
          for await (const text of texts) yield parseResponse(text, response, read, isJsonRpc);
        } catch (error) {
          throw connectionError(url, error);
        }
      }
      return { responses: responses(), cancel: () => abort.abort() };
    },
  };
}
