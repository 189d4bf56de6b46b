import { isIP } from "node:net";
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
import { bareHost } from "../core/bare-host.js";
import { messageOf, type Reason, WardenError } from "../core/errors.js";
import { BadRequest, ErrorInfo, RetryInfo } from "../gen/google/rpc/error_details.js";
import { Status } from "../gen/google/rpc/status.js";
import { grpcMethods } from "../protocol/operations.js";
import { invalidResponse, isReason, unreachable } from "./call-error.js";
import { connectMs, type Link, type LinkTls, maxResponseBytes } from "./link.js";
import type { Route } from "./routes.js";

/** For errors that name no reason. A connection that is reset shows as CANCELLED. */
const reasons: Partial<Record<status, Reason>> = {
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
  // grpc-js calls some broken connections INTERNAL.
  const broken = code === status.INTERNAL && message.startsWith("Received RST_STREAM");
  const reason = [info?.reason, broken ? "UNAVAILABLE" : reasons[code], status[code]].find(isReason) ?? "INTERNAL";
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

/** Without `tls` the link is plain text. */
export function grpcLink({ url }: Route, tls: LinkTls | undefined): Link {
  const address = `${url.hostname}:${url.port || (tls ? 443 : 80)}`;
  const host = bareHost(url.hostname);
  // The scheme keeps a host called "unix" from naming a socket file.
  const client = new Client(`dns:${address}`, credentialsOf(host, tls), {
    // grpc-js always names the server, and TLS forbids an IP address there. The certificate is still held to `host`.
    ...(isIP(host) && { "grpc.ssl_target_name_override": "unnamed.invalid" }),
    "grpc.max_receive_message_length": maxResponseBytes,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_channelz": 0,
    "grpc.enable_http_proxy": 0,
    // DNS could otherwise turn on retries, which may double the work.
    "grpc.service_config_disable_resolution": 1,
  });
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
      let left = false;
      // grpc-js asks for a call's credentials once it has a connection for it, and before it writes anything.
      const credentials = CallCredentials.createFromMetadataGenerator((_options, done) => {
        left = true;
        done(null, new Metadata());
      });
      const same = (value: Buffer): Buffer => value;
      // On the wire a unary call is a stream of one.
      const call = client.makeServerStreamRequest(path, same, same, bytes, metadata, { credentials });
      const connecting = setTimeout(() => left || call.cancel(), connectMs).unref();
      // An error that comes after the reader has left is of no interest.
      call.on("error", () => {}).once("status", () => clearTimeout(connecting));

      async function* responses(): AsyncGenerator<unknown> {
        try {
          for await (const response of call) yield responseDeserialize(response);
        } catch (error) {
          if (!isServiceError(error)) throw invalidResponse(`The answer is not valid protobuf (${messageOf(error)})`);
          throw left ? errorOf(error) : unreachable(address, connectFailure(error));
        }
      }
      return { responses: responses(), cancel: () => call.cancel() };
    },
  };
}
