/**
 * The interface that each binding implements. A link only encodes and decodes calls. `Connection` chooses the link and
 * applies the timeouts.
 */

import type { ConnectionOptions } from "node:tls";
import type { TlsCredentials } from "../../identity/tls-fetch.js";
import type { OperationName } from "../../protocol/operations.js";

export const bindings = ["GRPC", "JSONRPC", "HTTP+JSON"] as const;
export type Binding = (typeof bindings)[number];

export type Headers = Readonly<Record<string, string>>;
export type LinkTls = TlsCredentials & Required<Pick<ConnectionOptions, "checkServerIdentity">>;

export interface LinkCall {
  /** The one response, or a stream's events. */
  readonly responses: AsyncIterator<unknown>;
  cancel(): void;
}

export interface Link {
  start(operation: OperationName, request: object, headers: Headers): LinkCall;
  /** Calls in progress are allowed to finish. */
  close(): void;
}

export const connectMs = 5000;
export const maxResponseBytes = 64 * 1024 * 1024;
