/** The operations of A2A and of the approval service. The server's three bindings and the client all read this one table. */
import type { DescMessage, DescService } from "@bufbuild/protobuf";
import { A2AServiceService } from "../gen/lf/a2a/v1/a2a.js";
import { ApprovalServiceService } from "../gen/warden/v1/approvals.js";
import { descriptors } from "./proto-json.js";

/** The generated gRPC definition of each operation. */
export const grpcMethods = { ...A2AServiceService, ...ApprovalServiceService };

type GrpcMethods = typeof grpcMethods;

export type OperationName = keyof GrpcMethods;
export type A2aOperationName = keyof typeof A2AServiceService;
export type RequestOf<Name extends OperationName> = ReturnType<GrpcMethods[Name]["requestDeserialize"]>;
/** A streaming operation sends events, and has no response of its own. */
export type ResponseOf<Name extends OperationName> = GrpcMethods[Name]["responseStream"] extends true
  ? undefined
  : ReturnType<GrpcMethods[Name]["responseDeserialize"]>;

export interface RestBinding {
  /** The server accepts any of these HTTP methods, and the client uses the first. */
  readonly verbs: readonly [string, ...string[]];
  /** A request of A2A may put `/{tenant}` before this path. */
  readonly path: string;
}

export interface Operation {
  readonly name: OperationName;
  /** Its name in gRPC and JSON-RPC, such as `SendMessage`. */
  readonly method: string;
  /** Such as `lf.a2a.v1.A2AService/SendMessage`. */
  readonly fullName: string;
  /** The approval service is not part of A2A, and is not served on JSON-RPC. */
  readonly isA2a: boolean;
  readonly streams: boolean;
  readonly request: DescMessage;
  /** For a stream, the type of one event. */
  readonly response: DescMessage;
}

const webhooks = "/tasks/{taskId}/pushNotificationConfigs";

export const restBindings: Readonly<Record<OperationName, RestBinding>> = {
  sendMessage: { verbs: ["POST"], path: "/message:send" },
  sendStreamingMessage: { verbs: ["POST"], path: "/message:stream" },
  getTask: { verbs: ["GET"], path: "/tasks/{id}" },
  listTasks: { verbs: ["GET"], path: "/tasks" },
  cancelTask: { verbs: ["POST"], path: "/tasks/{id}:cancel" },
  // The specification's text says POST, and its proto file says GET.
  subscribeToTask: { verbs: ["POST", "GET"], path: "/tasks/{id}:subscribe" },
  createTaskPushNotificationConfig: { verbs: ["POST"], path: webhooks },
  getTaskPushNotificationConfig: { verbs: ["GET"], path: `${webhooks}/{id}` },
  listTaskPushNotificationConfigs: { verbs: ["GET"], path: webhooks },
  deleteTaskPushNotificationConfig: { verbs: ["DELETE"], path: `${webhooks}/{id}` },
  getExtendedAgentCard: { verbs: ["GET"], path: "/extendedAgentCard" },
  listApprovals: { verbs: ["GET"], path: "/approvals" },
  approve: { verbs: ["POST"], path: "/approvals/{id}:approve" },
  reject: { verbs: ["POST"], path: "/approvals/{id}:reject" },
};

function operationsOf(service: string): Operation[] {
  return (descriptors.getService(service) as DescService).methods.map(
    ({ name, localName, methodKind, input, output }) => ({
      name: localName as OperationName,
      method: name,
      fullName: `${service}/${name}`,
      isA2a: localName in A2AServiceService,
      streams: methodKind === "server_streaming",
      request: input,
      response: output,
    }),
  );
}

export const operations = Object.fromEntries(
  ["lf.a2a.v1.A2AService", "warden.v1.ApprovalService"].flatMap(operationsOf).map((each) => [each.name, each]),
) as Readonly<Record<OperationName, Operation>>;
