/** The gRPC binding. It only translates requests and responses; the gateway makes every decision. */

import { promisify } from "node:util";
import { type MethodDefinition, Server, ServerInterceptingCall, type ServerInterceptor, status } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import { invalidField, messageOf, WardenError } from "../../core/errors.js";
import { structureBytesOf, unmeasuredRequestBytes } from "../../core/heap-size.js";
import type { Limits } from "../../core/limits.js";
import {
  A2AServiceService,
  ListTasksResponse,
  SendMessageResponse,
  StreamResponse,
  Task,
} from "../../gen/lf/a2a/v1/a2a.js";
import { ApprovalServiceService } from "../../gen/warden/v1/approvals.js";
import type { Identity } from "../../identity/identity.js";
import type { OperationName, RequestOf } from "../../protocol/operations.js";
import { encoderOf } from "../../protocol/wire.js";
import type { Reserve, Sink } from "../../service/call.js";
import type { Gateway } from "../../service/gateway.js";
import type { Listener } from "../listener.js";
import { GrpcExchange } from "./exchange.js";
import {
  dropOverflowedDeadline,
  grpcCredentials,
  grpcPeer,
  keepaliveMs,
  keepHeadersOutOfLog,
  plaintextCredentials,
  protectFromResets,
  retireIfOld,
} from "./internals.js";
import { reflection } from "./reflection.js";
import { guardStandardServices } from "./standard-services.js";
import { grpcStatus } from "./status.js";

type Method = MethodDefinition<RequestOf<OperationName>, unknown>;

const services = { "lf.a2a.v1.A2AService": A2AServiceService, "warden.v1.ApprovalService": ApprovalServiceService };
const ok = { code: status.OK, details: "OK" };

/** Faster encoders for the most common responses. */
const encoders: Partial<Record<OperationName, (response: never) => Uint8Array>> = {
  sendMessage: encoderOf(SendMessageResponse),
  sendStreamingMessage: encoderOf(StreamResponse),
  subscribeToTask: encoderOf(StreamResponse),
  getTask: encoderOf(Task),
  listTasks: encoderOf(ListTasksResponse),
};

const asBuffer = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);

function decode(method: Method, bytes: Buffer): RequestOf<OperationName> {
  try {
    return method.requestDeserialize(bytes);
  } catch (error) {
    throw error instanceof WardenError ? error : invalidField("request", `is not valid protobuf (${messageOf(error)})`);
  }
}

function handlerOf(name: OperationName, method: Method, gateway: Gateway): (exchange: GrpcExchange) => void {
  const encode = (encoders[name] ?? method.responseSerialize) as Method["responseSerialize"];
  return (exchange) => {
    const sink: Sink | undefined = method.responseStream
      ? { write: (event) => exchange.write(encode(event)), onDrain: (listener) => exchange.onDrain(listener) }
      : undefined;
    const read = (reserve: Reserve): Promise<RequestOf<OperationName>> =>
      exchange.read(reserve).then((bytes) => {
        const request = decode(method, bytes);
        if (bytes.length > unmeasuredRequestBytes) reserve(structureBytesOf(request));
        return request;
      });
    gateway.serve(name, exchange, read, sink).then(
      (response) => {
        if (!sink) exchange.write(encode(response));
        exchange.end(ok);
      },
      (error) => exchange.end(grpcStatus(error)),
    );
  };
}

export interface GrpcListener extends Listener {
  setServing(serving: boolean): void;
}

export async function listenGrpc(
  address: string,
  gateway: Gateway,
  identity: Identity,
  limits: Limits,
): Promise<GrpcListener> {
  keepHeadersOutOfLog();
  const handlers = new Map<string, (exchange: GrpcExchange) => void>();
  const takeOver: ServerInterceptor = ({ path }, call) => {
    dropOverflowedDeadline(call);
    protectFromResets(call);
    retireIfOld(call, limits);
    const serve = handlers.get(path);
    if (!serve) return call as ServerInterceptingCall;
    return new ServerInterceptingCall(call, {
      start: () => new GrpcExchange(call, grpcPeer(call, identity), limits).start(serve),
    });
  };
  const server = new Server({
    "grpc.max_receive_message_length": limits.messageBytes,
    "grpc.max_concurrent_streams": limits.openStreams + limits.runningTasks,
    "grpc.keepalive_time_ms": keepaliveMs,
    "grpc.enable_channelz": 0,
    interceptors:
      identity.requires === "token" || identity.isBehindSidecar
        ? [guardStandardServices(identity), takeOver]
        : [takeOver],
  });
  const methods = Object.values(services).flatMap((service) => Object.entries(service)) as [OperationName, Method][];
  for (const [name, method] of methods) {
    handlers.set(method.path, handlerOf(name, method, gateway));
    // The method is registered only so that grpc-js knows its path. The interceptor serves the call, and works on raw
    // bytes.
    server.register(method.path, () => {}, asBuffer, asBuffer, "unary");
  }
  const health = new HealthImplementation();
  health.addToServer(server);
  reflection().addToServer(server);

  const credentials = identity.isBehindSidecar
    ? plaintextCredentials(server, limits)
    : grpcCredentials(identity, limits);
  const port = await promisify(server.bindAsync.bind(server))(address, credentials);
  let wasServing: boolean | undefined;
  return {
    port,
    setServing(serving): void {
      if (serving === wasServing) return;
      wasServing = serving;
      for (const name of ["", ...Object.keys(services)]) health.setStatus(name, serving ? "SERVING" : "NOT_SERVING");
    },
    finish: () => new Promise((resolve) => server.tryShutdown(() => resolve())),
    cut: () => server.forceShutdown(),
  };
}
