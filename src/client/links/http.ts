/** The HTTP client for cards and for the two JSON bindings. It does not follow redirects. */
import type { Dispatcher } from "undici";
import { WardenError } from "../../core/errors.js";
import { outboundDispatcher } from "../../network/dispatcher.js";
import { causeOf, unreachable, unreadable } from "../call-error.js";
import { connectMs, type LinkTls } from "./link.js";

export type HttpResponse = Dispatcher.ResponseData;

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

export async function bodyText({ body }: HttpResponse, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw unreadable(`The answer is larger than ${maxBytes} bytes`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
