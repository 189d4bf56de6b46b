/** Converts the error responses of the JSON-RPC and REST bindings, and of proxies, into `WardenError`. */
import { z } from "zod";
import { errorKinds, type Reason, WardenError } from "../../core/errors.js";
import { isReason } from "../call-error.js";
import type { HttpHead } from "./http.js";

const lenient = <T>(schema: z.ZodType<T>): z.ZodType<T | undefined> => schema.optional().catch(undefined);

const detail = z.object({
  reason: lenient(z.string()),
  metadata: lenient(z.record(z.string(), z.string())),
  fieldViolations: lenient(z.array(z.object({ field: z.string(), description: z.string().default("") }))),
  retryDelay: lenient(z.string().regex(/^\d+(\.\d+)?s$/)),
});

/** JSON-RPC has the details in `data`, and REST in `details`. */
const wireError = z
  .object({
    code: lenient(z.number()),
    status: lenient(z.string()),
    message: lenient(z.string()),
    data: lenient(z.array(detail)),
    details: lenient(z.array(detail)),
  })
  .partial()
  .catch({});

const byHttpStatus: Readonly<Record<number, Reason>> = {
  400: "INVALID_ARGUMENT",
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  408: "UNAVAILABLE",
  409: "ALREADY_EXISTS",
  413: "INVALID_ARGUMENT",
  429: "RESOURCE_EXHAUSTED",
  502: "UNAVAILABLE",
  503: "UNAVAILABLE",
  504: "UNAVAILABLE",
};

function byJsonRpcCode(code: number | undefined): string | undefined {
  if (code === -32601) return "UNSUPPORTED_OPERATION";
  if (code === -32600 || code === -32700) return "INVALID_ARGUMENT";
  // Several reasons share the general server error code, so that code identifies none of them.
  return code === -32000 ? undefined : Object.entries(errorKinds).find(([, { jsonRpc }]) => jsonRpc === code)?.[0];
}

/** `error` is the `error` member of the response body, if there is one. */
export function httpError(error: unknown, { statusCode, headers }: HttpHead): WardenError {
  const {
    code,
    status,
    message,
    data,
    details = data ?? [],
  } = wireError.parse(typeof error === "string" ? { message: error } : error);
  const info = details.find(({ reason }) => reason !== undefined);
  const reason = [info?.reason, byJsonRpcCode(code), status, byHttpStatus[statusCode]].find(isReason) ?? "INTERNAL";
  const delay = details.find(({ retryDelay }) => retryDelay)?.retryDelay ?? headers["retry-after"];
  const seconds = /^[\d.]+s?$/.test(String(delay)) ? Number.parseFloat(String(delay)) : undefined;
  return new WardenError(reason, message ?? `The agent answered HTTP ${statusCode}`, {
    metadata: info?.metadata,
    violations: details.find(({ fieldViolations }) => fieldViolations)?.fieldViolations,
    retryAfterMs: seconds === undefined ? (statusCode === 429 ? 1000 : undefined) : seconds * 1000,
  });
}
