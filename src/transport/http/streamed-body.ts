import type { Http2ServerRequest } from "node:http2";
import { unavailable } from "../../core/errors.js";
import { patientTimeout } from "../../core/time/patient-timeout.js";
import { MalformedRequest } from "../malformed-request.js";

function stalled(seconds: number): Error {
  const message = `The body stopped arriving for limits.stallSeconds (${seconds})`;
  return new MalformedRequest("RESOURCE_EXHAUSTED", message, { http: 408 }, { limit: "stallSeconds" });
}

/**
 * Yields a request's body as it arrives. It throws if the body is cut off or stalls. If the reader stops early, the
 * request stays open, so that it can be answered.
 */
export async function* streamBody(request: Http2ServerRequest, stallSeconds: number): AsyncGenerator<Buffer> {
  let wake = (): void => {};
  const notify = (): void => wake();
  const events = ["readable", "end", "aborted", "close"];
  for (const event of events) request.on(event, notify);
  try {
    // An h2 request that is reset ends like a complete one, and differs only in `aborted`.
    while (!request.aborted) {
      const piece = request.read() as Buffer | null;
      if (piece) yield piece;
      else if (request.readableEnded) return;
      else if (request.destroyed) break;
      else {
        let cancelTimeout = (): void => {};
        await new Promise<void>((resolve, reject) => {
          wake = resolve;
          cancelTimeout = patientTimeout(stallSeconds * 1000, () => reject(stalled(stallSeconds)));
        });
        cancelTimeout();
      }
    }
    throw unavailable("The caller has gone");
  } finally {
    for (const event of events) request.off(event, notify);
    request.resume();
  }
}
