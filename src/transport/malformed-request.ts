import { type Reason, WardenError } from "../core/errors.js";

export interface HttpCodes {
  /** The HTTP status on both JSON-RPC and REST. */
  readonly http?: number;
  readonly jsonRpc?: number;
  readonly headers?: Readonly<Record<string, string>>;
}

/** A request that is refused for its form, where HTTP or JSON-RPC has a more exact code than the reason's usual one. */
export class MalformedRequest extends WardenError {
  readonly codes: HttpCodes;

  constructor(reason: Reason, message: string, codes: HttpCodes, metadata?: Record<string, string>) {
    super(reason, message, { metadata });
    this.codes = codes;
  }
}

export function tooSlow(seconds: number): WardenError {
  const message = `The request did not arrive within limits.requestSeconds (${seconds})`;
  return new MalformedRequest("RESOURCE_EXHAUSTED", message, { http: 408 }, { limit: "requestSeconds" });
}
