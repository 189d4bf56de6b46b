/** What JSON-RPC and REST share: one call through the gateway, answered as JSON or as events. */

import type { WardenError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import type { A2aOperationName } from "../../protocol/operations.js";
import type { Incoming, Reserve, Sink } from "../../service/call.js";
import type { Gateway } from "../../service/gateway.js";
import type { ErrorAnswer } from "./errors.js";
import { EventStream } from "./event-stream.js";
import type { HttpExchange } from "./exchange.js";
import type { A2aRequest, JsonOperation } from "./json-operations.js";

/** How one binding words one call. */
export interface Wording {
  readonly incoming: Incoming;
  /** Or, where that takes work or may fail, how to find it once the caller is known. */
  readonly operation: JsonOperation | ((reserve: Reserve) => Promise<JsonOperation>);
  request(operation: JsonOperation, reserve: Reserve): A2aRequest | Promise<A2aRequest>;
  result(json: JsonObject): JsonObject;
  error(error: WardenError): ErrorAnswer | Promise<ErrorAnswer>;
}

export async function serveJson(gateway: Gateway, exchange: HttpExchange, wording: Wording): Promise<void> {
  const given = wording.operation;
  let operation = given as JsonOperation;
  let events: EventStream | undefined;
  const find = async (reserve: Reserve): Promise<A2aOperationName> => {
    operation = await (given as (reserve: Reserve) => Promise<JsonOperation>)(reserve);
    return operation.name;
  };
  const read = async (reserve: Reserve): Promise<A2aRequest> => {
    const request = await wording.request(operation, reserve);
    if (operation.streams) events = new EventStream(exchange);
    return request;
  };
  const worded = (response: unknown): JsonObject => wording.result(operation.writeResponse(response));
  const sink: Sink = {
    write: (event) => (events as EventStream).send(worded(event)),
    onDrain: (listener) => exchange.onDrain(listener),
  };

  let response: unknown;
  try {
    response = await gateway.serve(typeof given === "function" ? find : given.name, wording.incoming, read, sink);
  } catch (error) {
    const answer = await wording.error(error as WardenError);
    if (!events?.fail(answer.body)) exchange.refuse(error as WardenError, answer);
    return;
  }
  if (events) events.end();
  else exchange.answer(worded(response));
}
