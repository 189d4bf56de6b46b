import { Metadata, type ServerInterceptingCallInterface, type StatusObject } from "@grpc/grpc-js";
import { invalidField, unavailable } from "../../core/errors.js";
import type { Limits } from "../../core/limits.js";
import { patientTimeout } from "../../core/time/patient-timeout.js";
import type { Peer } from "../../identity/peer.js";
import type { Incoming, Reserve } from "../../service/call.js";
import { tooSlow } from "../malformed-request.js";
import { cutOff, discardRequest, forgetRequest, onRequestSize } from "./internals.js";

/** A client counts as a slow reader once this many bytes are waiting to be sent to it. */
const maxUnsentBytes = 64 * 1024;
const maxDeadlineLeadMs = 1000;

/**
 * One gRPC call, in bytes, on the interface that grpc-js gives interceptors. Its usual handlers would take in
 * the whole request before gate 1, or else wrap each call in a Node stream, which costs a tenth of the call.
 */
export class GrpcExchange implements Incoming {
  readonly binding = "GRPC";
  readonly peer: Peer | undefined;
  passedDeadline = false;
  readonly #startedAt = Date.now();
  readonly #call: ServerInterceptingCallInterface;
  readonly #limits: Limits;
  #metadata: Metadata | undefined;
  #request: Buffer | undefined;
  #reading: { resolve(request: Buffer): void; reject(error: Error): void; reserve: Reserve } | undefined;
  #reserved = 0;
  #cancelTimeout: (() => void) | undefined;
  #unsentBytes = 0;
  #onDrain: (() => void) | undefined;
  /** The listeners to call when the call closes, or undefined once it has closed. */
  #onClose: (() => void)[] | undefined = [];

  constructor(call: ServerInterceptingCallInterface, peer: Peer | undefined, limits: Limits) {
    this.#call = call;
    this.peer = peer;
    this.#limits = limits;
  }

  /** Calls `serve` once the headers are there. */
  start(serve: (exchange: GrpcExchange) => void): void {
    this.#call.start({
      onReceiveMetadata: (metadata) => {
        this.#metadata = metadata;
        serve(this);
      },
      onReceiveMessage: (message) => this.#receive(message),
      onReceiveHalfClose: () => this.#endRequest(this.#request ?? invalidField("request", "is missing")),
      onCancel: () => this.#close(),
    });
  }

  header(name: string): string | undefined {
    return this.#metadata?.get(name).join() || undefined;
  }

  setHeader(name: string, value: string): void {
    const metadata = new Metadata();
    metadata.set(name, value);
    this.#call.sendMetadata(metadata);
  }

  onClose(listener: () => void): void {
    if (this.#onClose) this.#onClose.push(listener);
    else listener();
  }

  /** Reads the call's one request. Nothing is read from the connection until this is called. */
  read(reserve: Reserve): Promise<Buffer> {
    const { requestSeconds } = this.#limits;
    return new Promise((resolve, reject) => {
      this.#reading = { resolve, reject, reserve };
      if (!this.#onClose) return this.#close();
      this.#cancelTimeout = patientTimeout(requestSeconds * 1000, () => this.#endRequest(tooSlow(requestSeconds)));
      onRequestSize(this.#call, (bytes) => this.#request ?? this.#makeRoom(Math.min(bytes, this.#limits.messageBytes)));
      this.#call.startRead();
    });
  }

  /** Returns false when the reader is behind. */
  write(message: Uint8Array): boolean {
    const { length } = message;
    this.#unsentBytes += length;
    this.#call.sendMessage(message, () => this.#sent(length));
    return this.#unsentBytes < maxUnsentBytes;
  }

  onDrain(listener: () => void): void {
    this.#onDrain = listener;
  }

  /** A status waits behind the messages before it, so it alone never ends a call whose caller has stopped reading. */
  end(status: Pick<StatusObject, "code" | "details">): void {
    if (this.#unsentBytes > 0 && this.#onClose)
      this.#cancelTimeout = patientTimeout(this.#limits.stallSeconds * 1000, () => cutOff(this.#call));
    this.#call.sendStatus(status);
  }

  #receive(message: Buffer): void {
    if (this.#request) {
      this.#endRequest(invalidField("request", "must be one message"));
    } else if (this.#makeRoom(message.length)) {
      this.#request = message;
      this.#call.startRead();
    }
  }

  /** Reserves memory, and returns whether the request is still being read. It is called again with a compressed request's true size. */
  #makeRoom(bytes: number): boolean {
    try {
      if (bytes !== this.#reserved) this.#reading?.reserve(bytes - this.#reserved);
      this.#reserved = bytes;
    } catch (error) {
      this.#endRequest(error as Error);
    }
    return this.#reading !== undefined;
  }

  /** A stream may stay open for days, so nothing of its request is kept. */
  #endRequest(outcome: Buffer | Error): void {
    const reading = this.#reading;
    if (!reading) return;
    this.#cancelTimeout?.();
    this.#cancelTimeout = undefined;
    this.#reading = undefined;
    this.#request = undefined;
    if (outcome instanceof Error) {
      discardRequest(this.#call);
      reading.reject(outcome);
    } else {
      forgetRequest(this.#call);
      reading.resolve(outcome);
    }
  }

  #sent(length: number): void {
    this.#unsentBytes -= length;
    if (this.#unsentBytes > 0) return;
    const drained = this.#onDrain;
    this.#onDrain = undefined;
    drained?.();
  }

  /**
   * A client cancels its call when its deadline passes. The server counts the same time from when the headers arrived,
   * so that cancel comes a little before the server's own deadline.
   */
  #isAtDeadline(): boolean {
    const deadline = Number(this.#call.getDeadline());
    return Date.now() >= deadline - Math.min(maxDeadlineLeadMs, (deadline - this.#startedAt) / 4);
  }

  #close(): void {
    this.passedDeadline = this.#isAtDeadline();
    if (this.#reading) this.#endRequest(unavailable("The caller has gone"));
    const listeners = this.#onClose ?? [];
    this.#onClose = undefined;
    this.#metadata = undefined;
    this.#cancelTimeout?.();
    // A call whose deadline has passed is reported closed, though what it was sent may still be waiting.
    if (this.#unsentBytes > 0) cutOff(this.#call);
    for (const listener of listeners) listener();
  }
}
