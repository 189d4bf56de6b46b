/** What JSON-RPC and REST share: one call through the gateway, answered as JSON or as events. */

import { WardenError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import type { OperationName } from "../../protocol/operations.js";
import type { Incoming, Reserve, Sink } from "../../service/call.js";
import type { Gateway } from "../../service/gateway.js";
import type { ErrorAnswer } from "./errors.js";
import { EventStream } from "./event-stream.js";
import type { HttpExchange } from "./exchange.js";
import type { A2aRequest, JsonOperation } from "./json-operations.js";

/** How one binding reads the request, and formats the result or the error, for one call. */
export interface CallFormat {
  readonly incoming: Incoming;
  /**
   * The operation. If finding it takes work or may fail, this is a function that is called after the caller is
   * authenticated.
   */
  readonly operation: JsonOperation | ((reserve: Reserve) => Promise<JsonOperation>);
  request(operation: JsonOperation, reserve: Reserve): A2aRequest | Promise<A2aRequest>;
  result(json: JsonObject): JsonObject;
  error(error: WardenError): ErrorAnswer | Promise<ErrorAnswer>;
}

export async function serveJson(gateway: Gateway, exchange: HttpExchange, format: CallFormat): Promise<void> {
  const given = format.operation;
  let operation = given as JsonOperation;
  let events: EventStream | undefined;
  const find = async (reserve: Reserve): Promise<OperationName> => {
    operation = await (given as (reserve: Reserve) => Promise<JsonOperation>)(reserve);
    return operation.name;
  };
  const read = async (reserve: Reserve): Promise<A2aRequest> => {
    const request = await format.request(operation, reserve);
    if (operation.streams) events = new EventStream(exchange);
    return request;
  };
  const formatResult = (response: unknown): JsonObject => format.result(operation.writeResponse(response));
  const sink: Sink = {
    write: (event) => (events as EventStream).send(formatResult(event)),
    onDrain: (listener) => exchange.onDrain(listener),
  };

  let result: JsonObject | undefined;
  try {
    const response = await gateway.serve(typeof given === "function" ? find : given.name, format.incoming, read, sink);
    if (!events) result = formatResult(response);
  } catch (error) {
    if (!(error instanceof WardenError)) throw error;
    const answer = await format.error(error);
    if (operation.refusesInStream && answer.status === 200) {
      events ??= new EventStream(exchange);
      events.open();
    }
    if (!events?.fail(answer.body)) exchange.refuse(error, answer);
    return;
  }
  if (result) exchange.answer(result);
  else events?.end();
}
