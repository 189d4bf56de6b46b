/** Lists and decides approval requests for `AgentClient`, with the `stepUp` scopes that they need. */
import { WardenError } from "../core/errors.js";
import { type Approval, DecideRequest } from "../gen/warden/v1/approvals.js";
import { hasReason, Undelivered } from "./call-error.js";
import type { CallOptions, Connection } from "./connection.js";
import { type Credentials, steppedUp } from "./conversation.js";
import { listApprovals } from "./pages.js";
import { Tries } from "./tries.js";
import { proofsIn } from "./waits.js";

/** The options of {@link AgentClient.approve} and {@link AgentClient.reject}. */
export interface DecideOptions extends Omit<CallOptions, "token"> {
  /** Kept in the audit log. The requester sees the reason for a rejection. */
  readonly reason?: string;
}

export class Approvals {
  readonly #connection: Connection;
  readonly #credentials: Credentials;

  constructor(connection: Connection, credentials: Credentials) {
    this.#connection = connection;
    this.#credentials = credentials;
  }

  /** If a request needs a scope in `stepUp`, the rest of the list is read with that scope. */
  async *list(
    options: Omit<CallOptions, "token">,
    held = this.#credentials.scopes,
    after = "",
  ): AsyncGenerator<Approval> {
    let last = after;
    for await (const approval of listApprovals(this.#connection, this.#withToken(options, held), after)) {
      const scopes = steppedUp(this.#credentials, held, proofsIn(approval.needs));
      if (scopes && (await this.#isGranted(options, scopes))) return yield* this.list(options, scopes, last);
      last = approval.id;
      yield approval;
    }
  }

  async decide(verdict: "approve" | "reject", id: string, { reason, ...options }: DecideOptions): Promise<Approval> {
    const request = DecideRequest.fromPartial({ id, reason });
    const { scopes: held } = this.#credentials;
    try {
      return await this.#send(verdict, request, this.#withToken(options, held));
    } catch (error) {
      const needs = error instanceof WardenError ? error.details.metadata?.needs?.split(" ") : undefined;
      const scopes = steppedUp(this.#credentials, held, proofsIn(needs));
      if (!scopes) throw error;
      return this.#send(verdict, request, this.#withToken(options, scopes));
    }
  }

  /** A decision that may have arrived is not sent again, because the second answer would be that the request is gone. */
  async #send(verdict: "approve" | "reject", request: DecideRequest, options: CallOptions): Promise<Approval> {
    const tries = new Tries(this.#connection.tries, options);
    for (;;) {
      try {
        return await this.#connection.decide(verdict, request, options);
      } catch (error) {
        if (hasReason(error, "UNAVAILABLE") && !(error instanceof Undelivered)) throw error;
        await tries.failed(error);
      }
    }
  }

  /** Whether the issuer gives these scopes. If it does not, the request is listed with its `needs` alone. */
  async #isGranted(options: Omit<CallOptions, "token">, scopes: readonly string[]): Promise<boolean> {
    const { token } = this.#withToken(options, scopes);
    try {
      if (typeof token === "object") await token.get();
      return true;
    } catch (error) {
      if (hasReason(error, "PERMISSION_DENIED")) return false;
      throw error;
    }
  }

  #withToken(options: Omit<CallOptions, "token">, scopes: readonly string[]): CallOptions {
    return { ...options, token: this.#credentials.token(scopes) };
  }
}
