/** The handler of each operation. Every binding translates its requests onto these. */

import type { AuditKind } from "../core/audit-record.js";
import { WardenError } from "../core/errors.js";
import type { OperationName, RequestOf, ResponseOf } from "../protocol/operations.js";
import type { Runtime } from "../runtime/runtime.js";
import { decideApproval, listApprovals } from "./approvals.js";
import type { Call, Sink } from "./call.js";
import type { Cards } from "./card.js";
import { listTasks } from "./list-tasks.js";
import { sendMessage, sendStreamingMessage } from "./send.js";
import type { Streams } from "./streams.js";
import { refuseIfBanned } from "./task-access.js";
import { cancelTask, getTask, subscribeToTask } from "./tasks.js";
import { requirePush, type Webhooks } from "./webhooks/webhooks.js";

/** A streaming operation writes to the sink, and resolves when the stream is over. The others take no sink. */
export type Handler<Name extends OperationName> = (
  call: Call,
  request: RequestOf<Name>,
  sink?: Sink,
) => Promise<ResponseOf<Name>>;

export type Handlers = { readonly [Name in OperationName]: Handler<Name> };

export interface Service {
  readonly runtime: Runtime;
  readonly streams: Streams;
  /** Absent in the test kit, which has no addresses to put on a card. */
  readonly cards?: Cards;
  /** Absent where push is off. */
  readonly webhooks?: Webhooks;
}

/** The audit kind for a banned caller's attempt at each operation. Operations that are not listed use `read`. */
const auditKinds: Partial<Record<OperationName, AuditKind>> = {
  sendMessage: "invoke",
  sendStreamingMessage: "invoke",
  cancelTask: "cancel",
  listApprovals: "approval",
  approve: "approval",
  reject: "approval",
};

/** Each operation refuses a banned caller before it looks at the request. */
export function createHandlers(service: Service): Handlers {
  const guarded = Object.entries(unguardedHandlers(service)).map(([name, operation]) => {
    const kind = auditKinds[name as OperationName] ?? "read";
    return [
      name,
      (call: Call, request: never, sink: Sink): Promise<unknown> =>
        refuseIfBanned(service.runtime.host, call, kind) ?? operation(call, request, sink),
    ];
  });
  return Object.fromEntries(guarded);
}

function requireCards(cards: Cards | undefined): Cards {
  if (cards) return cards;
  throw new WardenError("EXTENDED_AGENT_CARD_NOT_CONFIGURED", "This agent has no card");
}

function unguardedHandlers(service: Service): Handlers {
  const { runtime, streams, cards, webhooks } = service;
  const { host } = runtime;
  return {
    sendMessage: (call, request) => sendMessage(service, call, request),
    sendStreamingMessage: (call, request, sink) => sendStreamingMessage(service, call, request, sink as Sink),
    getTask: (call, request) => getTask(host, call, request),
    listTasks: (call, request) => listTasks(host, call, request),
    cancelTask: (call, request) => cancelTask(runtime, call, request),
    subscribeToTask: (call, request, sink) => subscribeToTask(host, streams, call, request, sink as Sink),
    createTaskPushNotificationConfig: (call, request) => requirePush(webhooks).create(call, request),
    getTaskPushNotificationConfig: (call, request) => requirePush(webhooks).get(call, request),
    listTaskPushNotificationConfigs: (call, request) => requirePush(webhooks).list(call, request),
    deleteTaskPushNotificationConfig: (call, request) => requirePush(webhooks).delete(call, request),
    getExtendedAgentCard: async (call) => requireCards(cards).extended(call),
    listApprovals: (call, request) => listApprovals(host, call, request),
    approve: (call, request) => decideApproval(runtime, call, request, "allow"),
    reject: (call, request) => decideApproval(runtime, call, request, "deny"),
  };
}
