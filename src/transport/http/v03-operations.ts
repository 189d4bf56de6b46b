/** The methods of A2A 0.3, as operations of the JSON-RPC binding. */
import { isJsonObject, type JsonObject } from "../../core/json.js";
import { readObject } from "../../protocol/proto-json-values.js";
import { getUnnamedWebhook, type V03Method, v03Methods } from "../../protocol/v03/methods.js";
import { checkPartCount, type JsonOperation, jsonOperations } from "./json-operations.js";

function operationOf({ method, operation, readParams, writeResult }: V03Method): JsonOperation {
  const current = jsonOperations.find(({ name }) => name === operation) as JsonOperation;
  return {
    ...current,
    method,
    // The 0.3 clients take nothing but events in answer to a stream, so they would lose the cause of a refusal.
    refusesInStream: current.streams,
    readRequest(json) {
      checkPartCount(json);
      return current.readRequest(readParams(readObject(json, "params")));
    },
    writeResponse: (response) => writeResult(current.writeResponse(response), response) as JsonObject,
  };
}

export const v03Operations: ReadonlyMap<unknown, JsonOperation> = new Map(
  v03Methods.map((each) => [each.method, operationOf(each)]),
);
const unnamedWebhook = operationOf(getUnnamedWebhook);

export function v03OperationOf({ method, params }: JsonObject): JsonOperation | undefined {
  const isUnnamed = method === unnamedWebhook.method && isJsonObject(params) && !params.pushNotificationConfigId;
  return isUnnamed ? unnamedWebhook : v03Operations.get(method);
}
