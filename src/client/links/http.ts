/** The HTTP client for cards and for the two JSON bindings. It does not follow redirects. */
import type { Dispatcher } from "undici";
import { WardenError } from "../../core/errors.js";
import { outboundDispatcher } from "../../network/dispatcher.js";
import { causeOf, unreachable, unreadable } from "../call-error.js";
import { connectMs, type LinkTls } from "./link.js";

export type HttpResponse = Dispatcher.ResponseData;
export type HttpHead = Pick<HttpResponse, "statusCode" | "headers">;

export function httpDispatcher(tls: LinkTls | undefined): Dispatcher {
  return outboundDispatcher({
    // TLS sessions are not cached, because a resumed session would skip the check of the server's identity.
    tls: { ...tls, timeout: connectMs, maxCachedSessions: 0 },
    headersTimeout: 0,
    bodyTimeout: 0,
    connectError: unreachable,
  });
}

export function connectionError({ host }: URL, error: unknown): WardenError {
  if (error instanceof WardenError) return error;
  return new WardenError("UNAVAILABLE", `The connection to ${host} broke: ${causeOf(error)}`, { cause: error });
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw unreadable("The answer is not JSON");
  }
}

const utf8 = new TextDecoder();

/** Gathers a body, and throws as soon as it is too large. */
export class WholeText {
  readonly #maxBytes: number;
  readonly #chunks: Buffer[] = [];
  #bytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  add(chunk: Buffer): void {
    this.#bytes += chunk.length;
    if (this.#bytes > this.#maxBytes) throw unreadable(`The answer is larger than ${this.#maxBytes} bytes`);
    this.#chunks.push(chunk);
  }

  get text(): string {
    return utf8.decode(Buffer.concat(this.#chunks));
  }
}

export async function bodyText({ body }: HttpResponse, maxBytes: number): Promise<string> {
  const whole = new WholeText(maxBytes);
  for await (const chunk of body) whole.add(chunk);
  return whole.text;
}
