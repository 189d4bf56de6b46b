/** The JSON-RPC methods of A2A 0.3, each as a translation of one 1.0 operation. */
import { WardenError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import type { StreamResponse } from "../../gen/lf/a2a/v1/a2a.js";
import type { A2aOperationName } from "../operations.js";
import { endsStream, type StreamKind } from "../stream-end.js";
import { withV03Fields } from "./card.js";
import { readSendRequest, readWebhook } from "./read.js";
import { writeEvent, writeSendRequest, writeTask, writeWebhook } from "./write.js";

export interface V03Method {
  readonly method: string;
  readonly operation: A2aOperationName;
  /** For the server: turns the call's `params` into a 1.0 request. */
  readParams(params: JsonObject): unknown;
  /** For the server: turns a 1.0 response into the call's `result`. `response` is the object that `json` encodes. */
  writeResult(json: JsonObject, response: unknown): unknown;
  /** For the client: turns a 1.0 request into `params`. It is absent if the client never makes this call. */
  writeParams?(request: JsonObject): unknown;
}

const taskFields = ({ id, historyLength, metadata }: JsonObject): object => ({ id, historyLength, metadata });
const webhookName = ({ id, pushNotificationConfigId }: JsonObject): object => ({
  taskId: id,
  id: pushNotificationConfigId,
});
const webhooksIn = ({ configs = [] }: JsonObject): object[] => (configs as JsonObject[]).map(writeWebhook);
const aboutTask = { readParams: taskFields, writeParams: taskFields };
const sending = { readParams: readSendRequest, writeParams: writeSendRequest };

function eventsOf(kind: StreamKind): V03Method["writeResult"] {
  return (json, response) => {
    const { payload } = response as StreamResponse;
    return writeEvent(json, payload?.$case === "statusUpdate" && endsStream(kind, payload.value.status));
  };
}

const getWebhook = "tasks/pushNotificationConfig/get";

export const v03Methods: readonly V03Method[] = [
  { method: "message/send", operation: "sendMessage", ...sending, writeResult: (json) => writeEvent(json) },
  { method: "message/stream", operation: "sendStreamingMessage", ...sending, writeResult: eventsOf("send") },
  { method: "tasks/get", operation: "getTask", ...aboutTask, writeResult: writeTask },
  { method: "tasks/cancel", operation: "cancelTask", ...aboutTask, writeResult: writeTask },
  { method: "tasks/resubscribe", operation: "subscribeToTask", ...aboutTask, writeResult: eventsOf("subscription") },
  {
    method: "tasks/pushNotificationConfig/set",
    operation: "createTaskPushNotificationConfig",
    readParams({ taskId, pushNotificationConfig }): object {
      const config = readWebhook(pushNotificationConfig, "pushNotificationConfig");
      // A config with no id takes the task's, so that setting it again replaces it.
      return { ...config, id: config.id || taskId, taskId };
    },
    writeResult: writeWebhook,
  },
  {
    method: getWebhook,
    operation: "getTaskPushNotificationConfig",
    readParams: webhookName,
    writeResult: writeWebhook,
  },
  {
    method: "tasks/pushNotificationConfig/list",
    operation: "listTaskPushNotificationConfigs",
    readParams: webhookName,
    writeResult: webhooksIn,
  },
  {
    method: "tasks/pushNotificationConfig/delete",
    operation: "deleteTaskPushNotificationConfig",
    readParams: webhookName,
    writeResult: () => null,
  },
  {
    method: "agent/getAuthenticatedExtendedCard",
    operation: "getExtendedAgentCard",
    readParams: () => ({}),
    writeResult: withV03Fields,
    writeParams: () => undefined,
  },
];

/** In 0.3 a caller may get "the" webhook of a task without naming one. That is the first of the caller's webhooks. */
export const getUnnamedWebhook: V03Method = {
  method: getWebhook,
  operation: "listTaskPushNotificationConfigs",
  readParams: webhookName,
  writeResult(json): object {
    const [first] = webhooksIn(json);
    if (!first) throw new WardenError("TASK_NOT_FOUND", "The task has no push notification config");
    return first;
  },
};
