import type { Context } from "@opentelemetry/api";
import type { Caller } from "../core/caller.js";
import type { StreamResponse } from "../gen/lf/a2a/v1/a2a.js";
import type { Peer } from "../identity/peer.js";
import type { Session } from "../identity/session.js";
import type { Reservation } from "../runtime/capacity/memory.js";
import type { CallSpan } from "../telemetry/call-span.js";

/** A call as its binding received it. */
export interface Incoming {
  readonly binding: "GRPC" | "JSONRPC" | "HTTP+JSON";
  readonly peer: Peer | undefined;
  /** `name` is in lower case. Repeated headers are joined by commas. */
  header(name: string): string | undefined;
  /** Sets a header of the response. */
  setHeader(name: string, value: string): void;
  /** Calls `listener` when the caller goes away, at once if it already has. */
  onClose(listener: () => void): void;
}

/** Counts bytes of a request before they are read, or gives some back. It throws if there is no memory for them. */
export type Reserve = (bytes: number) => void;

/** Where a binding takes a stream's events. */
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
  /** The agent's extensions that the caller asked for. */
  readonly extensions: readonly string[];
  readonly span: CallSpan;
  readonly context: Context;
  /** The bytes of its answer, until the caller has read that or gone. */
  readonly memory: Reservation;
}
