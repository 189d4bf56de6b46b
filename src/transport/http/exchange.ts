import type { Http2ServerRequest, Http2ServerResponse, OutgoingHttpHeaders } from "node:http2";
import type { WardenError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import type { Limits } from "../../core/limits.js";
import { patientTimeout } from "../../core/time/patient-timeout.js";
import type { Identity } from "../../identity/identity.js";
import type { Incoming, Reserve } from "../../service/call.js";
import { type BodyLimits, readJson } from "./body.js";
import type { HttpConnections } from "./connections.js";
import { type ErrorAnswer, errorHeaders } from "./errors.js";
import { streamBody } from "./streamed-body.js";
import { httpsPeer } from "./tls.js";

export interface Port {
  readonly identity: Identity;
  readonly limits: Limits;
  readonly connections: HttpConnections;
}

/** One request and its response, on h2 or HTTP/1.1. Once the caller has gone, writing does nothing. */
export class HttpExchange {
  readonly method: string;
  /** Still percent-encoded. */
  readonly path: string;
  readonly query: URLSearchParams | undefined;
  readonly #request: Http2ServerRequest;
  readonly #response: Http2ServerResponse;
  readonly #port: Port;
  readonly #closeListeners: (() => void)[] = [];
  #closed = false;
  #cancelStall: (() => void) | undefined;

  constructor(request: Http2ServerRequest, response: Http2ServerResponse, port: Port) {
    const { url = "" } = request;
    const mark = url.indexOf("?");
    this.method = request.method;
    this.path = mark < 0 ? url : url.slice(0, mark);
    this.query = mark < 0 ? undefined : new URLSearchParams(url.slice(mark + 1));
    this.#request = request;
    this.#response = response;
    this.#port = port;
    const close = (): void => {
      this.#closed = true;
      this.#cancelStall?.();
      for (const listener of this.#closeListeners.splice(0)) listener();
    };
    this.onClose(port.connections.begin(request, close));
    response.on("close", close);
  }

  header(name: string): string | undefined {
    return this.#request.headers[name]?.toString() || undefined;
  }

  onClose(listener: () => void): void {
    if (this.#closed) listener();
    else this.#closeListeners.push(listener);
  }

  incoming(binding: Incoming["binding"], skill?: string): Incoming {
    return {
      binding,
      skill,
      peer: httpsPeer(this.#request, this.#port.identity),
      header: (name) => this.header(name) ?? (name === "a2a-version" ? this.#versionParameter() : undefined),
      setHeader: (name, value) => this.#closed || this.#response.setHeader(name, value),
      onClose: (listener) => this.onClose(listener),
    };
  }

  json(reserve: Reserve, limits: BodyLimits = this.#port.limits): Promise<unknown> {
    return readJson(this.#request, limits, reserve);
  }

  /** The request's body, for one that is too large to hold. */
  body(): AsyncIterable<Uint8Array> {
    return streamBody(this.#request, this.#port.limits.stallSeconds);
  }

  /**
   * Sends a response as fast as the caller reads it. Nothing is sent until the first piece is there, so an early failure
   * can still be answered. A later one cuts the response off, as does a caller who stalls.
   */
  async pour(status: number, headers: OutgoingHttpHeaders, pieces: AsyncIterable<Uint8Array> | []): Promise<void> {
    const response = this.#response;
    let wake = (): void => {};
    this.onClose(() => wake());
    try {
      for await (const piece of pieces) {
        if (this.#closed) return;
        if (!response.headersSent) this.begin(status, headers);
        if (piece.length === 0 || response.write(piece)) continue;
        this.#cancelStall = patientTimeout(this.#port.limits.stallSeconds * 1000, () => response.destroy());
        await new Promise<void>((resolve) => {
          wake = resolve;
          this.onDrain(resolve);
        });
        this.#cancelStall();
      }
    } catch (error) {
      if (response.headersSent) {
        this.#closed = true;
        // Without an error, h2 would end the stream as if the response were complete.
        response.destroy(new Error("The response was cut off"));
      }
      throw error;
    }
    if (!response.headersSent) this.begin(status, headers);
    this.end();
  }

  begin(status: number, headers: OutgoingHttpHeaders): void {
    if (!this.#closed) this.#response.writeHead(status, headers);
  }

  /** Returns false when the reader is behind. */
  write(text: string): boolean {
    return this.#closed || this.#response.write(text);
  }

  onDrain(listener: () => void): void {
    this.#response.once("drain", listener);
  }

  /**
   * Ends the response. A caller who does not read the last bytes, or never stops sending, is disconnected after
   * `limits.stallSeconds`.
   */
  end(body: string | Buffer = ""): void {
    if (this.#closed) return;
    this.#cancelStall = patientTimeout(this.#port.limits.stallSeconds * 1000, () => this.#response.destroy());
    // On h2, an empty write makes Node free the writes queued before it too early, and send freed memory in their place.
    if (body.length > 0) this.#response.end(body);
    else this.#response.end();
  }

  send(status: number, headers: OutgoingHttpHeaders, body: string | Buffer): void {
    headers["content-length"] = Buffer.byteLength(body);
    headers["x-content-type-options"] = "nosniff";
    this.begin(status, headers);
    this.end(body);
  }

  /** Sends a JSON response. It is meant for one caller only, so caching is forbidden. */
  answer(json: JsonObject, status = 200, headers: OutgoingHttpHeaders = {}): void {
    const asked = this.header("accept")?.includes("application/a2a+json");
    headers["content-type"] = asked ? "application/a2a+json" : "application/json";
    headers["cache-control"] = "private, no-store";
    this.send(status, headers, JSON.stringify(json));
  }

  refuse(error: WardenError, { status, body }: ErrorAnswer): void {
    this.answer(body, status, errorHeaders(error, this.header("authorization") !== undefined));
  }

  /**
   * Returns the `A2A-Version` query parameter, unless the request has an `Origin` header. This prevents CSRF: a page on
   * another site cannot set the version header, but it could post a form with the parameter and the browser's client
   * certificate.
   */
  #versionParameter(): string | undefined {
    return this.header("origin") ? undefined : (this.query?.get("A2A-Version") ?? undefined);
  }
}
