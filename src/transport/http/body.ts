/** Reads a request's JSON, within a size and a time. */
import type { Http2ServerRequest } from "node:http2";
import { invalidField, messageOf, unavailable, WardenError } from "../../core/errors.js";
import { structureBytesOf, unmeasuredRequestBytes } from "../../core/heap-size.js";
import { maxDepth } from "../../core/json.js";
import type { Limits } from "../../core/limits.js";
import { patientTimeout } from "../../core/time/patient-timeout.js";
import type { Reserve } from "../../service/call.js";
import { MalformedRequest, tooSlow } from "../malformed-request.js";

export type BodyLimits = Pick<Limits, "messageBytes" | "requestSeconds">;

const utf8 = new TextDecoder("utf-8", { fatal: true });
const ascii = { quote: 34, backslash: 92, bracket: 91, bracketEnd: 93, brace: 123, braceEnd: 125 } as const;
const jsonType = /^application\/(a2a\+)?json\s*(;|$)/i;

function readBytes(
  request: Http2ServerRequest,
  { messageBytes, requestSeconds }: BodyLimits,
  reserve: Reserve,
): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    // The rest of the body is discarded. The listeners must go, or a stream that stays open for days would keep these bytes.
    const stopReading = (): void => {
      cancelTimeout();
      request.off("data", take).off("end", end).off("aborted", gone);
    };
    const refuse = (error: unknown): void => {
      stopReading();
      reject(error);
    };
    let reserved = 0;
    const makeRoom = (bytes: number): boolean => {
      try {
        if (bytes > messageBytes) throw tooLarge(messageBytes);
        if (bytes > reserved) reserve(bytes - reserved);
        reserved = Math.max(reserved, bytes);
        return true;
      } catch (error) {
        refuse(error);
        return false;
      }
    };
    const take = (chunk: Buffer): void => {
      size += chunk.length;
      if (makeRoom(size)) chunks.push(chunk);
    };
    const end = (): void => {
      stopReading();
      resolve(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks));
    };
    const gone = (): void => refuse(unavailable("The caller has gone"));
    const cancelTimeout = patientTimeout(requestSeconds * 1000, () => refuse(tooSlow(requestSeconds)));
    if (request.aborted) gone();
    else if (makeRoom(Number(request.headers["content-length"]) || 0))
      request.on("data", take).on("end", end).on("aborted", gone);
  });
}

function tooLarge(bytes: number): WardenError {
  const message = `The request is larger than limits.messageBytes (${bytes})`;
  return new MalformedRequest("RESOURCE_EXHAUSTED", message, { http: 413 }, { limit: "messageBytes" });
}

/** Far above `maxDepth`. Shallower values are left for the codec to refuse, because it can name the field. */
const maxBrackets = 1000;

/** Parsing a million open brackets takes a hundred times as long as counting them. */
function isNestedAbsurdly(bytes: Buffer): boolean {
  if (bytes.length <= maxBrackets) return false;
  let depth = 0;
  let quoted = false;
  for (let at = 0; at < bytes.length && depth <= maxBrackets; at++) {
    const byte = bytes[at];
    if (byte === ascii.quote) quoted = !quoted;
    else if (quoted) at += Number(byte === ascii.backslash);
    else if (byte === ascii.bracket || byte === ascii.brace) depth++;
    else if (byte === ascii.bracketEnd || byte === ascii.braceEnd) depth--;
  }
  return depth > maxBrackets;
}

/** Returns the parsed body, or undefined if the request has none. */
export async function readJson(request: Http2ServerRequest, limits: BodyLimits, reserve: Reserve): Promise<unknown> {
  const bytes = await readBytes(request, limits, reserve);
  if (bytes.length === 0) return undefined;
  const { "content-type": type = "", "content-encoding": encoding = "identity" } = request.headers;
  if (!jsonType.test(type))
    throw new WardenError(
      "CONTENT_TYPE_NOT_SUPPORTED",
      "Content-Type must be application/json or application/a2a+json",
    );
  if (encoding !== "identity")
    throw new WardenError("CONTENT_TYPE_NOT_SUPPORTED", "The body must be sent without a Content-Encoding");
  if (isNestedAbsurdly(bytes)) throw invalidField("request", `holds a value nested more than ${maxDepth} levels deep`);
  const json = parse(bytes);
  if (bytes.length > unmeasuredRequestBytes) reserve(structureBytesOf(json));
  return json;
}

function parse(bytes: Buffer): unknown {
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    // V8 quotes the text around the fault, which could be a secret.
    const where = /at position \d+/.exec(messageOf(error))?.[0];
    const message = `The body is not JSON in UTF-8${where ? ` (${where})` : ""}`;
    throw new MalformedRequest("INVALID_ARGUMENT", message, { jsonRpc: -32700 });
  }
}
