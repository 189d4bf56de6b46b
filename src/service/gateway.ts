/** The way in for every call, on every binding: gate 1, the limits, then the operation. */

import type { Context } from "@opentelemetry/api";
import type { Caller } from "../core/caller.js";
import { unauthenticated, unavailable, WardenError } from "../core/errors.js";
import { newId } from "../core/id.js";
import { A2AServiceService } from "../gen/lf/a2a/v1/a2a.js";
import { ApprovalServiceService } from "../gen/warden/v1/approvals.js";
import type { Identity } from "../identity/identity.js";
import type { Session } from "../identity/session.js";
import { auditRecord } from "../runtime/evidence.js";
import type { Host } from "../runtime/host.js";
import type { Memory, Reservation } from "../runtime/memory.js";
import { CallSpan, type Method } from "../telemetry/call-span.js";
import { GateSpan, traced } from "../telemetry/gate-span.js";
import { traceIds } from "../telemetry/log.js";
import type { Incoming, Reserve, Sink } from "./call.js";
import { activateExtensions, checkVersion, protocolVersion } from "./negotiation.js";
import {
  createOperations,
  type OperationName,
  type Operations,
  type RequestOf,
  type ResponseOf,
  type Service,
} from "./operations.js";
import { RateLimit } from "./rate-limit.js";
import { RefusalTally } from "./refusal-tally.js";

const methods = Object.fromEntries(
  Object.entries({ ...A2AServiceService, ...ApprovalServiceService }).map(([key, { path }]): [string, Method] => [
    key,
    { name: path.replace(/.*\//, ""), fullName: path.slice(1), isA2a: key in A2AServiceService },
  ]),
) as Record<OperationName, Method>;

type ServiceWithCards = Service & Required<Pick<Service, "cards">>;

export class Gateway {
  readonly #service: ServiceWithCards;
  readonly #host: Host;
  readonly #memory: Memory;
  readonly #identity: Identity;
  readonly #operations: Operations;
  readonly #rate: RateLimit;
  readonly #unauthenticated: RefusalTally;
  readonly #limited: RefusalTally;

  constructor(service: ServiceWithCards, identity: Identity) {
    this.#service = service;
    this.#host = service.runtime.host;
    this.#memory = service.runtime.capacity.memory;
    this.#identity = identity;
    this.#operations = createOperations(service);
    this.#rate = new RateLimit(this.#host.limits.callsPerSecond);
    this.#unauthenticated = new RefusalTally(this.#host.store, "identity");
    this.#limited = new RefusalTally(this.#host.store, "limit");
  }

  /**
   * Serves one call. `read` decodes the request, and runs only for a known caller. `sink` is for
   * streaming operations. It rejects with nothing but a `WardenError`. Where the operation is named
   * in the request's body, `named` finds it, and it too runs only for a known caller.
   */
  async serve<Name extends OperationName>(
    named: Name | ((reserve: Reserve) => Promise<Name>),
    incoming: Incoming,
    read: (reserve: Reserve) => RequestOf<Name> | Promise<RequestOf<Name>>,
    sink?: Sink,
  ): Promise<ResponseOf<Name>> {
    const span = new CallSpan(this.#host, incoming, typeof named === "string" ? methods[named] : undefined);
    const { context } = span;
    let refusal: WardenError | undefined;
    let caller: Caller | undefined;
    let requestMemory: Reservation | undefined;
    try {
      if (this.#service.runtime.draining) throw unavailable("The server is shutting down; try again");
      const session = await this.#authenticate(incoming, context);
      caller = session.caller;
      this.#rate.take(session.owner);
      const holder = { tenant: caller.tenant, owner: session.owner };
      const memory = this.#memory.open(holder);
      incoming.onClose(() => memory.close());
      // The request is held for as long as its operation goes on, even if the caller has gone.
      const reserve: Reserve = (bytes) => {
        requestMemory ??= this.#memory.open(holder);
        requestMemory.take(bytes);
      };
      const name = typeof named === "string" ? named : await named(reserve);
      if (name !== named) span.aboutMethod(methods[name]);
      const { isA2a } = methods[name];
      if (isA2a) {
        checkVersion(incoming);
        span.aboutVersion(protocolVersion);
      }
      const extensions = isA2a ? activateExtensions(incoming, this.#service.cards.extensions) : [];
      const request = await read(reserve);
      if ("tenant" in request && request.tenant !== "" && request.tenant !== caller.tenant)
        await this.#refuseTenant(caller, context);
      return await this.#operations[name](
        { incoming, session, caller, extensions, span, context, memory },
        request,
        sink,
      );
    } catch (error) {
      refusal = this.#refusal(error, caller, context);
      throw refusal;
    } finally {
      requestMemory?.close();
      span.end(refusal);
    }
  }

  close(): void {
    this.#unauthenticated.close();
    this.#limited.close();
  }

  /** Gate 1. */
  async #authenticate(incoming: Incoming, context: Context): Promise<Session> {
    const gate = new GateSpan(this.#host, "identity", context);
    try {
      const session = await this.#identity.authenticate(incoming.peer, incoming.header("authorization"));
      const { groupsUnknownAt } = session.caller;
      if (groupsUnknownAt !== undefined && this.#host.policies.current.deniesByGroupOf(groupsUnknownAt)) {
        throw unauthenticated("The token has no groups claim, and the policy needs one");
      }
      gate.admit(session.caller);
      return session;
    } catch (error) {
      const reason = error instanceof WardenError ? error.message : undefined;
      const id = this.#unauthenticated.note(() => ({
        ...auditRecord("identity", "deny", undefined, context, { reason }),
        workload: incoming.peer?.workload,
      }));
      if (error instanceof WardenError && error.reason === "UNAUTHENTICATED")
        gate.close({ id, outcome: "deny", reason });
      else gate.fail();
      throw error;
    }
  }

  async #refuseTenant(caller: Caller, context: Context): Promise<never> {
    const record = auditRecord("identity", "deny", caller, context, { reason: "the request names another tenant" });
    await this.#host.store.commit({ audit: [traced(this.#host, "identity", context, record)] });
    throw new WardenError("PERMISSION_DENIED", `tenant: is not the caller's (decision ${record.id})`, {
      metadata: { decisionId: record.id },
    });
  }

  #refusal(error: unknown, caller: Caller | undefined, context: Context): WardenError {
    const refusal = error instanceof WardenError ? error : this.#mask(error, context);
    if (refusal.reason === "RESOURCE_EXHAUSTED") {
      this.#limited.note(() => auditRecord("limit", "deny", caller, context, { reason: refusal.message }));
    }
    return refusal;
  }

  #mask(error: unknown, context: Context): WardenError {
    const errorId = newId();
    this.#host.telemetry.log.error({ ...traceIds(context), errorId, err: error }, "A call failed unexpectedly");
    return new WardenError("INTERNAL", `Internal error (error id ${errorId})`, { metadata: { errorId } });
  }
}
