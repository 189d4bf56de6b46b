/** The JSON-RPC and REST bindings. */

import { createParser } from "eventsource-parser";
import { messageOf } from "../core/errors.js";
import { isJsonObject, type JsonObject } from "../core/json.js";
import { type OperationName, operations, restBindings } from "../protocol/operations.js";
import { type JsonCodec, jsonCodec } from "../protocol/proto-json.js";
import { invalidResponse } from "./call-error.js";
import { bodyText, connectionError, type HttpResponse, httpDispatcher, parseJson } from "./http.js";
import { httpError } from "./http-errors.js";
import { type Link, type LinkTls, maxResponseBytes } from "./link.js";
import type { Route } from "./routes.js";

interface HttpRequest {
  readonly method: string;
  readonly path: string;
  readonly body?: string;
}

function jsonRpcRequest({ pathname, search }: URL, method: string, params: JsonObject): HttpRequest {
  return { method: "POST", path: pathname + search, body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) };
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
    onEvent: ({ data }) => data && events.push(data),
    onError({ type }): void {
      if (type === "max-buffer-size-exceeded") throw invalidResponse(`An event passes ${maxResponseBytes} bytes`);
    },
  });
  const decoder = new TextDecoder();
  for await (const chunk of body) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    yield* events.splice(0);
  }
}

function parseResponse(text: string, response: HttpResponse, codec: JsonCodec<unknown>, isJsonRpc: boolean): unknown {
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
    return codec.fromJson(isJsonRpc ? result : json);
  } catch (error) {
    throw invalidResponse(`The answer is not valid A2A (${messageOf(error)})`);
  }
}

export function httpLink({ binding, url }: Route, tls: LinkTls | undefined): Link {
  const dispatcher = httpDispatcher(tls);
  const isJsonRpc = binding === "JSONRPC";
  return {
    close: () => void dispatcher.close(),
    start(operation, request, given) {
      const { method, streams, request: requestType, response: responseType } = operations[operation];
      const json = jsonCodec<object>(requestType.typeName).toJson(request);
      const sent = isJsonRpc ? jsonRpcRequest(url, method, json) : restRequest(url, operation, json);
      const codec = jsonCodec(responseType.typeName);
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
          for await (const text of texts) yield parseResponse(text, response, codec, isJsonRpc);
        } catch (error) {
          throw connectionError(url, error);
        }
      }
      return { responses: responses(), cancel: () => abort.abort() };
    },
  };
}
