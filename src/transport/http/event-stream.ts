import type { JsonObject } from "../../core/json.js";
import { every } from "../../core/time/clock.js";
import type { HttpExchange } from "./exchange.js";

/** The Python client gives up after five silent seconds. */
const keepAliveMs = 2500;

/**
 * A response of server-sent events. The headers are sent with the first event or keep-alive, so an error before that can
 * still be sent as an ordinary HTTP response.
 */
export class EventStream {
  readonly #exchange: HttpExchange;
  readonly #stopKeepAlive: () => void;
  #opened = false;

  constructor(exchange: HttpExchange) {
    this.#exchange = exchange;
    this.#stopKeepAlive = every(keepAliveMs, () => this.#write(": keep-alive\n\n"));
    exchange.onClose(this.#stopKeepAlive);
  }

  /** Returns false when the reader is behind. */
  send(json: JsonObject): boolean {
    return this.#write(`data: ${JSON.stringify(json)}\n\n`);
  }

  end(): void {
    this.#stopKeepAlive();
    this.open();
    this.#exchange.end();
  }

  /** Ends with an error event. Returns false, having sent nothing, if the stream has not opened. */
  fail(error: JsonObject): boolean {
    this.#stopKeepAlive();
    if (this.#opened) this.#exchange.end(`event: error\ndata: ${JSON.stringify(error)}\n\n`);
    return this.#opened;
  }

  #write(text: string): boolean {
    this.open();
    return this.#exchange.write(text);
  }

  open(): void {
    if (this.#opened) return;
    this.#opened = true;
    this.#exchange.begin(200, {
      "content-type": "text/event-stream",
      "cache-control": "private, no-store, no-transform",
      // Without this, nginx holds events back until its buffer is full.
      "x-accel-buffering": "no",
    });
  }
}
