/** Errors as JSON-RPC and REST send them. */
import { errorKinds, type WardenError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import { detailsOf, type ErrorDetail } from "../error-details.js";
import { type HttpCodes, MalformedRequest } from "../malformed-request.js";

export interface ErrorAnswer {
  readonly status: number;
  readonly body: JsonObject;
}

const codesOf = (error: WardenError): HttpCodes => (error instanceof MalformedRequest ? error.codes : {});

function detailJson({ type, value }: ErrorDetail): JsonObject {
  const named = { "@type": `type.googleapis.com/${type}` };
  if (type === "google.rpc.ErrorInfo") return { ...named, ...value };
  if (type === "google.rpc.BadRequest")
    return {
      ...named,
      fieldViolations: value.fieldViolations.map(({ field, description }) => ({ field, description })),
    };
  const { seconds = 0, nanos = 0 } = value.retryDelay ?? {};
  return { ...named, retryDelay: `${(seconds + nanos / 1e9).toFixed(3)}s` };
}

export function restError(error: WardenError): ErrorAnswer {
  const { status, http } = errorKinds[error.reason];
  const code = codesOf(error).http ?? http;
  const details = detailsOf(error).map(detailJson);
  return { status: code, body: { error: { code, status, message: error.message, details } } };
}

/**
 * Uses HTTP 200 by default, because clients parse a JSON-RPC error only from a 200. An authentication error uses 401,
 * because clients refresh their token only on a 401.
 */
export function jsonRpcError(error: WardenError, id: string | number | null): ErrorAnswer {
  const { http = error.reason === "UNAUTHENTICATED" ? 401 : 200, jsonRpc = errorKinds[error.reason].jsonRpc } =
    codesOf(error);
  const data = detailsOf(error).map(detailJson);
  return { status: http, body: { jsonrpc: "2.0", id, error: { code: jsonRpc, message: error.message, data } } };
}

export function errorHeaders(error: WardenError, sentToken: boolean): Record<string, string> {
  const headers = { ...codesOf(error).headers };
  const { retryAfterMs } = error.details;
  if (retryAfterMs !== undefined) headers["retry-after"] = String(Math.ceil(retryAfterMs / 1000));
  if (error.reason === "UNAUTHENTICATED")
    headers["www-authenticate"] = `Bearer realm="a2a"${sentToken ? ', error="invalid_token"' : ""}`;
  return headers;
}
