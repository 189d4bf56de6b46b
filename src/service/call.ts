import type { Context } from "@opentelemetry/api";
import type { Caller } from "../core/caller.js";
import type { StreamResponse } from "../gen/lf/a2a/v1/a2a.js";
import type { Peer } from "../identity/peer.js";
import type { Session } from "../identity/session.js";
import type { Version } from "../protocol/versions.js";
import type { Reservation } from "../runtime/capacity/memory.js";
import type { CallSpan } from "../telemetry/call-span.js";

/** A call as its binding received it. */
export interface Incoming {
  readonly binding: "GRPC" | "JSONRPC" | "HTTP+JSON" | "CONSOLE";
  readonly peer: Peer | undefined;
  /** Set if the call was made at the address of one skill. */
  readonly skill?: string;
  /** `name` is in lower case. Repeated headers are joined by commas. */
  header(name: string): string | undefined;
  /** Sets a header of the response. */
  setHeader(name: string, value: string): void;
  /** True if the call has closed because its deadline passed. Only gRPC has deadlines. */
  readonly passedDeadline?: boolean;
  /** Calls `listener` when the caller goes away, at once if it already has. */
  onClose(listener: () => void): void;
}

/**
 * Reserves memory for bytes of a request before they are read; a negative number releases some. Throws if there is no
 * room.
 */
export type Reserve = (bytes: number) => void;

/** Receives a stream's events. Each binding implements it. */
export interface Sink {
  /** Returns false when the reader is behind; nothing more is written until `onDrain` fires. */
  write(event: StreamResponse): boolean;
  /** Calls `listener` once. */
  onDrain(listener: () => void): void;
}

/** A call that has passed gate 1. */
export interface Call {
  readonly incoming: Incoming;
  readonly session: Session;
  readonly caller: Caller;
  /** What leaves the server later or signed, as webhooks and cards do, is written in the version of the call. */
  readonly version?: Version;
  /** The agent's extensions that the caller asked for. */
  readonly extensions: readonly string[];
  readonly span: CallSpan;
  readonly context: Context;
  /** The memory reserved for the response. It is held until the caller has read the response or disconnected. */
  readonly memory: Reservation;
}
