/** The operations as JSON-RPC and REST see them. */

import type { DescField } from "@bufbuild/protobuf";
import { isJsonObject, type JsonObject } from "../../core/json.js";
import { type Operation, type OperationName, operations, type RequestOf } from "../../protocol/operations.js";
import { jsonCodec } from "../../protocol/proto-json.js";
import { checkCount, maxParts } from "../../service/requests.js";

export type A2aRequest = RequestOf<OperationName>;

export interface JsonOperation {
  readonly name: OperationName;
  readonly isA2a: boolean;
  /** Its name in JSON-RPC. */
  readonly method: string;
  readonly streams: boolean;
  /** If true, a refusal is sent as the one event of a stream, unless it needs an HTTP status of its own. */
  readonly refusesInStream?: boolean;
  readonly fields: readonly DescField[];
  readRequest(json: unknown): A2aRequest;
  /** Encodes the response, or one event of a stream. */
  writeResponse(response: unknown): JsonObject;
}

/** The Go client sends `statusTimestampAfter` under an earlier name. */
function withCurrentNames(json: unknown): unknown {
  if (!isJsonObject(json) || json.lastUpdatedAfter === undefined) return json;
  return { statusTimestampAfter: json.lastUpdatedAfter, ...json };
}

/**
 * Refuses a message with too many parts early. The service checks this too, but only after every part has been decoded.
 */
export function checkPartCount(json: unknown): void {
  const parts = isJsonObject(json) && isJsonObject(json.message) && json.message.parts;
  if (Array.isArray(parts)) checkCount("message.parts", parts, maxParts);
}

function operationOf({ name, isA2a, method, streams, request, response }: Operation): JsonOperation {
  const { fromJson } = jsonCodec<A2aRequest>(request.typeName);
  return {
    name,
    isA2a,
    method,
    streams,
    fields: request.fields,
    readRequest(json): A2aRequest {
      checkPartCount(json);
      return fromJson(withCurrentNames(json));
    },
    writeResponse: jsonCodec(response.typeName).toJson,
  };
}

export const jsonOperations: readonly JsonOperation[] = Object.values(operations).map(operationOf);
