import { Metadata, type StatusObject, status } from "@grpc/grpc-js";
import { errorKinds, type WardenError } from "../../core/errors.js";
import { BadRequest, ErrorInfo, RetryInfo } from "../../gen/google/rpc/error_details.js";
import { Status } from "../../gen/google/rpc/status.js";
import { detailsOf, type ErrorDetail } from "../error-details.js";

/** Errors are sent in trailers, and some clients accept only 8 KiB of trailers in total. */
const maxMessageLength = 400;
const maxViolationBytes = 2000;

function encode({ type, value }: ErrorDetail): Uint8Array {
  if (type === "google.rpc.ErrorInfo") return ErrorInfo.encode(value).finish();
  if (type === "google.rpc.RetryInfo") return RetryInfo.encode(value).finish();
  const bytes = BadRequest.encode(value).finish();
  if (bytes.length <= maxViolationBytes || value.fieldViolations.length === 1) return bytes;
  return encode({ type, value: { fieldViolations: value.fieldViolations.slice(0, -1) } });
}

export function grpcStatus(error: WardenError): StatusObject {
  const code = status[errorKinds[error.reason].status];
  // The cut may split a surrogate pair, which cannot be percent-encoded. Converting through a Buffer replaces the lone
  // half.
  const message = Buffer.from(error.message.slice(0, maxMessageLength)).toString();
  const details = detailsOf(error).map((detail) => ({
    typeUrl: `type.googleapis.com/${detail.type}`,
    value: Buffer.from(encode(detail)),
  }));
  const metadata = new Metadata();
  metadata.set("grpc-status-details-bin", Buffer.from(Status.encode({ code, message, details }).finish()));
  return { code, details: message, metadata };
}
