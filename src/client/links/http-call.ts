/**
 * One request on a JSON binding, and its answers. It uses undici's handler interface, because `request` makes a stream and
 * needs an abort signal for every call, and those cost more than the rest of the exchange.
 */
import { createParser } from "eventsource-parser";
import type { Dispatcher } from "undici";
import { unreadable } from "../call-error.js";
import { connectionError, type HttpHead, WholeText } from "./http.js";
import { maxResponseBytes } from "./link.js";

/** Turns a body into the texts of its answers. */
interface BodyReader {
  feed(chunk: Buffer): void;
  end(): void;
}

function wholeReader(found: (text: string) => void): BodyReader {
  const body = new WholeText(maxResponseBytes);
  return { feed: (chunk) => body.add(chunk), end: () => found(body.text) };
}

function eventReader(found: (text: string) => void): BodyReader {
  const parser = createParser({
    maxBufferSize: maxResponseBytes,
    // Servers that grew out of a model's API end their streams with `[DONE]`, and some send named keep-alive events.
    onEvent: ({ event, data }) => data && data !== "[DONE]" && event !== "ping" && found(data),
    onError({ type }): void {
      if (type === "max-buffer-size-exceeded") throw unreadable(`An event passes ${maxResponseBytes} bytes`);
    },
  });
  const decoder = new TextDecoder();
  return {
    feed: (chunk) => parser.feed(decoder.decode(chunk, { stream: true })),
    // The body has ended properly, so a last event with no blank line after it is whole.
    end: () => parser.feed("\n\n"),
  };
}

/** The connection is not read while this much text waits for the consumer. */
const maxUnreadCharacters = 64 * 1024;

/** Iterates over the one answer, or over a stream's events. Only one `next` may be waiting at a time. */
export class HttpCall implements Dispatcher.DispatchHandler, AsyncIterator<unknown> {
  readonly #url: URL;
  readonly #parse: (text: string, head: HttpHead) => unknown;
  #controller: Dispatcher.DispatchController | undefined;
  #head: HttpHead | undefined;
  #reader: BodyReader | undefined;
  #bytesToCome = 0;
  readonly #unread: string[] = [];
  #unreadCharacters = 0;
  #ending: { readonly error?: unknown } | undefined;
  #isCanceled = false;
  #wake: (() => void) | undefined;

  constructor(url: URL, parse: (text: string, head: HttpHead) => unknown) {
    this.#url = url;
    this.#parse = parse;
  }

  async next(): Promise<IteratorResult<unknown>> {
    while (this.#unread.length === 0 && !this.#ending) {
      const woken = new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      this.#controller?.resume();
      await woken;
    }
    const text = this.#unread.shift();
    if (text === undefined) {
      if (this.#ending?.error) throw connectionError(this.#url, this.#ending.error);
      return { done: true, value: undefined };
    }
    this.#unreadCharacters -= text.length;
    return { done: false, value: this.#parse(text, this.#head as HttpHead) };
  }

  /** A request that still waits for its connection ends when that is made or fails, so that its error says which. */
  cancel(): void {
    this.#isCanceled = true;
    if (!this.#ending) this.#controller?.abort(new Error("The call was canceled"));
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#isCanceled) this.cancel();
  }

  onResponseStart(_controller: unknown, statusCode: number, headers: HttpHead["headers"]): void {
    if (statusCode < 200) return;
    const found = (text: string): void => {
      this.#unread.push(text);
      this.#unreadCharacters += text.length;
      this.#wake?.();
    };
    const isStream = String(headers["content-type"]).startsWith("text/event-stream");
    this.#head = { statusCode, headers };
    this.#bytesToCome = Number(headers["content-length"] ?? Number.POSITIVE_INFINITY);
    this.#reader = isStream ? eventReader(found) : wholeReader(found);
  }

  /** If this or `onResponseEnd` throws, undici closes the connection and calls `onResponseError`. */
  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#reader?.feed(chunk);
    this.#bytesToCome -= chunk.length;
    // A connection that closed during a pause after the last byte would count as broken.
    if (this.#unreadCharacters > maxUnreadCharacters && this.#bytesToCome !== 0) controller.pause();
  }

  onResponseEnd(): void {
    this.#reader?.end();
    this.#end({});
  }

  onResponseError(_controller: unknown, error: Error): void {
    this.#end({ error });
    // When a proxy asks for a login, undici reports the error but goes on reading the proxy's answer.
    this.#controller?.abort(error);
  }

  #end(ending: { readonly error?: unknown }): void {
    this.#ending ??= ending;
    this.#wake?.();
  }
}
