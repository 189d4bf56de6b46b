/** The JSON-RPC binding, for A2A 1.0 and 0.3. It only translates requests and responses; the gateway makes every decision. */

import { isJsonObject, type JsonObject } from "../../core/json.js";
import type { Incoming } from "../../service/call.js";
import type { Gateway } from "../../service/gateway.js";
import { unsupportedVersion, versionOf } from "../../service/negotiation.js";
import { MalformedRequest } from "../malformed-request.js";
import type { BodyLimits } from "./body.js";
import { jsonRpcError } from "./errors.js";
import type { HttpExchange } from "./exchange.js";
import { serveJson } from "./json-call.js";
import { type A2aRequest, type JsonOperation, jsonOperations } from "./json-operations.js";
import { v03OperationOf, v03Operations } from "./v03-operations.js";

type Id = string | number | null;

const byMethod: ReadonlyMap<unknown, JsonOperation> = new Map(
  jsonOperations.filter(({ isA2a }) => isA2a).map((each) => [each.method, each]),
);

/**
 * The limits for reading the body of a call that was refused before its body was read. The body is read only to put the
 * request's id in the error.
 */
const refusedBodyLimits: BodyLimits = { messageBytes: 16 * 1024, requestSeconds: 1 };

/** The id's length is limited because it is repeated in every event of a stream. */
const maxIdLength = 256;

const invalid = (message: string, jsonRpc = -32600): MalformedRequest =>
  new MalformedRequest("INVALID_ARGUMENT", message, { jsonRpc });

/**
 * Numbers above `Number.MAX_SAFE_INTEGER` are refused, because they would lose precision and be echoed as a different
 * id.
 */
function isId(id: unknown): id is Id {
  if (typeof id === "string") return id.length <= maxIdLength;
  return id === null || (typeof id === "number" && Math.abs(id) <= Number.MAX_SAFE_INTEGER);
}

const idOf = (body: unknown): Id => (isJsonObject(body) && isId(body.id) ? body.id : null);

function operationOf(body: unknown, incoming: Incoming): JsonOperation {
  if (body === undefined) throw invalid("The body is empty", -32700);
  if (!isJsonObject(body)) throw invalid("The body must be one JSON-RPC request; batches are not supported");
  if (body.jsonrpc !== "2.0") throw invalid('jsonrpc: must be "2.0"');
  if (typeof body.method !== "string") throw invalid("method: must be a string");
  if (!isId(body.id)) throw invalid(`id: must be a number below 2^53, or a string of up to ${maxIdLength} characters`);
  const isV03 = versionOf(incoming) === "0.3";
  const operation = isV03 ? v03OperationOf(body) : byMethod.get(body.method);
  if (operation) return operation;
  if (isV03 && byMethod.has(body.method))
    throw unsupportedVersion(incoming, `${body.method} is a method of A2A 1.0, and no A2A-Version header means 0.3`);
  throw invalid(`method: must be one of ${[...(isV03 ? v03Operations : byMethod).keys()].join(", ")}`, -32601);
}

export function serveJsonRpc(gateway: Gateway, exchange: HttpExchange, skill?: string): Promise<void> {
  const incoming = exchange.incoming("JSONRPC", skill);
  let admitted = false;
  let id: Id = null;
  let params: unknown;
  return serveJson(gateway, exchange, {
    incoming,
    async operation(reserve): Promise<JsonOperation> {
      admitted = true;
      if (exchange.method !== "POST") {
        const codes = { http: 405, jsonRpc: -32600, headers: { allow: "POST" } };
        throw new MalformedRequest("INVALID_ARGUMENT", "JSON-RPC takes POST", codes);
      }
      const body = await exchange.json(reserve);
      id = idOf(body);
      const operation = operationOf(body, incoming);
      params = (body as JsonObject).params ?? {};
      return operation;
    },
    request(operation): A2aRequest {
      const given = params;
      // Drop the reference, or a stream would keep the raw params, including unknown fields, in memory for as long as
      // it is open.
      params = undefined;
      return operation.readRequest(given);
    },
    result: (result) => ({ jsonrpc: "2.0", id, result }),
    error: async (error) =>
      jsonRpcError(error, admitted ? id : await exchange.json(() => {}, refusedBodyLimits).then(idOf, () => null)),
  });
}
