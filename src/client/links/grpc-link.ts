import { createSecureContext } from "node:tls";
import {
  CallCredentials,
  ChannelCredentials,
  Client,
  Metadata,
  type MethodDefinition,
  type ServiceError,
  status,
} from "@grpc/grpc-js";
import { bareHost } from "../../core/bare-host.js";
import { messageOf, type Reason, WardenError } from "../../core/errors.js";
import { BadRequest, ErrorInfo, RetryInfo } from "../../gen/google/rpc/error_details.js";
import { Status } from "../../gen/google/rpc/status.js";
import { outboundChannel } from "../../network/grpc-channel.js";
import { grpcMethods } from "../../protocol/operations.js";
import { invalidResponse, isReason, unreachable } from "../call-error.js";
import { connectMs, type Link, type LinkTls, maxResponseBytes } from "./link.js";
import type { Route } from "./routes.js";

/** The reason for an error that has no `ErrorInfo`. grpc-js reports a connection reset as CANCELLED. */
const reasonByStatus: Partial<Record<status, Reason>> = {
  [status.CANCELLED]: "UNAVAILABLE",
  [status.DEADLINE_EXCEEDED]: "UNAVAILABLE",
  [status.UNIMPLEMENTED]: "UNSUPPORTED_OPERATION",
  [status.FAILED_PRECONDITION]: "UNSUPPORTED_OPERATION",
};

function errorOf({ code, details: message, metadata }: ServiceError): WardenError {
  const [bytes] = metadata.get("grpc-status-details-bin");
  const details = bytes ? Status.decode(bytes as Buffer).details : [];
  const detail = <T>(type: { decode(bytes: Buffer): T }, name: string): T | undefined =>
    details.filter(({ typeUrl }) => typeUrl.endsWith(`/google.rpc.${name}`)).map(({ value }) => type.decode(value))[0];
  const info = detail(ErrorInfo, "ErrorInfo");
  const delay = detail(RetryInfo, "RetryInfo")?.retryDelay;
  // grpc-js reports some broken connections as INTERNAL.
  const broken = code === status.INTERNAL && message.startsWith("Received RST_STREAM");
  const reason =
    [info?.reason, broken ? "UNAVAILABLE" : reasonByStatus[code], status[code]].find(isReason) ?? "INTERNAL";
  return new WardenError(reason, message, {
    metadata: info?.metadata,
    violations: detail(BadRequest, "BadRequest")?.fieldViolations.map(({ field, description }) => ({
      field,
      description,
    })),
    retryAfterMs: delay && delay.seconds * 1000 + delay.nanos / 1e6,
  });
}

function isServiceError(error: unknown): error is ServiceError {
  return (error as ServiceError).metadata instanceof Metadata;
}

function connectFailure({ code, details }: ServiceError): string {
  if (code === status.CANCELLED) return "no connection was made in time";
  return details
    .replace(/^No connection established. Last error: (Error: )?|( \([\d:.TZ-]+\))?\.? Resolution note:.*$/gs, "")
    .trim();
}

function credentialsOf(host: string, tls: LinkTls | undefined): ChannelCredentials {
  if (!tls) return ChannelCredentials.createInsecure();
  const { checkServerIdentity, ...pem } = tls;
  return ChannelCredentials.createFromSecureContext(createSecureContext(pem), {
    checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate),
  });
}

/** Creates a gRPC link. Without `tls`, the link is not encrypted. */
export function grpcLink({ url }: Route, tls: LinkTls | undefined): Link {
  const address = `${url.hostname}:${url.port || (tls ? 443 : 80)}`;
  const channel = outboundChannel(url, credentialsOf(bareHost(url.hostname), tls), {
    "grpc.max_receive_message_length": maxResponseBytes,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_channelz": 0,
    // A service config from DNS could otherwise turn on retries, which could run a message twice.
    "grpc.service_config_disable_resolution": 1,
  });
  const client = new Client(...channel);
  return {
    close: () => client.close(),
    start(operation, request, headers) {
      const { path, requestSerialize, responseDeserialize } = grpcMethods[operation] as MethodDefinition<
        object,
        unknown
      >;
      const bytes = requestSerialize(request);
      const metadata = new Metadata();
      for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
      let sent = false;
      // grpc-js asks for a call's credentials after it has connected and before it writes anything. Until this callback
      // runs, the request has certainly not been sent.
      const credentials = CallCredentials.createFromMetadataGenerator((_options, done) => {
        sent = true;
        done(null, new Metadata());
      });
      const passThrough = (value: Buffer): Buffer => value;
      // On the wire, a unary call is the same as a stream with one response.
      const call = client.makeServerStreamRequest(path, passThrough, passThrough, bytes, metadata, { credentials });
      const connecting = setTimeout(() => sent || call.cancel(), connectMs).unref();
      // Ignore an error that arrives after the consumer has stopped reading.
      call.on("error", () => {}).once("status", () => clearTimeout(connecting));

      async function* responses(): AsyncGenerator<unknown> {
        try {
          for await (const response of call) yield responseDeserialize(response);
        } catch (error) {
          if (!isServiceError(error)) throw invalidResponse(`The answer is not valid protobuf (${messageOf(error)})`);
          throw sent ? errorOf(error) : unreachable(address, connectFailure(error));
        }
      }
      return { responses: responses(), cancel: () => call.cancel() };
    },
  };
}
